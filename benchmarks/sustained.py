"""What sustained and paced launches cost, and how well they keep time. Needs an idle host.

Targets: sampling adds under 1% to latency; ticks are within 1 ms at the 99th percentile; and an
hour at 1,000 inferences a second stays under 50 MB in the runner and 15 MB in the database.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import median, quantiles

import numpy as np

from farm.records.cases import Case
from farm.records.devices import DeviceInfo
from farm.records.launches import Launch, Measurement, Sizing, Timeline
from farm.records.runs import Run
from farm.records.traces import Trace, TraceReading
from farm.records.usage import Usage
from farm.runners import native
from farm.store import Store, devices, launches, runs
from tests import builders, libraries
from tests.runners.launching import case_of, execute, workload_of

HOUR_INFERENCES = 3_600_000


def sustain(model: bytes, usage: Usage, monitored: bool = True) -> tuple[Case, Measurement]:
    """One launch of the shipped runner on the host."""
    workload = workload_of(model)
    case = case_of(workload, libraries.runtime(libraries.litert_host()), "xnnpack")
    case = replace(case, key=replace(case.key, conditions=usage.conditions))
    completed = execute(
        case, workload, "sustained", Sizing(), lambda one: replace(one, monitored=monitored)
    )
    found = native.read(case, workload, "sustained", completed)
    assert found.status == "ok", found.message
    return case, found


def sampling_cost(pairs: int) -> bool:
    """The mean counts, since a reading could delay a few inferences and leave the median alone."""
    model = builders.conv_net(width=16, depth=4, size=96)

    def mean_ns(monitored: bool) -> float:
        return float(np.mean(sustain(model, Usage(2), monitored)[1].samples_ns))

    percents = []
    for pair in range(pairs):
        times = {side: mean_ns(side) for side in ((True, False) if pair % 2 else (False, True))}
        percents.append(100 * (times[True] / times[False] - 1))
    low, middle, high = quantiles(percents)
    print(f"Sampling: {middle:+.2f}% (quartiles {low:+.2f}% to {high:+.2f}%; target: under 1%)")
    return middle < 1


def sampling_cpu(seconds: int) -> bool:
    """The most that sampling could add, if it all fell on the core that runs the model."""

    def cpu_s(monitored: bool) -> float:
        start = time.process_time()
        sustain(builders.conv_net(), Usage(seconds, 1), monitored)
        return time.process_time() - start

    percent = 100 * (cpu_s(True) - cpu_s(False)) / seconds
    print(f"Sampling: {percent:.2f}% of one core")
    return percent < 1


def tick_error(seconds: int) -> bool:
    rate = 30
    timeline = sustain(builders.conv_net(), Usage(seconds, rate))[1].timeline
    assert timeline
    errors_ms = np.asarray(timeline.starts_ns) % (1e9 / rate) / 1e6
    p99_ms = np.quantile(errors_ms, 0.99)
    print(
        f"Ticks: {median(errors_ms):.3f} ms late at the median and {p99_ms:.3f} ms at the 99th "
        f"percentile, of {len(errors_ms):,} (target: 1 ms)"
    )
    return bool(p99_ms < 1)


def made_up_launch(inferences: int, paced: bool) -> Launch:
    """1,000 inferences a second with 30% of noise, more than a device has, and full readings."""
    random = np.random.default_rng(0)
    times_ns = (random.lognormal(0, 0.3, inferences) * (2e5 if paced else 1e6)).astype(np.int64)
    starts_ns = np.cumsum(times_ns + 60) - times_ns
    if paced:
        starts_ns = np.arange(inferences) * 10**6 + random.integers(50_000, 150_000, inferences)
    readings = tuple(
        TraceReading(
            10**9 * second,
            2,
            71.3,
            41.2,
            39.5,
            1804.8,
            2400.0,
            63.0,
            False,
            -812_345,
            3_123_000,
            3_987_000,
        )
        for second in range(inferences // 1000)
    )
    timeline = Timeline(0, int(starts_ns[-1]), inferences, starts_ns=starts_ns.tolist())
    found = Measurement("ok", samples_ns=times_ns.tolist(), timeline=timeline)
    return Launch("sustained", datetime.now(UTC), 3600, found, trace=Trace(readings))


def stored_mb(case: Case, launch: Launch) -> float:
    """By how much the launch makes an SQLite file grow."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "farm.db")
        with Store.open(str(path)) as store:
            devices.add(store, [DeviceInfo("host", "host", "linux-x86_64")])
            run = Run("nightly", "benchmark", datetime.now(UTC))
            (result,) = runs.start(store, run, [(case, "head")])[1]
        before = path.stat().st_size
        with Store.open(str(path)) as store:
            launches.add(store, result.id, 0, launch)
        return (path.stat().st_size - before) / 1e6


def an_hour(real: bool) -> bool:
    """Unless `real`, a faster model makes an hour's inferences back to back in far less time."""
    model = builders.chain("TANH", shape=(1, 16, 16, 16))
    usage = Usage(3600, 1000)
    if not real:
        timeline = sustain(model, Usage(1))[1].timeline
        assert timeline
        usage = Usage(round(1.5 * HOUR_INFERENCES / timeline.inferences) + 1)
    case, found = sustain(model, usage)
    runner_mb, count = (found.peak_memory_bytes or 0) / 1e6, len(found.samples_ns)
    print(f"Runner: {runner_mb:.1f} MB at its peak, for {count:,} inferences (target: 50 MB)")
    sizes_mb = {
        "this launch": stored_mb(case, Launch("sustained", datetime.now(UTC), 0, found)),
        "a noisy hour, made up": stored_mb(case, made_up_launch(HOUR_INFERENCES, paced=False)),
        "the same, paced": stored_mb(case, made_up_launch(HOUR_INFERENCES, paced=True)),
    }
    for name, size_mb in sizes_mb.items():
        print(f"Database, {name}: {size_mb:.1f} MB (target: 15 MB)")
    return runner_mb < 50 and max(sizes_mb.values()) < 15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--pairs", type=int, default=21, help="of launches with and without sampling"
    )
    parser.add_argument("--seconds", type=int, default=60, help="of the paced launches")
    parser.add_argument("--real-hour", action="store_true", help="really run for an hour")
    options = parser.parse_args()
    met = [
        sampling_cost(options.pairs),
        sampling_cpu(options.seconds),
        tick_error(options.seconds),
        an_hour(options.real_hour),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
