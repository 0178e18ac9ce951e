"""A simulated battery for a lab phone, which draws more while the farm has a launch on it."""

import threading
import time
from contextlib import contextmanager

VOLTS = 4.0
_SUPPLY = "sys/class/power_supply/battery"


@contextmanager
def drawing(phone, idle_ma, busy_ma, per_ma=1000, source="files", charging=False):
    """The phone shows `per_ma` for each milliampere that it draws, which may be negative.

    `source` is where it shows that: in sysfs `files`, in the `dump` of its battery service as
    Samsung's do, or through that service's `command`, as from Android 15 on.
    """
    ended, state = threading.Event(), {"uah": 3e6, "at": time.monotonic()}

    def update():
        ma, now = busy_ma if phone.launched() else idle_ma, time.monotonic()
        state.update(uah=state["uah"] - ma * (now - state["at"]) / 3.6, at=now)
        current, charge = round(ma * per_ma), round(state["uah"])
        if source == "files":
            values = {"current_now": current, "charge_counter": charge, "voltage_now": VOLTS * 1e6}
            for name, value in values.items():
                phone.write(f"{_SUPPLY}/{name}", f"{value:.0f}\n")
            return
        more = f"  Charge counter: {charge}\n  voltage: {VOLTS * 1000:.0f}\n"
        if source == "dump":
            more += f"  current now: {current}\n"
        else:
            phone.write("lab/current", f"{current}\n")
        phone.battery(80, charging, more)

    def keep_updating():
        while not ended.wait(0.2):
            update()

    phone.battery(80, charging)
    phone.write(f"{_SUPPLY}/type", "Battery\n")
    update()
    thread = threading.Thread(target=keep_updating)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
