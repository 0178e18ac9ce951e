"""Finds why a score is near chance, by trying the usual mistakes on the desktop."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from farm.models.datasets.binding import Binding
from farm.models.datasets.samples import Feeder
from farm.models.inputs import layouts
from farm.quality import scores
from farm.records.datasets import Dataset, Diagnosis
from farm.records.errors import UsageError

_SAMPLES = 48
_LEAST_GAIN = 25  # points; less could be luck among so many tries
# Each is a mean and a standard deviation.
_OF_PIXELS: tuple[tuple[Any, Any], ...] = (
    (127.5, 127.5),
    (0, 255),
    (0, 1),
    ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),  # ImageNet's
)
_OF_VALUES = ((0, 255), (127.5, 127.5), (0, 1), (0, 0.003922), (0.5, 0.5), (-1, 2))


def diagnose(binding: Binding, rebind: Callable[[Dataset], Binding]) -> Diagnosis:
    chosen = binding.samples.spread(_SAMPLES)
    as_given = binding.desktop_percent(chosen)
    if as_given is None:
        return Diagnosis("untried")
    if not scores.is_near_chance(binding.scorer, as_given - _LEAST_GAIN):
        return Diagnosis("device", "", as_given, len(chosen))
    tried = []
    for guess, changed in _guesses(binding, rebind):
        with suppress(UsageError):  # This mistake cannot be made with this model.
            if (percent := _earned_percent(changed(), chosen)) is not None:
                tried.append(replace(guess, percent=percent, samples=len(chosen)))
    best = max(tried, key=lambda guess: guess.percent or 0, default=None)
    if best and (best.percent or 0) >= as_given + _LEAST_GAIN:
        return best
    return Diagnosis("unknown", samples=len(chosen))


def _earned_percent(binding: Binding, chosen: list[int]) -> float | None:
    """The desktop's score, unless the model just gives one common class for every sample."""
    decisions = binding.on_desktop(chosen)
    if isinstance(decisions, str):
        return None
    totals = binding.scorer.totals(chosen, decisions)
    hit = [percent for percent, _ in totals.classes.values() if percent > 0]
    return None if len(hit) < 2 <= len(totals.classes) else scores.main_percent(totals)


def _guesses(
    binding: Binding, rebind: Callable[[Dataset], Binding]
) -> Iterator[tuple[Diagnosis, Callable[[], Binding]]]:
    dataset, samples = binding.dataset, binding.samples
    if not isinstance(binding.feeder, Feeder):  # A text has no labels, channels or scale.
        return
    for step in (1, -1):
        offset = (binding.reading.offset or 0) + step
        guess = Diagnosis("label offset", f"label_offset = {offset}")
        yield guess, partial(_shifted, binding, rebind, step)
    other: Any = "bgr" if dataset.channels == "rgb" else "rgb"
    guess = Diagnosis("channel order", f'channels = "{other}"')
    yield guess, partial(binding.fed_as, replace(dataset, channels=other))
    takes_pictures = all(layouts.of(e.port.spec.shape) for e in binding.feeder.encoders.values())
    is_arrays = samples.index.rows or samples.name(0).lower().endswith(".npy")
    scalings = [*(_OF_PIXELS if takes_pictures else ()), *(_OF_VALUES if is_arrays else ())]
    for mean, std in dict.fromkeys(scalings or _OF_PIXELS):
        setting = f"mean = {_spelled(mean)}, std = {_spelled(std)}"
        scaled = replace(dataset, mean=mean, std=std)
        yield Diagnosis("normalisation", setting), partial(binding.fed_as, scaled)


def _shifted(binding: Binding, rebind: Callable[[Dataset], Binding], step: int) -> Binding:
    """With labels moved by a step, even if that takes the last class out of range."""
    if not binding.samples.index.labels:
        return rebind(replace(binding.dataset, label_offset=(binding.reading.offset or 0) + step))
    scorer = copy(binding.scorer)
    scorer.classes = replace(
        scorer.classes, targets=tuple(t + step for t in scorer.classes.targets)
    )
    return replace(binding, scorer=scorer)


def _spelled(value: float | tuple[float, ...]) -> str:
    return str(list(value)) if isinstance(value, tuple) else f"{value:g}"
