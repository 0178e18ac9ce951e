"""The templates, with their filters."""

import pickle
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from jinja2.bccache import Bucket, BytecodeCache, FileSystemBytecodeCache
from markupsafe import Markup, escape

from farm.records.files import cache_dir, data_dir
from farm.records.incidents import NOTE_PLACEHOLDER
from farm.records.metrics import METRICS
from farm.reports import candidates, charts, labels, texts, units, wording
from farm.reports.budgets import Room
from farm.reports.ranking import counts
from farm.runners import abilities


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(context))


def _prose(text: str) -> Markup:
    """Messages put the commands that they suggest in backticks."""
    marked = r'<span class="unbroken"><code>\1</code>\2</span>'
    return Markup(re.sub(r"`(farm [^`]+)`([.,]?)", marked, str(escape(text))))


def _breakable(name: str) -> Markup:
    """A long name wraps between its words."""
    return Markup(re.sub(r"([_/]|\.(?=\D)|(?<=[a-z])(?=[A-Z]))", r"\1<wbr>", str(escape(name))))


def _asset(name: str) -> Markup:
    return Markup((data_dir("reports") / name).read_text(encoding="utf-8"))


@lru_cache(maxsize=256)
def _badge(state: str, tone: str | None = None) -> Markup:
    shown = tone or labels.TONES[state], state.replace("-", " ")
    return Markup('<span class="badge {}">{}</span>').format(*shown)


_escaped_text = lru_cache(maxsize=4096)(escape)


def _escaped(value: object) -> Markup:
    """The same as `escape`, for a large report's million values, most of which repeat."""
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

    def get_source_checksum(self, source: str) -> str:
        """Jinja compiles in what our filters make of constants, so their code counts too."""
        changed = max(path.stat().st_mtime_ns for path in Path(__file__).parent.glob("*.py"))
        return super().get_source_checksum(f"{changed} {source}")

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
    environment.globals.update(
        candidate_change=candidates.change,
        asset=_asset,
        placeholder=NOTE_PLACEHOLDER,
        tones=labels.TONES,
        metrics=METRICS,
        abilities=abilities,
    )
    environment.globals.update(
        severities=labels.SEVERITY,
        searched_states=labels.SEARCHED_STATES,
        metric_labels=[(name, (one.title, one.unit)) for name, one in METRICS.items()],
    )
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
        room=Room,
        shown_texts=texts.shown,
        probabilities=texts.probabilities,
        counts=counts,
        detail=labels.detail,
        prose=_prose,
        badge=_badge,
        breakable=lru_cache(maxsize=256)(_breakable),
        gist=wording.gist,
        excused_states=labels.excused_states,
        run_name=labels.run_name,
        change_size=charts.change_size,
        metric_change=units.metric_change,
        summary=wording.summary,
        reason=wording.message,
        figure=lambda value, name: units.figure(METRICS[name], value),
    )
    return environment
