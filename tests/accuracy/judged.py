"""Judges plain arrays against an envelope of simulated noise, with no model."""

import numpy as np

from farm.accuracy import ssd, verdict
from farm.accuracy.envelope import Nature, Survey
from farm.records.tensors import Tensor


def sample(arrays, **quantisation):
    """From an array, which is named `y`, or a dictionary of them."""
    named = arrays if isinstance(arrays, dict) else {"y": arrays}
    return tuple(Tensor(name, np.asarray(data), **quantisation) for name, data in named.items())


def standard(
    references, healthy=lambda data, random: data, nature=Nature(), fp16=False, runs=16, **settings
):
    """`healthy` makes one healthy run's array from the reference's."""
    random, envelopes = np.random.default_rng(1), []
    for reference in references:
        surveys = {t.name: (t, Survey(t, nature, fp16)) for t in ssd.aligned(reference, reference)}
        for tensor, survey in list(surveys.values()) * runs:
            noisy = np.asarray(healthy(tensor.data, random), tensor.data.dtype)
            survey.add(Tensor(tensor.name, noisy, tensor.scale, tensor.zero_point))
        envelopes.append({name: survey.envelope() for name, (_, survey) in surveys.items()})
    contrasts = tuple if len(references) > 1 else None
    calibration = verdict.Calibration(tuple(references), tuple(envelopes), contrasts)
    return verdict.Standard(tuple(references), calibration, **settings)


def judge(expected, actual, **settings):
    """One sample."""
    return verdict.judge(standard([sample(expected)], **settings), [sample(actual)])


def values(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
