"""Throttling in made-up launches of ten minutes, whose true course is known."""

import numpy as np
import pytest

from farm.records.usage import Usage, parse_span
from farm.statistics.sustained import LatencyCurve


def curve(ms_at, length_s=600, noise=0.1):
    """Inferences back to back, each of `ms_at(second)` with noise and a rare long stall."""
    random, starts, times, now = np.random.default_rng(0), [], [], 0.0
    while now < length_s:
        stall = 5 if random.random() < 0.02 else 1
        starts.append(now)
        times.append(ms_at(now) / 1000 * random.lognormal(0, noise) * stall)
        now += times[-1]
    return LatencyCurve.of(np.array(starts) * 1e9, np.array(times) * 1e9, int(now * 1e9))


@pytest.mark.parametrize(
    ("ms_at", "sustained_ms", "throttle_s"),
    [
        (lambda s: 50, 50, None),
        (lambda s: 50 if s < 200 else 100, 100, 200),
        (lambda s: 50 if s < 10 else 65, 65, 10),
        (lambda s: 50 if s < 100 else 70 if s < 400 else 150, 150, 100),
        (lambda s: 100 if 100 < s < 200 else 50, 50, None),
        (lambda s: 100 if 100 < s < 200 or s > 300 else 50, 100, 300),
        (lambda s: 50 if s < 200 or 400 < s < 410 else 100, 100, 200),
        (lambda s: 50 if s < 590 else 100, 50, None),
        (lambda s: 100 if s < 0.5 else 50, 50, None),
        (lambda s: 2000 if s < 300 else 5000, 5000, 300),
    ],
    ids=[
        *("steady", "a step", "an early small step", "two steps", "it recovers"),
        *("it recovers, then rises again", "a short relief", "too late to tell"),
        *("a slow start", "a slow model"),
    ],
)
def test_the_course_of_a_launch_is_recognised(ms_at, sustained_ms, throttle_s):
    found = curve(ms_at, noise=0.1 if ms_at(0) < 1000 else 0.02)
    assert found.last_quarter_ns / 1e6 == pytest.approx(sustained_ms, rel=0.03)
    assert found.opening_ns / 1e6 == pytest.approx(ms_at(1), rel=0.06)
    at_ns = found.throttled_at_ns
    assert (at_ns and at_ns / 1e9) == (throttle_s and pytest.approx(throttle_s, abs=4))


def test_one_inference_that_outlasts_the_launch_is_a_curve_too():
    found = LatencyCurve.of([10], [5_000_000], 5_000_010)
    assert (found.opening_ns, found.last_quarter_ns, found.throttled_at_ns) == (5e6, 5e6, None)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10m", 600), ("10 Min", 600), ("1h30m", 5400), ("1.5s", 1.5), ("2 hours", 7200)],
)
def test_a_span_has_one_series_however_it_is_spelt(text, seconds):
    usage = Usage(parse_span(text), 29.97)
    assert Usage.of(f"pin=0,1 fixed-performance {usage.conditions}") == Usage(seconds, 29.97)


@pytest.mark.parametrize("text", ["", "10", "10ms", "-1m", "1,5m", "m", "10:00"])
def test_what_is_not_a_span(text):
    assert parse_span(text) is None
