"""Judges plain arrays against an envelope of simulated noise, with no model."""

from dataclasses import replace

import numpy as np

from farm.accuracy import envelopes, verdict
from farm.accuracy.traits import OutputTraits
from farm.records.tensors import Tensor


def sample(arrays, **quantisation):
    """From an array, which is named `y`, or a dictionary of them."""
    named = arrays if isinstance(arrays, dict) else {"y": arrays}
    return tuple(Tensor(name, np.asarray(data), **quantisation) for name, data in named.items())


def standard(
    references,
    healthy=lambda data, random: data,
    traits=OutputTraits(),
    fp16=False,
    stressed=None,
    runs=16,
    **settings,
):
    """`healthy` and `stressed` each make one run's array from the reference's."""
    random = np.random.default_rng(1)

    def run(reference, change):
        arrays = (np.asarray(change(t.data, random), t.data.dtype) for t in reference)
        return tuple(replace(t, data=data) for t, data in zip(reference, arrays, strict=True))

    surveys = envelopes.surveys(references, {t.name: traits for t in references[0]}, fp16)
    for reference, of_sample in zip(references, surveys, strict=True):
        for survey in of_sample * runs:
            survey.add(run(reference, healthy))
            if stressed:
                survey.add_stressed(run(reference, stressed))
    found = tuple(tuple(s.envelope(len(references)) for s in of_sample) for of_sample in surveys)
    contrasts = tuple if len(references) > 1 else None
    calibration = verdict.Calibration(tuple(references), found, contrasts)
    return verdict.Standard(tuple(references), calibration, **settings)


def judge(expected, actual, **settings):
    """One sample."""
    return verdict.judge(standard([sample(expected)], **settings), [sample(actual)])


def values(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
