"""The cores that `pin = "fastest"` chooses on the arm64 phones that pytorch/cpuinfo has recorded.

Give the folder test/mock of a checkout. The truth is cpuinfo's own: the cores that its test for the
phone lists first, as long as their design and clock are the same.
"""

import ast
import re
import sys
from pathlib import Path

from farm.devices import cores

_FILE = re.compile(
    r'\.path = "([^"]+)",\s*\.size = \d+,\s*\.content =\s*((?:"(?:[^"\\]|\\.)*"\s*)+)'
)


def recorded_files(header):
    files = {}
    for path, literals in _FILE.findall(header):
        files.setdefault(path, ast.literal_eval(f"({literals})"))
    return files


def expected(test, name, index):
    """What cpuinfo's test `name` expects of the processor that it ranks at `index`."""
    body = re.search(rf"TEST\({name}\)(.*?)\n}}", test, re.S)[1]
    rest = body.partition(f"case {index}:")[2] or body.partition("default:")[2] or body
    return re.search(r"ASSERT_EQ\(\s*([^,]+),", rest)[1]


def fastest(test):
    count = int(re.search(r"ASSERT_EQ\((\d+), cpuinfo_get_processors_count", test)[1])
    kinds = [
        (expected(test, "CORES, uarch", i), expected(test, r"CORES, \w*frequency", i))
        for i in range(count)
    ]
    found = []
    for index in (index for index in range(count) if kinds[index] == kinds[0]):
        terms = expected(test, r"PROCESSORS, \w*linux_id", index).replace("i", str(index))
        found.append(sum(map(int, re.findall(r"-?\d+", terms.replace(" ", "")))))
    return set(found)


def main(folder):
    counts = {"fastest": 0, "not pinned": 0, "WRONG": 0}
    for path in sorted(folder.glob("*.h")):
        header = path.read_text(errors="replace")
        if not re.search(r'abilist",\s*\.value = "[^"]*arm64', header):
            continue
        files = recorded_files(header)
        read = {
            name: files[name] for name in files if any(Path(name).match(p) for p in cores.FILES)
        }
        online = set(cores.parse_list(files["/sys/devices/system/cpu/online"]))
        speeds = cores.Processor.parse(read, files["/proc/cpuinfo"]).speeds()
        chosen = cores.fastest_granted(
            speeds, 1, lambda cpus, on=online: tuple(sorted(on & {*cpus}))
        )
        truth = fastest(path.with_suffix(".cc").read_text())
        # Not to pin is right where all cores are equal, or where the phone switches cores off.
        present = set(cores.parse_list(files["/sys/devices/system/cpu/present"]))
        verdict = "fastest" if chosen and set(chosen) == truth & online else "WRONG"
        if not chosen and (online <= truth or online < present):
            verdict = "not pinned"
        counts[verdict] += 1
        print(f"{path.stem:22}{verdict:12}{chosen} of {sorted(truth)}; online {sorted(online)}")
    print(counts)
    return counts["WRONG"]


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
