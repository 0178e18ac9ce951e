"""The templates, and the way that thousands of rows and pages fit into one small file."""

import base64
import gzip
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined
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
    return Packed(
        html(batches[0]) if batches else Markup(),
        [Pack(batch, _squeeze(html(batch))) for batch in batches[1:]],
    )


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


@cache
def _environment() -> Environment:
    environment = Environment(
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
    )
    return environment
