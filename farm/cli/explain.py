"""`farm explain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli import options

if TYPE_CHECKING:
    from farm.suite import Overrides
    from farm.workflows.explain import Explained


@click.command("explain")
@click.argument("paths", nargs=-1, metavar="MODEL | SUITE", type=Path)
@options.suite
@click.option("--signature", metavar="NAME", help="Only this signature or step.")
@click.option("--result", type=int, metavar="ID", help="Explain a stored result instead.")
@options.db
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for bundles. Default: .farm/explain.",
)
@options.as_json
def command(
    paths: tuple[Path, ...],
    overrides: "Overrides",
    signature: str | None,
    result: int | None,
    db: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Find the operator at which a delegate gives wrong outputs, crashes or hangs.

    Cuts the model until a few operators are left that still fail, and writes them as a bundle
    for a bug report. Exits with 1 if it finds a fault, and 0 if there is nothing to explain.
    """
    from farm.cli.live import live
    from farm.cli.output import Output, print_json
    from farm.store import Store
    from farm.suite import Overrides, load
    from farm.workflows import explain

    if bool(paths) == (result is not None):
        raise click.UsageError("Give a model or a suite, or else --result.")
    folder = Output(out or explain.DEFAULT_OUT).out
    with live() as progress:
        if result is None:
            found = explain.explain_suite(load(paths, overrides), signature, folder, progress)
        elif signature or overrides != Overrides(devices=overrides.devices):
            raise click.UsageError("--result takes a case as it was; only --device can change.")
        else:
            with Store.open(db, create=False) as store:
                found = explain.explain_result(store, result, overrides.devices, folder, progress)
    found.sort(key=lambda one: (not one.explanation.bundle, not one.explanation.finding))
    if as_json:
        print_json({**_document(found[0]), "cases": [_document(one) for one in found]})
    else:
        click.echo("\n\n".join(map(_text, found)))
    if any(one.explanation.finding for one in found):
        sys.exit(1)
    ran = any(one.explanation.ran for one in found)
    sys.exit(0 if ran and not any(one.case.problem for one in found) else 3)


def _document(one: "Explained") -> dict[str, Any]:
    found, key = one.explanation, one.case.key
    operator = {"index": found.operator_index, "type": found.operator_type}
    return {
        "model": key.model,
        "signature": key.signature or None,
        "device": one.device.serial,
        "delegate": key.delegate,
        "runtime": key.runtime,
        "finding": found.finding or None,
        "message": found.message,
        "detail": found.detail,
        "operator": None if found.operator_index is None else operator,
        "window": found.window,
        "fp32_cures": found.fp32_cures,
        "launches": found.launches,
        "bundle": found.bundle or None,
        "command": found.command or None,
    }


def _text(one: "Explained") -> str:
    found, key = one.explanation, one.case.key
    lines = [found.message, found.detail]
    if found.bundle:
        lines += [
            f"Found in {found.launches} launches. Bundle: {found.bundle}",
            f"To reproduce it: {found.command}",
        ]
    title = f"{key.title} with {key.delegate} on {one.device.serial}"
    return "\n  ".join([title, *filter(None, lines)])
