"""How thousands of rows and pages fit into one small file."""

import base64
import gzip
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import orjson
from markupsafe import Markup

from farm.records.files import write_atomically

T = TypeVar("T")
Pack = Future[Markup]  # gzip, in base64


@dataclass(frozen=True)
class Packed:
    """The first batch is plain HTML, so an ordinary report reads well without scripts."""

    plain: Markup
    packs: list[Pack]


class Packer:
    """Makes what the browser unpacks when it is needed. A thread compresses it in the meantime."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)

    def html(self, batches: Iterable[Markup]) -> Packed:
        rest = iter(batches)
        return Packed(next(rest, Markup()), [self._pack(_bytes(batch)) for batch in rest])

    def json(self, value: object) -> Pack:
        """It takes arrays and named tuples too. NaN becomes null."""
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        return self._pack(orjson.dumps(value, default=tuple, option=options))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _pack(self, content: bytes) -> Pack:
        return self._pool.submit(_squeeze, content)


def batched(items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Of very many, the first batch is small: it is not packed, and delays the page."""
    first = size // 5 if len(items) > 4 * size else size
    edges = [0, *range(first, len(items), size), len(items)]
    return [items[start:end] for start, end in pairwise(edges) if end > start]


def write(path: Path, html: str) -> Path:
    write_atomically(path, [_bytes(html)])
    return path


def _squeeze(content: bytes) -> Markup:
    return Markup(base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode())


def _bytes(html: str) -> bytes:
    # A file name that is not valid UTF-8 reaches Python with lone surrogates in it.
    return html.encode(errors="replace")
