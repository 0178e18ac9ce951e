"""A language model's data set: a team's own text, cut into passages that fit any context."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

from farm.models import prompt_files, prompts
from farm.models.datasets.index import Index
from farm.records.datasets import Dataset
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.tensors import Sample

MAX_BYTES = 400  # No token is shorter than a byte, so a passage has no more tokens than this.
_LEAD_SHARE = 4  # The first quarter of a passage is its prompt.
_KEYS = ("path", "subset", "seed", "agree_with")
# A word with the space before it. A script that has no spaces is taken a few characters at a time.
_WORD = re.compile(r"\s{0,20}\S{1,20}")


def read(dataset: Dataset) -> Index:
    """Raises UsageError unless the data set is a file of text, with only the keys for that."""
    place = Path(dataset.path.name)
    for key in (field.name for field in fields(dataset) if field.name not in _KEYS):
        if getattr(dataset, key) != getattr(Dataset(dataset.path), key):
            raise UsageError(f"A language model's data set has no use for `{key}`. Remove it.")
    if place.is_dir():
        raise UsageError(f"{place} is a folder, and a language model's data set is a file of text.")
    file = File.at(place)
    is_running_text = place.suffix.lower() in (".txt", ".md")
    documents = [prompt_files.text_of(file)] if is_running_text else prompt_files.read(file)
    found = [passage for document in documents for passage in cut(document.replace("\0", ""))]
    if not found:
        raise UsageError(f"{place} has no two words in a row, so there is nothing to score.")
    return Index("text", passages=found)


def cut(document: str) -> Iterator[str]:
    passage = ""
    for word in [*_WORD.findall(document.encode(errors="replace").decode()), None]:
        if word is None or len((passage + word).encode()) > MAX_BYTES:
            if len(_WORD.findall(passage)) > 1:
                yield passage.lstrip()
            passage = ""
        passage += word or ""


@dataclass(frozen=True)
class PassageFeeder:
    """Turns a passage into a prompt, and the text that the model is to score after it."""

    passages: list[str]

    def inputs(self, sample: int) -> Sample:
        words = _WORD.findall(self.passages[sample])
        lead = max(len(words) // _LEAD_SHARE, 1)
        return prompts.sample_of("".join(words[:lead]), "".join(words[lead:]))
