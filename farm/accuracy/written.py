"""The verdict on files that a step wrote, such as checkpoints."""

from collections.abc import Iterator, Mapping

from farm.records.accuracy import OutputVerdict

_SIZE_SLACK = 0.1  # a format can hold paths and compressed blocks


def judge(expected: Mapping[str, bytes], actual: Mapping[str, bytes]) -> Iterator[OutputVerdict]:
    """A verdict for each file that the desktop wrote. Only bytes are compared."""
    for name, wanted in expected.items():
        found = actual.get(name)
        if found == wanted:
            yield OutputVerdict(name, "match")
        elif found is None:
            message = f"The file {name!r} was written on the desktop, but not on the device."
            yield OutputVerdict(name, "mismatch", "shape", message)
        elif abs(len(found) - len(wanted)) > _SIZE_SLACK * len(wanted):
            message = f"The file {name!r} has {len(found):,} bytes, not {len(wanted):,}."
            yield OutputVerdict(name, "mismatch", "shape", message)
        elif any(wanted) and not any(found):
            yield OutputVerdict(name, "mismatch", "zeros", f"The file {name!r} is all zeros.")
        else:
            message = (
                f"The file {name!r} has the right size but other bytes, which rounding can cause. "
                "To judge what it holds, add steps that restore it and infer."
            )
            yield OutputVerdict(name, "inconclusive", None, message)
