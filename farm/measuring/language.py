"""What a trial does for a language model: its rates, and the verdict on its text."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from statistics import median

from farm.accuracy import texts
from farm.accuracy.texts import Continuation
from farm.models import formats, prompts, reference
from farm.records.accuracy import Accuracy, OutputRule
from farm.records.errors import ModelError
from farm.records.launches import Measurement
from farm.records.metrics import DECODE_RATE, FIRST_TOKEN, PREFILL_RATE
from farm.records.models import Workload
from farm.records.tensors import Sample
from farm.records.texts import SCORES
from farm.statistics.samples import SampleScore


def values(found: Measurement) -> dict[str, float]:
    """The metrics of a launch's turns. Those of a sustained launch are from its last quarter."""
    if found.turns is None or (found.timeline and found.timeline.interrupted):
        return {}
    size, turns = (
        found.turns.size,
        list(zip(found.turns.prefill_ns, found.turns.decode_ns, strict=True)),
    )
    if found.timeline:
        elapsed_ns = list(accumulate(map(sum, turns)))
        turns = turns[bisect_right(elapsed_ns, 0.75 * elapsed_ns[-1]) :]
    return {
        FIRST_TOKEN: median(prefill + decode / size.decode_tokens for prefill, decode in turns)
        / 1e6,
        PREFILL_RATE: 1e9 * size.prompt_tokens / median(prefill for prefill, _ in turns),
        DECODE_RATE: 1e9 * size.decode_tokens / median(decode for _, decode in turns),
    }


def judge(
    workload: Workload, outputs: Sequence[Sample], rules: Mapping[str, OutputRule]
) -> tuple[Accuracy, tuple[Sample, ...]]:
    """The verdict on a device's texts and scores, and the desktop's own."""
    found = reference.run(workload)
    if found.failure:
        return Accuracy("inconclusive", f"There is no reference. {found.failure}"), ()
    desktop, device = ([Continuation.of(s) for s in side] for side in (found.outputs, outputs))
    try:
        noise = _desktop_noise(workload, desktop)
    except ModelError as error:
        return Accuracy("inconclusive", f"There is no tolerance. {error}"), found.outputs
    tolerance = rules[SCORES].atol if SCORES in rules else None
    accuracy = texts.judge(prompts.of(workload), desktop, device, noise, tolerance)
    return replace(accuracy, reference=found.interpreter), found.outputs


def agreement(before: Sequence[Sample], after: Sequence[Sample]) -> SampleScore | None:
    """How often two models chose the same next token. None if their tokenisers differ."""
    ours, theirs = ([Continuation.of(sample) for sample in side] for side in (before, after))
    for a, b in zip(ours, theirs, strict=True):
        if a.text == b.text and a.tokens != b.tokens:
            return None
    same, compared = texts.choices_alike([a.tokens for a in ours], [b.tokens for b in theirs])
    return SampleScore.of_ratio(same, compared)


def _desktop_noise(workload: Workload, desktop: Sequence[Continuation]) -> float:
    """How far the scores of the desktop's own texts move when only the rounding changes."""
    model_format = formats.of_language_model(workload.model)
    assert model_format
    pairs = [(prompt, one.text) for prompt, one in zip(prompts.of(workload), desktop, strict=True)]
    again = model_format.score_again(workload.model, pairs)
    return texts.noise([(one.scores, other) for one, other in zip(desktop, again, strict=True)])
