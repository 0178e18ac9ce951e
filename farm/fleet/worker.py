"""`farm worker`: serve this host's devices, as they come and go."""

import logging
import secrets
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dbos import DBOS
from dbos import error as dbos_errors

from farm.devices import Cancelled, Device
from farm.devices.adb.watcher import Watcher
from farm.fleet import closing, jobs
from farm.fleet.queues import WORKFLOW, Job, Queues
from farm.measuring import device_pool
from farm.measuring.held_device import HeldDevice
from farm.measuring.progress import Progress
from farm.records.devices import Service
from farm.records.errors import StoreError
from farm.records.results import NotRun
from farm.store import Store, devices, fleet, runs

_MOST_DEVICES = 256
_BEAT_S = 0.5
_SCAN_S = 2.0
_CONTACT_S = 30.0  # how often a served device's last contact is recorded
_LEAVE_S = 8.0  # for handing its jobs back
_RESTORE_S = 20.0  # for a device to get its settings back when the worker stops


@dataclass
class _ServedDevice:
    """A device while it is served."""

    device: Device
    lane: str
    run: int | None = None  # whose job it is running
    spent: bool = False  # its device failed or was cancelled, so it is to be retired
    waited_in_vain: bool = False  # passed from one job to the next
    retired: threading.Event = field(default_factory=threading.Event)


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """DBOS logs each job of a cancelled run as an error."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, dbos_errors.DBOSAwaitedWorkflowCancelledError)


class Worker:
    """`names` limits it to some devices; without, it serves every phone, and the host."""

    def __init__(
        self, store: Store, queues: Queues, names: Sequence[str], progress: Progress
    ) -> None:
        # New at each start, so that a restart needs no recovery but that of any dead worker.
        self.name = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self._store, self._queues, self._progress = store, queues, progress
        self._watchers = [Watcher(names)] if names else [Watcher(()), Watcher(["host"])]
        self._attached: dict[str, Device] = {}
        self._attaching = threading.Lock()  # the scan and the beat both change `_attached`
        self._posts: dict[str, _ServedDevice] = {}
        self._lanes = [f"{self.name}/{number}" for number in range(_MOST_DEVICES)]
        self._moving = threading.Lock()  # no job may be moved to a lane while that is closed
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._contact_at = 0.0

    def serve(self) -> None:
        """Run jobs until KeyboardInterrupt, and then put the unfinished ones back."""
        DBOS(config=self._queues.worker_config(self.name))

        @DBOS.workflow(name=WORKFLOW)
        def job(job_id: str, details: dict[str, Any]) -> None:
            self._run(Job.of(job_id), details)

        logging.getLogger("dbos").addFilter(_is_no_cancellation)
        DBOS.listen_queues(self._lanes)
        DBOS.launch()
        closer = closing.RunCloser(self._store, self._queues)
        # Neither a frozen phone nor a long conclusion may stop the beat, or we would seem dead.
        for chore, period_s in ((self._scan, _SCAN_S), (closer.sweep, _BEAT_S)):
            threading.Thread(target=self._repeat, args=(chore, period_s), daemon=True).start()
        self._progress.note(f"Worker {self.name} is serving {self._store.name}.")
        try:
            self._repeat(self._beat, _BEAT_S)
        finally:
            self._stop()

    def _repeat(self, chore: Callable[[], None], period_s: float) -> None:
        last_error = ""
        while True:
            try:
                chore()
                last_error = ""
            except Exception as error:  # the database is away, in all likelihood, and will be back
                if str(error) != last_error:
                    self._progress.note(f"{error} Trying again.")
                last_error = str(error)
            time.sleep(period_s)

    def _scan(self) -> None:
        found = {name: one for each in self._watchers for name, one in each.scan().items()}
        with self._attaching:
            self._attached = found

    def _beat(self) -> None:
        with self._attaching:
            store, attached = self._store, dict(self._attached)
        services = devices.services(store)
        others = [worker for worker in closing.alive(store) if worker.name != self.name]
        usable = {
            name for name in attached if not device_pool.barred(services.get(name, Service()))
        }
        for device_id, post in list(self._posts.items()):
            # Of two workers that reach one phone, the first by name keeps it.
            yielded = any(device_id in other.lanes for other in others if other.name < self.name)
            if (run_id := post.run) is not None:
                if not fleet.is_open(store, run_id) and post.run == run_id:
                    post.device.cancel()
            elif post.spent or yielded or device_id not in usable:
                self._retire(device_id)
                attached.pop(device_id, None)
        taken = {device_id for other in others for device_id in other.lanes}
        arrived = (usable & attached.keys()) - taken - self._posts.keys()
        for device_id in arrived:
            used = {post.lane for post in self._posts.values()}
            lane = next(lane for lane in self._lanes if lane not in used)
            self._posts[device_id] = _ServedDevice(attached[device_id], lane)
            self._progress.note(f"Serving {attached[device_id].info.serial}.")
        self._announce(bool(arrived))

    def _announce(self, changed: bool) -> None:
        """Our lanes are listed before they get jobs, so that none is lost if we die."""
        if changed or time.monotonic() - self._contact_at > _CONTACT_S:
            self._contact_at = 0.0  # until all of this has gone through
            devices.seen(self._store, [post.device.info for post in self._posts.values()])
        lanes = self._served()
        if not fleet.beat(self._store, self.name, lanes) or not self._contact_at:
            for lane in lanes.values():
                self._queues.open_lane(lane)
            self._contact_at = time.monotonic()
        self._adopt()

    def _served(self) -> dict[str, str]:
        return {device_id: post.lane for device_id, post in list(self._posts.items())}

    def _adopt(self) -> None:
        with self._moving:
            self._queues.adopt(self._served())

    def _retire(self, device_id: str) -> None:
        post = self._posts[device_id]
        post.device.cancel()
        with self._moving:
            self._queues.close_lane(device_id, post.lane)
            del self._posts[device_id]
        with self._attaching:
            self._attached.pop(device_id, None)
        post.retired.set()
        self._progress.note(f"No longer serving {post.device.info.serial}.")

    def _run(self, job: Job, details: dict[str, Any]) -> None:
        """Returning ends the job, so one that is unfinished stays until it has been moved away."""
        post = self._posts.get(job.device)
        if post is None:
            return  # it was moved just as it started
        with self._turns[job.device]:
            post.run = job.run
            try:
                finished = self._persist(post, job, details)
                post.spent |= not finished
            finally:
                post.run = None
        if finished:
            self._adopt()  # so that a check which came meanwhile is the next job
            threading.Timer(0.02, DBOS.wake_queue, [post.lane]).start()
        else:
            post.retired.wait()

    def _persist(self, post: _ServedDevice, job: Job, details: dict[str, Any]) -> bool:
        """Try a job until the database answers. Returns False if it must wait for its device."""
        try:
            while True:
                post.device.pause()
                try:
                    return self._attempt(post, job, details)
                except StoreError as error:
                    self._progress.note(f"{error} Trying again.")
                    post.device.pause(_SCAN_S)
        except Cancelled:
            return False

    def _attempt(self, post: _ServedDevice, job: Job, details: dict[str, Any]) -> bool:
        store = self._store
        suite = runs.suite(store, job.run)
        if suite is None or not fleet.takes_jobs(store, job.run) or jobs.is_done(store, job):
            return True
        held = HeldDevice(post.device, suite, self._progress)
        held.waited_in_vain = post.waited_in_vain
        try:
            work = partial(jobs.perform, store, self._queues, job, details)
            obstacle = device_pool.attempt(store, held, work)
            post.waited_in_vain = held.waited_in_vain
            if held.gone or device_pool.barred(devices.service(store, job.device)):
                return not obstacle
            if obstacle:  # such as a full disk, which no other host would mend
                jobs.give_up(store, job, obstacle)
            return True
        except (StoreError, Cancelled):
            raise
        except Exception as error:
            reason = f"The worker {self.name} failed: {error!r}. See its log."
            jobs.give_up(store, job, NotRun("fault", reason))
            raise

    def _stop(self) -> None:
        posts = list(self._posts.values())
        for post in posts:
            post.device.cancel()
        deadline = time.monotonic() + _RESTORE_S
        while any(post.run is not None for post in posts) and time.monotonic() < deadline:
            time.sleep(0.05)
        # Both wait for a database that is away. Other workers hand a silent one's jobs back anyway.
        leaving = threading.Thread(target=self._leave, args=(posts,), daemon=True)
        leaving.start()
        leaving.join(_LEAVE_S)

    def _leave(self, posts: Sequence[_ServedDevice]) -> None:
        try:
            with self._moving:
                closing.dismiss(self._store, self._queues, self.name, self._served())
                self._posts.clear()
        except StoreError as error:
            self._progress.note(str(error))
            return
        for post in posts:
            post.retired.set()
        DBOS.destroy()
