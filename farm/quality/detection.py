"""COCO's mean average precision for boxes, as faster-coco-eval computes it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farm.accuracy import boxes, tasks
from farm.quality import framing
from farm.quality.scorer import ClassMap, Decision, Scorer, Totals
from farm.records.accuracy import Box, Task
from farm.records.tensors import Sample
from farm.statistics.samples import SampleScore

_LEAST_SCORE = 0.001  # Unsure detections still add to the area under the curve.
_MOST_BOXES = 100  # in one picture, as COCO counts
_GROUPS = 20  # of pictures, each of which is left out once to find the score's uncertainty
_COLUMNS = 6


@dataclass(eq=False)
class DetectionScorer(Scorer):
    """A decision has a row for each box: top, left, bottom, right, the class and the score.

    Coordinates are fractions of the picture, so the way in which it was resized is undone.
    """

    task: Task
    reference: Sample  # outputs that show the model's conventions
    resize: str
    classes: ClassMap
    sizes: Sequence[Sequence[float]]  # the height and width of each picture, if they are known
    # For each picture, a row for each object: its class, COCO's x, y, width and height, and whether
    # it is a crowd. There is nothing here without labels.
    objects: Sequence[Sequence[Sequence[float]]]
    chance_percent = 0.0

    def decide(self, sample: int, inputs: Sample, outputs: Sample) -> Decision:
        decoded = tasks.decode(self.task, inputs, outputs, _LEAST_SCORE, self.reference)
        found = next((one.boxes for one in decoded if isinstance(one, tasks.Detections)), ())
        rows = [(b.top, b.left, b.bottom, b.right, b.label, b.score) for b in found[:_MOST_BOXES]]
        table = np.array(rows, np.float64).reshape(-1, _COLUMNS)
        if self.sizes:
            height, width = self.sizes[sample]
            spans = np.tile(framing.spans(inputs, height, width, self.resize), 2)
            table[:, :4] = (table[:, :4] - 0.5) * spans + 0.5
        return table.astype(np.float32).ravel()

    def totals(self, samples: Sequence[int], decisions: Sequence[Decision]) -> Totals:
        if not self.objects:
            return Totals()
        evaluation = self._evaluation(samples, decisions)
        by_class = _precisions(evaluation, samples)
        groups = min(_GROUPS, len(samples)) if len(samples) > 1 else 0
        kept = ([s for at, s in enumerate(samples) if at % groups != g] for g in range(groups))
        left_out = [_mean(_precisions(evaluation, some)) for some in kept]
        sizes = Counter(c for s in samples for c in {int(row[0]) for row in self.objects[s]})
        merits = map(boxes.share_matched, map(self._labelled, samples), map(self._shown, decisions))
        return Totals(
            {"map_percent": SampleScore(_mean(by_class), len(samples), np.array(left_out))},
            {at: (percent, sizes[at]) for at, percent in by_class.items()},
            np.array(list(merits)),
        )

    def alike(
        self, ours: Sequence[Decision], other: Self, theirs: Sequence[Decision]
    ) -> NDArray[Any]:
        return np.array(
            list(map(boxes.share_matched, map(self._shown, ours), map(other._shown, theirs)))
        )

    def describe(self, decision: Decision) -> str:
        rows = decision.reshape(-1, _COLUMNS)
        return _counted(
            self.classes.title(int(c)) for c in rows[rows[:, 5] >= tasks.SHOWN_SCORE, 4]
        )

    def label(self, sample: int) -> str:
        if not self.objects:
            return ""
        return _counted(self.classes.titles[int(row[0])] for row in self.objects[sample])

    def _shown(self, decision: Decision) -> list[Box]:
        """The boxes that an app would show, with classes that any model has in common."""
        rows = decision.reshape(-1, _COLUMNS).astype(np.float64)
        rows = rows[rows[:, 5] >= tasks.SHOWN_SCORE]
        return list(map(boxes.box, rows[:, :4], self.classes.identities(rows[:, 4]), rows[:, 5]))

    def _labelled(self, sample: int) -> list[Box]:
        height, width = self.sizes[sample]
        return [
            Box(y / height, x / width, (y + h) / height, (x + w) / width, int(label), 1.0)
            for label, x, y, w, h, crowd in self.objects[sample]
            if not crowd
        ]

    def _evaluation(self, samples: Sequence[int], decisions: Sequence[Decision]) -> Any:
        """The library's evaluation of these decisions, for objects of all sizes together."""
        from faster_coco_eval import COCO, COCOeval_faster

        own = {target: at for at, target in enumerate(self.classes.targets)}
        truth, found = [], []
        for sample, decision in zip(samples, decisions, strict=True):
            height, width = self.sizes[sample]
            for label, x, y, w, h, crowd in self.objects[sample]:
                truth.append(_annotation(sample, int(label), [x, y, w, h], iscrowd=int(crowd)))
            for top, left, bottom, right, label, score in decision.reshape(-1, _COLUMNS).tolist():
                place = [
                    left * width,
                    top * height,
                    (right - left) * width,
                    (bottom - top) * height,
                ]
                if int(label) in own:
                    found.append(_annotation(sample, own[int(label)], place, score=score))
        shared = {
            "images": [{"id": sample} for sample in samples],
            "categories": [{"id": at} for at in range(len(self.classes.targets))],
        }
        sides = (
            COCO({**shared, "annotations": [{**a, "id": n} for n, a in enumerate(listed, 1)]})
            for listed in (truth, found)
        )
        evaluation = COCOeval_faster(*sides, iouType="bbox")
        options = evaluation.params
        options.areaRng, options.areaRngLbl = options.areaRng[:1], options.areaRngLbl[:1]
        options.maxDets = [_MOST_BOXES]
        return evaluation


def _annotation(sample: int, label: int, place: list[float], **more: float) -> dict[str, Any]:
    area = place[2] * place[3]
    return {"image_id": sample, "category_id": label, "bbox": place, "area": area, **more}


def _precisions(evaluation: Any, samples: Sequence[int]) -> dict[int, float]:
    """The average precision in percent on these pictures, for each class that they have."""
    evaluation.params.imgIds = list(samples)
    evaluation.evaluate()
    evaluation.accumulate()
    means = np.asarray(evaluation.eval["precision"])[:, :, :, 0, 0].mean(axis=(0, 1))
    return {at: 100 * mean for at, mean in enumerate(means.tolist()) if mean >= 0}


def _mean(by_class: dict[int, float]) -> float:
    return sum(by_class.values()) / max(len(by_class), 1)


def _counted(names: Iterable[str]) -> str:
    counts = Counter(names).most_common(4)
    return ", ".join(f"{name} ×{count}" for name, count in counts) or "nothing"
