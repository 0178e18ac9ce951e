"""`farm schema`."""

import json

import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema with which an editor completes and checks a suite.

    Save it beside the suite, and make `#:schema ./farm.schema.json` the suite's first line.
    """
    from farm.suite import schema

    click.echo(json.dumps(schema.of_suite(), indent=2))
