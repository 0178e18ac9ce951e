"""LiteRT-LM on the desktop's CPU. This module runs only in a child process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import litert_lm
import numpy as np

from farm.records import texts
from farm.records.tensors import Sample, Tensor

_MAX_THREADS = 4
_LONGEST_TOKEN = 64  # characters


def context_tokens(path: Path) -> int | None:
    """How many tokens fit in the model's context, or None if the file does not fix that."""
    with litert_lm.ModelInfo(_linked(path)) as model:
        if model.llm is None:
            raise ValueError("it holds no model that writes text")
        return None if model.llm.is_dynamic_context else model.max_context_tokens or None


def count_tokens(job: tuple[Path, Sequence[str]]) -> list[int]:
    path, prompts = job
    model = _LoadedModel(path)
    return [len(model.tokens(prompt)) for prompt in prompts]


def continue_prompts(job: tuple[Path, Sequence[tuple[str, str | None]]]) -> list[Sample]:
    """The greedy continuation of each prompt, and the scores of that and of any given text."""
    path, pairs = job
    model = _LoadedModel(path)
    return [model.continued(prompt, given) for prompt, given in pairs]


def score_with_twin(job: tuple[Path, Sequence[tuple[str, str]]]) -> list[list[float]]:
    """For each prompt and the text that follows it, the twin's score of each token of the text."""
    from farm.models.litertlm import twin

    path, pairs = job
    twin.write(path, copy := Path("twin").absolute())
    model = _LoadedModel(copy)
    return [model.scores(prompt, text) for prompt, text in pairs]


def _linked(path: Path) -> str:
    """A link in the working folder. The runtime tells a file's format by its suffix."""
    link = Path("model.litertlm").absolute()
    link.symlink_to(path)
    return str(link)


class _LoadedModel:
    def __init__(self, path: Path) -> None:
        litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
        backend = litert_lm.Backend.CPU(thread_count=min(os.cpu_count() or 1, _MAX_THREADS))
        self._engine = litert_lm.Engine(_linked(path), backend, cache_dir=":nocache")

    def tokens(self, text: str) -> list[int]:
        return list(self._engine.tokenize(text)) if text else []

    def continued(self, prompt: str, given: str | None) -> Sample:
        with self._prefilled(prompt) as session:
            text = "".join(session.run_decode().texts[:1])
        tokens, own = self.tokens(text), self.scores(prompt, text)
        scores = own if given is None else self.scores(prompt, given)
        pieces = [piece.encode() for piece in self._pieces(tokens, text)]
        return (
            Tensor(texts.TEXT, np.frombuffer(text.encode(), np.uint8)),
            Tensor(texts.TOKENS, np.array(tokens, np.int32)),
            Tensor(texts.OWN_SCORES, np.array(own, np.float32)),
            Tensor(texts.SCORES, np.array(scores, np.float32)),
            Tensor(texts.PIECES, np.array(pieces, object)),
        )

    def scores(self, prompt: str, text: str) -> list[float]:
        if not text:
            return []
        repeated = self._last_token(prompt) if self._scoring_drops_a_token else []
        return self._raw_scores([prompt, *repeated], text)

    @contextmanager
    def _prefilled(self, *parts: str) -> Iterator[Any]:
        with self._engine.create_session(
            apply_prompt_template=False,
            sampler_config=litert_lm.SamplerConfig(top_k=1, top_p=1.0, temperature=1.0),
            max_output_tokens=texts.JUDGED_TOKENS,
        ) as session:
            session.run_prefill(list(parts))
            yield session

    def _raw_scores(self, parts: Sequence[str], text: str) -> list[float]:
        with self._prefilled(*parts) as session:
            return list(session.run_text_scoring([text], True).token_scores[0])

    @cached_property
    def _scoring_drops_a_token(self) -> bool:
        """Whether scoring overwrites the prompt's last token but one, as it does in release 0.18.

        If so, two prompts that differ only in that token give the same scores. Repeating the
        prompt's last token then makes up for it. runners/litert_lm.c does the same on the device.
        """
        first, second = (self._raw_scores([prompt], " one two") for prompt in ("a b.", "a c."))
        return bool(np.allclose(first, second, rtol=0, atol=1e-3))

    def _last_token(self, prompt: str) -> list[str]:
        """The end of the prompt that is its last token, if that token is text by itself."""
        last = self.tokens(prompt)[-1:]
        ends = (prompt[-count:] for count in range(1, min(len(prompt), _LONGEST_TOKEN) + 1))
        return next(([end] for end in ends if self.tokens(end) == last), [])

    def _pieces(self, tokens: list[int], text: str) -> Iterator[str]:
        """The text of each token. A character that takes several tokens belongs to the last."""
        start = 0
        for count in range(1, len(tokens) + 1):
            try:
                end = len(self._engine.detokenize(tokens[:count]).rstrip("\ufffd"))
            except (RuntimeError, UnicodeDecodeError):
                end = start
            end = len(text) if count == len(tokens) else max(start, end)
            yield text[start:end]
            start = end
