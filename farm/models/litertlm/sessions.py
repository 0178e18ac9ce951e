"""LiteRT-LM on the desktop's CPU. This module runs only in a child process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
    with _engine(path) as engine:
        return [len(engine.tokenize(prompt)) for prompt in prompts]


def continue_prompts(job: tuple[Path, Sequence[str]]) -> list[Sample]:
    """The greedy continuation of each prompt, with the score of each of its tokens."""
    path, prompts = job
    with _engine(path) as engine:
        return [_continued(engine, prompt) for prompt in prompts]


def score_texts(job: tuple[Path, Sequence[tuple[str, str]]]) -> list[list[float]]:
    """For each prompt and the text that follows it, the score of each token of the text."""
    path, pairs = job
    with _engine(path) as engine:
        return [_scores(engine, prompt, text) for prompt, text in pairs]


def _linked(path: Path) -> str:
    """A link in the working folder. The runtime tells a file's format by its suffix."""
    link = Path("model.litertlm").absolute()
    link.symlink_to(path)
    return str(link)


@contextmanager
def _engine(path: Path) -> Iterator[Any]:
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    backend = litert_lm.Backend.CPU(thread_count=min(os.cpu_count() or 1, _MAX_THREADS))
    with litert_lm.Engine(_linked(path), backend, cache_dir=":nocache") as engine:
        yield engine


@contextmanager
def _prefilled(engine: Any, *parts: str) -> Iterator[Any]:
    with engine.create_session(
        apply_prompt_template=False,
        sampler_config=litert_lm.SamplerConfig(top_k=1, top_p=1.0, temperature=1.0),
        max_output_tokens=texts.JUDGED_TOKENS,
    ) as session:
        session.run_prefill(list(parts))
        yield session


def _scores(engine: Any, prompt: str, text: str) -> list[float]:
    if not text:
        return []
    repeated = _last_token(engine, prompt) if _scoring_drops_a_token(engine) else []
    return _raw_scores(engine, [prompt, *repeated], text)


def _raw_scores(engine: Any, parts: Sequence[str], text: str) -> list[float]:
    with _prefilled(engine, *parts) as session:
        return list(session.run_text_scoring([text], True).token_scores[0])


def _scoring_drops_a_token(engine: Any) -> bool:
    """Whether scoring overwrites the prompt's last token but one, as it does in release 0.18.

    If so, two prompts that differ only in that token give the same scores. Repeating the prompt's
    last token then makes up for it. runners/litert_lm.c does the same on the device.
    """
    first, second = (_raw_scores(engine, [prompt], " one two") for prompt in ("a b.", "a c."))
    return bool(np.allclose(first, second, rtol=0, atol=1e-3))


def _last_token(engine: Any, prompt: str) -> list[str]:
    """The end of the prompt that is its last token, if that token is text by itself."""
    last = engine.tokenize(prompt)[-1:]
    ends = (prompt[-count:] for count in range(1, min(len(prompt), _LONGEST_TOKEN) + 1))
    return next(([end] for end in ends if engine.tokenize(end) == last), [])


def _continued(engine: Any, prompt: str) -> Sample:
    with _prefilled(engine, prompt) as session:
        text = "".join(session.run_decode().texts[:1])
    tokens = engine.tokenize(text) if text else []
    scores = np.array(_scores(engine, prompt, text), np.float32)
    return (
        Tensor(texts.TEXT, np.frombuffer(text.encode(), np.uint8)),
        Tensor(texts.TOKENS, np.array(tokens, np.int32)),
        Tensor(texts.OWN_SCORES, scores),
        Tensor(texts.SCORES, scores),
        Tensor(texts.PIECES, np.array([p.encode() for p in _pieces(engine, tokens, text)], object)),
    )


def _pieces(engine: Any, tokens: list[int], text: str) -> Iterator[str]:
    """The text of each token. A character that takes several tokens belongs to the last."""
    start = 0
    for count in range(1, len(tokens) + 1):
        try:
            end = len(engine.detokenize(tokens[:count]).rstrip("\ufffd"))
        except (RuntimeError, UnicodeDecodeError):
            end = start
        end = len(text) if count == len(tokens) else max(start, end)
        yield text[start:end]
        start = end
