"""Large outputs wait on disk, and are judged one at a time."""

import random
import resource
import threading
import tracemalloc

import numpy as np
import pytest

from farm.devices.spool import Spool
from farm.measuring import memory
from farm.records.errors import FarmError
from farm.records.files import File
from farm.records.tensors import Tensor
from tests.devices.scripts import held, script
from tests.lab import in_lab


@in_lab
def test_a_phones_large_file_arrives_whole_without_being_held_in_memory(lab):
    data = random.Random(0).randbytes(2_000_003)
    command = script(
        f"cat {'data ' * 15}>large; echo small >small",
        files={"data": File.of("data", data)},
        collect=("large", "small"),
    )
    with held(lab.add().serial) as device:
        tracemalloc.start()
        found = device.execute(command).files
        assert tracemalloc.get_traced_memory()[1] < 5 * len(data)
        tracemalloc.stop()
        with memory.room_for():
            assert bytes(found["large"]) == 15 * data
        assert (bytes(found["large"]), found["small"]) == (15 * data, b"small\n")


def test_a_full_cache_is_not_the_phones_fault():
    spool, usual = Spool(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, usual[1]))
    try:
        with pytest.raises(FarmError, match="cannot be written to the cache") as raised:
            spool.add(bytearray(5 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        spool.close()
    assert raised.type is FarmError


@pytest.mark.parametrize(("size_mb", "together"), [(10, True), (100, False)])
def test_only_large_tensors_take_turns(size_mb, together):
    sample = (Tensor("out", np.broadcast_to(np.uint8(0), size_mb << 20)),)
    entered = threading.Event()

    def enter():
        with memory.room_for(sample):
            entered.set()

    with memory.room_for(sample):
        threading.Thread(target=enter).start()
        assert entered.wait(60 if together else 0.2) == together
    assert entered.wait(60)
