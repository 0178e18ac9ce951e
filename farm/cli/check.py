"""`farm check`."""

import functools
import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli import options

if TYPE_CHECKING:
    from farm.cli.output import Output
    from farm.suite import Overrides
    from farm.workflows.check.sides import Sides


def _amount(metavar: str, units: dict[str, float]) -> dict[str, Any]:
    """The details of an option that takes a number above 0, with or without a unit."""

    def read(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
        if text is None:
            return None
        found = re.fullmatch(r"(\d*\.?\d+) *(\D*)", text.strip().lower())
        scale = {"": 1, **units}.get(found[2]) if found else None
        if not (found and scale and float(found[1])):
            example = f"5 or 2.5{next(iter(units))}"
            raise click.BadParameter(f"{text!r} is not a number above 0, such as {example}.")
        return float(found[1]) * scale

    return {"metavar": metavar, "callback": read}


_PERCENT = _amount("PERCENT", {"%": 1})
_SECONDS = _amount("DURATION", {"s": 1, "m": 60, "min": 60, "h": 3600})
_MILLISECONDS = _amount("MS", {"ms": 1, "s": 1000})
_MEGABYTES = _amount("MB", {"mb": 1, "gb": 1000})

# By the key of the suite's [gate] that each replaces.
_GATE: dict[str, tuple[str, dict[str, Any], str]] = {
    "threshold_percent": (
        "--threshold",
        _PERCENT,
        "The smallest slowdown that must be caught. Default: 5.",
    ),
    "budget_s": (
        "--budget",
        _SECONDS,
        "For the timed launches of each device: seconds, or as 10m. Default: 30m.",
    ),
    "max_launches": (
        "--max-launches",
        {"type": click.IntRange(min=1), "metavar": "N"},
        "Of each side of a case; --launches is the least. Default: 100.",
    ),
    "max_latency_ms": ("--max-latency-ms", _MILLISECONDS, "A budget for each model that may ship."),
    "max_load_ms": ("--max-load-ms", _MILLISECONDS, "A budget for each model that may ship."),
    "max_memory_mb": ("--max-memory-mb", _MEGABYTES, "A budget for each model that may ship."),
    "max_output_change_percent": (
        "--max-output-change",
        _PERCENT,
        "How far a changed model's outputs may move.",
    ),
    "advisory": (
        "--advisory",
        {"multiple": True, "metavar": "SERIAL"},
        "A device that is shown, but cannot fail the check. Repeats.",
    ),
    "allow_slower": (
        "--allow-slower",
        {"multiple": True, "metavar": "MODEL"},
        "A model that may be slower; '*' for all. Repeats.",
    ),
}


def gate(*keys: str) -> options.Decorator:
    """Options for these keys of [gate], or all. Put it under `options.suite`: they join that."""
    chosen = keys or tuple(_GATE)

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def overridden(overrides: "Overrides", **values: Any) -> Any:
            given = {key: value for key in chosen if (value := values.pop(key))}
            # These values' JSON is TOML too.
            lines = [f"gate.{k}={json.dumps(v, ensure_ascii=False)}" for k, v in given.items()]
            if threshold := given.get("threshold_percent"):
                lines.append(f"thresholds.latency_ms={threshold}")
            overrides = replace(overrides, settings=(*overrides.settings, *lines))
            return command(overrides=overrides, **values)

        decorated: Callable[..., Any] = overridden
        for key in reversed(chosen):
            flag, details, text = _GATE[key]
            decorated = click.option(flag, key, help=text, **details)(decorated)
        return decorated

    return decorate


def _sides(**values: Any) -> Any:
    from farm.workflows.check.sides import Sides

    return Sides(**values)


# Gives `sides: farm.workflows.check.sides.Sides`.
sides = options.group(
    "sides",
    _sides,
    **{
        f"{side}_runtime": click.option(
            f"--{side}-runtime", metavar="SOURCE", help=f"As --runtime, for the {side} alone."
        )
        for side in ("base", "head")
    },
    **{
        f"{side}_runners": click.option(
            f"--{side}-runner",
            f"{side}_runners",
            multiple=True,
            metavar="KIND=PATH",
            help=f"As --runner, for the {side} alone.",
        )
        for side in ("base", "head")
    },
    split=click.option("--split", is_flag=True, help="Share the cases out among identical phones."),
)


@click.command("check")
@click.argument("base", type=click.Path(exists=True, path_type=Path))
@click.argument("head", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--noise", is_flag=True, help="Compare one side with itself: what can be detected?")
@options.suite
@gate()
@sides
@options.commit
@options.labels
@options.strict
@options.db
@options.output
def command(
    base: Path,
    head: Path | None,
    noise: bool,
    overrides: "Overrides",
    sides: "Sides",
    commit: str | None,
    labels: dict[str, str],
    strict: bool,
    db: str | None,
    output: "Output",
) -> None:
    """Gate a change: compare HEAD with BASE, in turn on the same devices.

    Each side is a suite, a folder or a model. The check fails if a metric regresses or is over
    budget, or on a new mismatch, crash or loss of delegation. To check a runtime, name the models
    once and give --base-runtime and --head-runtime.
    """
    from farm.cli.live import live
    from farm.cli.output import conclude
    from farm.store import Store
    from farm.workflows.check import local
    from farm.workflows.check import sides as check_sides
    from farm.workflows.run.nightly import Request

    if head is None and not (noise or sides.differ):
        raise click.UsageError("HEAD is missing. Name it, or add --noise or --head-runtime.")
    before, after = check_sides.load(base, head or base, overrides, sides)
    with live() as progress:
        request = Request(commit, labels, strict)
        run_id = local.run_check(
            None if noise else before, after, db, request, progress, sides.split
        )
    with Store.open(db) as store:
        conclude(store, run_id, output)
