"""What one more launch costs in the device layer, against a bare `adb shell`, on a lab phone.

Each launch is pinned, checks its staged files, brings back a result and reads the phone's health.
"""

import os
import statistics
import subprocess
import tempfile
import time

from farm import devices
from farm.records.devices import Command, Steady
from farm.records.files import File
from tests.lab import Lab

ROUNDS, BATCH = 20, 10
TARGET = 2.0


def batch_ms(action):
    started = time.perf_counter()
    for _ in range(BATCH):
        action()
    return 1000 * (time.perf_counter() - started) / BATCH


def measure(serial):
    (phone,) = devices.find([serial])
    steady = Steady()
    files = {name: File.of(name, name.encode() * 1000) for name in ("model", "runtime", "plan")}
    files["runner"] = File.of("runner", b"#!/bin/sh\necho done; echo 1 >result\n")
    with phone.hold(steady):
        command = Command(("./runner",), files, 60, ("result",), cpus=phone.cpus(steady, 1))

        def launch():
            phone.wait_until_steady(steady)
            done = phone.execute(command)
            assert done.files == {"result": b"1\n"} and done.after.thermal_status == 0

        def bare():
            subprocess.run(["adb", "-s", serial, "shell", "true"], stdin=subprocess.DEVNULL)

        launch()
        return [(batch_ms(launch), batch_ms(bare)) for _ in range(ROUNDS)]


def main():
    with Lab() as lab, tempfile.TemporaryDirectory() as cache:
        os.environ["FARM_CACHE"] = cache
        serial = lab.add().serial
        pairs = lab.call(lambda: measure(serial))
    ours, bare = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(launch / shell for launch, shell in pairs)
    print(f"One launch: {ours:.1f} ms. A bare adb shell: {bare:.1f} ms. (Simulated phone.)")
    print(f"Ratio {ratio:.2f}; the target is {TARGET:g} with storage added.")


if __name__ == "__main__":
    main()
