"""The options that several commands share. Each group gives its command one argument."""

import functools
import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

import click

from farm.cli import startup
from farm.records.usage import MAX_RATE, MIN_RATE, parse_span

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

db = click.option(
    "--db",
    envvar="FARM_DB",
    metavar="URL",
    help="An SQLite file or a postgresql:// URL. Default: FARM_DB, or .farm/farm.db.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(".farm/reports"),
    metavar="DIR",
    help="The folder for reports. Default: .farm/reports.",
)


def group(argument: str, make: Callable[..., Any], **options: Decorator) -> Decorator:
    """Options, by their values' names, that reach the command as `argument=make(**values)`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> Any:
            made = make(**{name: values.pop(name) for name in options})
            return command(**values, **{argument: made})

        decorated: Command = gathered
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def _repeated(flag: str, name: str, metavar: str, text: str) -> Decorator:
    return click.option(flag, name, multiple=True, metavar=metavar, help=f"{text} Repeats.")


def _count(flag: str, text: str) -> Decorator:
    return click.option(flag, type=click.IntRange(min=1), metavar="N", help=text)


def _overrides(**values: Any) -> Any:
    startup.import_numpy()
    from farm.suite import Overrides

    return Overrides(**values)


def _output(**values: Any) -> Any:
    from farm.cli.output import Output

    return Output(**values)


def _labels(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} needs a name and a value, as in branch=main.")
    return dict(pair.split("=", 1) for pair in pairs)


def _deadline(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    now = datetime.now().astimezone()
    if (seconds := parse_span(text)) is not None and seconds < 1e10:
        return (now + timedelta(seconds=seconds)).astimezone(UTC)
    if match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text.strip()):
        today = datetime.combine(now.date(), time(int(match[1]), int(match[2])))
        return (today if today.astimezone() > now else today + timedelta(days=1)).astimezone(UTC)
    raise click.BadParameter(
        f"{text!r} is neither a time such as 06:30 nor a span such as 90m or 6h."
    )


# Gives `overrides: farm.suite.Overrides`.
suite = group(
    "overrides",
    _overrides,
    devices=_repeated("--device", "devices", "SERIAL", "A phone, or `host`. Default: every phone."),
    delegates=_repeated(
        "--delegate",
        "delegates",
        "NAME",
        "cpu, xnnpack, xnnpack-fp16, gpu, gpu-fp16, nnapi, npu, or a variant of the suite.",
    ),
    runtimes=_repeated(
        "--runtime", "runtimes", "[LABEL=]SOURCE", "A library, a folder, an .aar, or litert:1.4.1."
    ),
    api=click.option(
        "--api",
        type=click.Choice(["auto", "classic", "litert"], case_sensitive=False),
        help="The runtime's C API. Default: the first that it has.",
    ),
    runners=_repeated(
        "--runner",
        "runners",
        "KIND=PATH",
        "benchmark_model, executor_runner or speed_benchmark_torch.",
    ),
    launches=_count("--launches", "Timed launches of each case."),
    iterations=_count("--iterations", "Inferences in a launch. Default: sized by time."),
    threads=click.option(
        "--threads",
        type=click.IntRange(min=1),
        multiple=True,
        metavar="N",
        help="CPU threads; xnnpack becomes xnnpack-4t, and so on. Default: 1. Repeats.",
    ),
    sustain=click.option(
        "--sustain", metavar="SPAN", help="One long launch, such as 10m, to see throttling."
    ),
    rate=click.option(
        "--rate",
        type=click.FloatRange(MIN_RATE, MAX_RATE),
        metavar="N",
        help="Start N inferences a second, and sleep between them.",
    ),
    inputs=_repeated(
        "--inputs",
        "inputs",
        "PATH...",
        "Pictures, sounds, .npz, .npy, raw bytes, prompts, or a folder.",
    ),
    dataset=click.option(
        "--dataset",
        metavar="PATH",
        help="Score on it: a folder for each class, a CSV, an .npz, COCO's JSON, or masks.",
    ),
    class_names=click.option(
        "--labels", "class_names", metavar="FILE", help="The names of the model's classes."
    ),
    subset=_count("--subset", "Score so many samples, with each class in proportion."),
    scorer=click.option(
        "--scorer", metavar="FILE.py:FUNCTION", help="Score each sample with your own function."
    ),
    prompts=_repeated("--prompt", "prompts", "TEXT", "One sample for a language model."),
    settings=_repeated("--set", "settings", "KEY=VALUE", "A suite key, such as steady.wait_s=60."),
)

# Gives `output: farm.cli.output.Output`.
output = group(
    "output",
    _output,
    out=out,
    as_json=as_json,
    markdown=click.option(
        "--markdown",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Also write a summary for a PR comment.",
    ),
    junit=click.option(
        "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML."
    ),
)

commit = click.option("--commit", metavar="SHA", help="The commit to record with the run.")
labels = click.option(
    "--label", "labels", multiple=True, metavar="NAME=VALUE", callback=_labels, help="Repeats."
)
strict = click.option(
    "--strict", is_flag=True, help="Also fail on fallback, unsupported and inconclusive accuracy."
)
history = click.option(
    "--no-history",
    "history",
    flag_value=False,
    default=True,
    help="Measure and report, and leave series and incidents alone.",
)
deadline = click.option(
    "--deadline",
    metavar="WHEN",
    callback=_deadline,
    help="06:30 or 6h. Start no case after it; those measured longest ago go first.",
)


def _shapes(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for pair in pairs:
        name, _, text = pair.rpartition("=")
        sizes = text.strip("[]() ").lower().replace("x", " ").replace(",", " ").split()
        if not (name and sizes and all(size.isdecimal() and int(size) for size in sizes)):
            raise click.BadParameter(f"{pair!r} needs a name and sizes, as in image=1,224,224,3.")
        shapes[name] = tuple(map(int, sizes))
    return shapes


shapes = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="INPUT=1,2,3",
    callback=_shapes,
    help="The shape of a dynamic input. Repeats.",
)
