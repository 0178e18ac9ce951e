"""`farm accept`."""

import click

from farm.cli import options


@click.command("accept")
@click.argument("incident", type=int)
@click.option("--note", default="", metavar="TEXT", help="Why it is acceptable.")
@click.option("--undo", is_flag=True, help="Take the acceptance back.")
@options.db
@options.as_json
def command(incident: int, note: str, undo: bool, db: str | None, as_json: bool) -> None:
    """Make an incident's new level the baseline, so that it fails no more runs.

    INCIDENT is its number, which `farm changes` lists.
    """
    import json

    from farm.store import Store
    from farm.workflows.history import triage

    with Store.open(db, create=False) as store:
        now = triage.undo(store, incident) if undo else triage.accept(store, incident, note)
    if as_json:
        print(json.dumps({name: getattr(now, name) for name in ("id", "state", "title", "note")}))
    elif undo:
        click.echo(f"Incident {now.id} is open again: {now.title}")
    else:
        click.echo(f"Incident {now.id} is accepted: {now.title}")
        click.echo(f"To take that back: farm accept {now.id} --undo")
