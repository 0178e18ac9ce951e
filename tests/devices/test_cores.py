"""The choice of cores. `benchmarks.cores` checks it on all the phones of pytorch/cpuinfo."""

import os

import pytest

from farm.devices import cores
from farm.records.devices import Steady
from tests.devices.scripts import held
from tests.lab import in_lab

CPU = "/sys/devices/system/cpu"
A35, A53, A57, A73, A76 = 0xD04, 0xD03, 0xD07, 0xD09, 0xD0B


def cpuinfo(parts):
    block = "processor\t: {}\nFeatures\t: fp\nCPU implementer\t: 0x41\nCPU part\t: {:#x}\n\n"
    return "".join(block.format(core, part) for core, part in parts.items())


def chosen(clusters, threads=1, off=(), text=None):
    """`clusters` has the count, part, MHz and capacity of each; None for what is not told."""
    files, parts, first = {}, {}, 0
    for count, part, mhz, capacity in clusters:
        own = range(first, first := first + count)
        if mhz:  # in the first core's folder, as kernels before 4.4 have it
            files[f"{CPU}/cpu{own[0]}/cpufreq/related_cpus"] = " ".join(map(str, own))
            files[f"{CPU}/cpu{own[0]}/cpufreq/cpuinfo_max_freq"] = f"{mhz}000"
        files |= {f"{CPU}/cpu{core}/cpu_capacity": str(capacity) for core in own if capacity}
        parts |= {core: part for core in own if part}
    files[f"{CPU}/present"] = f"0-{first - 1}"
    speeds = cores.Processor.parse(files, text or cpuinfo(parts)).speeds()
    return cores.fastest_granted(speeds, threads, lambda cpus: tuple(sorted({*cpus} - {*off})))


def test_cores_are_ranked_by_capacity_then_part_then_clock():
    assert chosen([(4, A53, 1989, None), (4, A73, 1989, None)]) == (4, 5, 6, 7)  # OPPO R15
    assert chosen([(2, A73, 1800, 1024), (2, A53, 2000, 1024)]) == (0, 1)
    assert chosen([(2, 0xFFE, 2000, 1024), (2, 0xFFF, 2400, 400)]) == (0, 1)
    assert chosen([(2, A35, 1900, None), (2, A53, 1900, None)]) == (2, 3)
    assert chosen([(4, A53, 1709, None), (4, A53, 2016, None)]) == (4, 5, 6, 7)


def test_an_old_kernel_names_one_part_for_all_cores():
    text = "processor\t: 0\nprocessor\t: 1\nCPU implementer\t: 0x41\nCPU part\t: 0xd07\n"
    assert chosen([(1, None, 1500, None), (1, None, 2100, None)], text=text) == (1,)


def test_the_fastest_cores_are_enough_for_the_threads():
    phone = [(4, A53, 1800, 300), (3, A76, 2400, 870), (1, A76, 2800, 1024)]
    found = [chosen(phone, threads) for threads in (1, 2, 4, 5, 99)]
    assert found == [(7,), (4, 5, 6, 7), (4, 5, 6, 7), tuple(range(8)), tuple(range(8))]
    assert chosen(phone, off=[7]) == (4, 5, 6)
    assert cores.parse_list("0-2,5 7") == (0, 1, 2, 5, 7)


def test_a_phone_with_its_big_cores_off_is_not_pinned_to_the_little_ones():
    assert chosen([(4, A53, 1440, None), (2, A57, None, None)], off=[4, 5]) == ()  # Nexus 5X
    assert chosen([(4, None, 1555, None), (4, None, None, None)], off=[4, 5, 6, 7]) == ()


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
@in_lab
def test_a_phone_is_asked_for_parts_and_capacities(lab):
    first, *_, last = sorted(os.sched_getaffinity(0))
    clusters = {(first,): 1_989_000, (last,): 1_989_000}
    phone = lab.add(clusters=clusters, cpuinfo=cpuinfo({first: A53, last: A73}))
    with held(phone.serial) as device:
        assert device.cpus(Steady(), 1) == (last,)
    for core, capacity in ((first, 1024), (last, 400)):
        phone.write(f"sys/devices/system/cpu/cpu{core}/cpu_capacity", f"{capacity}\n")
    with held(phone.serial) as device:
        assert device.cpus(Steady(), 1) == (first,)
