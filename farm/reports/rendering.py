"""The templates, and the way that thousands of rows and pages fit into one small file."""

import base64
import gzip
import pickle
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import orjson
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from jinja2.bccache import Bucket, BytecodeCache, FileSystemBytecodeCache
from markupsafe import Markup, escape

from farm.records.files import cache_dir, data_dir, write_atomically
from farm.reports import labels, units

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


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(context))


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


def _prose(text: str) -> Markup:
    """Messages put the commands that they suggest in backticks."""
    return Markup(re.sub(r"`(farm [^`]+)`", r"<code>\1</code>", str(escape(text))))


def _breakable(name: str) -> Markup:
    """A long name wraps between its words."""
    return Markup(str(escape(name)).replace("_", "_<wbr>"))


def _asset(name: str) -> Markup:
    return Markup((data_dir("reports") / name).read_text(encoding="utf-8"))


@lru_cache(maxsize=256)
def _badge(state: str, tone: str | None = None) -> Markup:
    shown = tone or labels.TONES[state], state.replace("-", " ")
    return Markup('<span class="badge {}">{}</span>').format(*shown)


_escaped_text = lru_cache(maxsize=4096)(escape)


def _escaped(value: object) -> Markup:
    """What `escape` gives. A large report has a million values, and most of them repeat."""
    if type(value) is str:
        return _escaped_text(value)
    return value if type(value) is Markup else escape(value)


class _Template(Template):
    @classmethod
    def from_code(cls, *arguments: Any, **options: Any) -> Template:
        template = super().from_code(*arguments, **options)
        template.root_render_func.__globals__["escape"] = _escaped
        return template


class _Environment(Environment):
    """Jinja with its two commonest steps made cheaper, which saves a third of its time."""

    template_class = _Template
    getattr = staticmethod(getattr)  # type: ignore[assignment]  # `a.b` is never `a["b"]`


class _Compiled(BytecodeCache):
    """Compiling the templates takes half a second. A cache that cannot be used costs only that."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            FileSystemBytecodeCache(str(cache_dir("templates"))).load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            FileSystemBytecodeCache(str(cache_dir("templates"))).dump_bytecode(bucket)


@cache
def _environment() -> Environment:
    environment = _Environment(
        loader=FileSystemLoader(data_dir("reports") / "templates"),
        bytecode_cache=_Compiled(),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(asset=_asset, tones=labels.TONES)
    environment.filters.update(
        number=units.number,
        duration=units.duration,
        size=units.size,
        share=units.share,
        change=units.change,
        counted=units.count,
        moment=units.moment,
        day=units.day,
        interval=units.interval,
        versus=units.versus,
        states=labels.states,
        prose=_prose,
        badge=_badge,
        breakable=lru_cache(maxsize=256)(_breakable),
        gist=labels.gist,
    )
    return environment
