import hashlib

import numpy as np
import pytest

from farm.store import compression, samples


@pytest.mark.parametrize("seed", range(20))
def test_every_time_comes_back_within_a_thousandth(seed):
    random = np.random.default_rng(seed)
    middle, spread = 10 ** random.uniform(1, 11), random.choice([0, 0.01, 0.3, 3])
    times = (middle * random.lognormal(0, spread, random.choice([0, 1, 2, 3, 2000]))).astype(int)
    found, starts = samples.unpack(samples.pack(times.tolist()))
    assert (len(found), starts) == (len(times), ())
    assert np.all(np.abs(np.array(found) - times) <= times / 1000)


def test_a_noisy_launch_takes_under_a_byte_a_sample():
    times = (1e5 * np.random.default_rng(0).lognormal(0, 0.05, 2000)).astype(int)
    assert len(samples.pack(times.tolist())) < 2000


def test_the_first_releases_samples_are_read_exactly():
    times = np.array([0, 12_345_678, 2**40], "<i8")
    assert samples.unpack(times.tobytes()) == (tuple(times), ())


def test_the_dictionary_of_stored_records_never_changes():
    assert hashlib.sha256(compression.DICTIONARY).hexdigest()[:16] == "9428ff486be10bcd"
