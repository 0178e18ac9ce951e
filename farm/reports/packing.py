"""How thousands of rows and pages fit into one small file."""

import gzip
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
import orjson
from markupsafe import Markup

from farm.records.files import write_atomically

T = TypeVar("T")
Pack = Future[Markup]  # gzip, as the text that `_base85` makes
_GZIP_FORMAT = 31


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
        """Pack a value as JSON, also one with arrays and named tuples. NaN becomes null."""
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        return self._pack(orjson.dumps(value, default=tuple, option=options))

    def noise(self, parts: Sequence[bytes]) -> Pack:
        """For measurements, which do not repeat. Each part gets the code that suits its spread."""
        return self._pool.submit(_squeeze_noise, parts)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _pack(self, content: bytes) -> Pack:
        return self._pool.submit(_squeeze, content)


def batched(items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Split into batches. The first of very many is small, since it is not packed."""
    first = size // 5 if len(items) > 4 * size else size
    edges = [0, *range(first, len(items), size), len(items)]
    return [items[start:end] for start, end in pairwise(edges) if end > start]


def write(path: Path, html: str) -> Path:
    write_atomically(path, [_bytes(html)])
    return path


def _squeeze(content: bytes) -> Markup:
    return _base85(gzip.compress(content, compresslevel=6, mtime=0))


def _squeeze_noise(parts: Sequence[bytes]) -> Markup:
    packer = zlib.compressobj(wbits=_GZIP_FORMAT, strategy=zlib.Z_RLE)
    blocks = [packer.compress(part) + packer.flush(zlib.Z_BLOCK) for part in parts]
    return _base85(b"".join([*blocks, packer.flush()]))


def _base85(content: bytes) -> Markup:
    """Five characters for four bytes, from `'` to `{`, none of which an attribute escapes."""
    padding = -len(content) % 4
    words = np.frombuffer(content + bytes(padding), ">u4").astype(np.uint32)
    digits = np.empty((len(words), 5), np.uint8)
    for place in reversed(range(5)):
        words, digits[:, place] = np.divmod(words, 85)
    return Markup((digits + ord("'")).tobytes()[: digits.size - padding].decode())


def _bytes(html: str) -> bytes:
    # A file name that is not valid UTF-8 reaches Python with lone surrogates in it.
    return html.encode(errors="replace")
