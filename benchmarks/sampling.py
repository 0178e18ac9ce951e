"""How much reading a device during a launch adds to the latency, on the host and on a lab phone.

Launches of the real runner with and without the readings take turns. The lab phone is on a
simulated battery whose current comes from a system service, which is the costliest way to be read.
"""

import os
import statistics
import sys
import tempfile
from dataclasses import replace

from farm import devices
from farm.records.devices import Steady
from farm.records.launches import Sizing
from farm.runners import native
from farm.statistics import intervals
from tests import builders, libraries
from tests.lab import Lab
from tests.runners.launching import case_of, workload_of

SIZING = Sizing(launch_s=4, warmup_s=0.1)
TARGET_PERCENT = 1


def measure(name, pairs):
    workload = workload_of(builders.conv_net(size=128))
    case = case_of(workload, libraries.runtime(libraries.litert_host()), "xnnpack")
    (device,) = devices.find([name])
    plain = native.command(case, workload, "timed", SIZING, device.info)

    def latency_ns(monitored):
        completed = device.execute(replace(plain, monitored=monitored))
        assert not monitored or len(completed.trace.readings) >= SIZING.launch_s
        return statistics.median(native.read(case, workload, "timed", completed).samples_ns)

    ratios = []
    with device.hold(Steady(idle_s=0.1)):
        for pair in range(pairs):
            times_ns = {side: latency_ns(side) for side in ((False, True), (True, False))[pair % 2]}
            ratios.append(times_ns[True] / times_ns[False])
    return [100 * (ratio - 1) for ratio in intervals.latency(ratios)]


def main(pairs):
    with Lab() as lab, tempfile.TemporaryDirectory() as cache:
        os.environ["FARM_CACHE"] = cache
        phone = lab.add()
        phone.battery(80, charging=False)
        phone.write("lab/current", "-500000\n")
        found = {
            "host": measure("host", pairs),
            "simulated phone": lab.call(lambda: measure(phone.serial, pairs)),
        }
    for name, (middle, low, high) in found.items():
        print(
            f"{name}: {middle:+.2f}% ({low:+.2f} to {high:+.2f}); the target is {TARGET_PERCENT}%"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
