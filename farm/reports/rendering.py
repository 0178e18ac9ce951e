"""The templates, and the way that thousands of rows and pages fit into one small file."""

import base64
import gzip
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup, escape
from pydantic_core import to_json

from farm.records.files import data_dir, write_atomically
from farm.reports import labels, units

T = TypeVar("T")


@dataclass(frozen=True)
class Pack:
    """HTML that the browser unpacks when it is needed."""

    items: Sequence[Any]
    gzip_base64: str


@dataclass(frozen=True)
class Packed:
    """The first batch is plain HTML, so an ordinary report reads well without scripts."""

    plain: Markup
    packs: list[Pack]


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(context))


def pack(items: Sequence[T], batch_size: int, html: Callable[[Sequence[T]], Markup]) -> Packed:
    batches = [items[at : at + batch_size] for at in range(0, len(items), batch_size)]
    plain = html(batches.pop(0)) if batches else Markup()
    # One batch is compressed, which needs no lock, while the next is rendered.
    with ThreadPoolExecutor(1) as pool:
        squeezed = pool.map(_squeeze, map(html, batches))
        return Packed(plain, list(map(Pack, batches, squeezed)))


def write(path: Path, html: str) -> Path:
    write_atomically(path, [_bytes(html)])
    return path


def _squeeze(html: str) -> str:
    return base64.b64encode(gzip.compress(_bytes(html), compresslevel=5, mtime=0)).decode()


def _bytes(html: str) -> bytes:
    # A file name that is not valid UTF-8 reaches Python with lone surrogates in it.
    return html.encode(errors="replace")


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def _prose(text: str) -> Markup:
    """Messages put the commands that they suggest in backticks."""
    return Markup(re.sub(r"`(farm [^`]+)`", r"<code>\1</code>", str(escape(text))))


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


@cache
def _environment() -> Environment:
    environment = _Environment(
        loader=FileSystemLoader(data_dir("reports") / "templates"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies.update({"json.dumps_function": _json, "json.dumps_kwargs": {}})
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
    )
    return environment
