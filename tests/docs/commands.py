"""Writes docs/reference/commands.md from the commands' help: `python -m tests.docs.commands`."""

import inspect
import re
import textwrap
from collections import Counter

import click

from farm.cli import catalogue, main
from tests.support import ROOT

PAGE = ROOT / "docs/reference/commands.md"

_INTRODUCTION = """\
# Commands

<!-- Written by `python -m tests.docs.commands` from the commands' help. Edit that instead. -->

Later releases add to these options, and do not rename them. Other pages have the
[exit codes](verdicts.md#exit-codes) and the [JSON](json.md). An option that is only named under a
command is one of the [shared options](#shared-options)."""


def commands():
    """Every command and subcommand, as the context that it would be called with."""

    def below(parent):
        for name in parent.command.list_commands(parent):
            context = click.Context(parent.command.get_command(parent, name), parent, name)
            yield context
            if isinstance(context.command, click.Group):
                yield from below(context)

    return list(below(click.Context(main, info_name="farm")))


def page():
    contexts = commands()
    uses = Counter(option for context in contexts for option in _options(context))
    meanings = {}
    for option, count in uses.most_common():
        if count > 1:
            meanings.setdefault(option[0], option)
    shared = [option for option in uses if option in meanings.values()]
    parts = [_INTRODUCTION]
    for job, names in catalogue.JOBS.items():
        parts.append(f"## {job}")
        for context in contexts:
            if context.command_path.split()[1] in names:
                parts += _section(context, shared)
    return "\n\n".join([*parts, "## Shared options", _table(shared)]) + "\n"


def _section(context, shared):
    command = context.command
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"### `{context.command_path}`"
    text = " ".join(inspect.cleandoc(command.help).replace("\b", "").split())
    usage = f"`{' '.join([context.command_path, *arguments])}`: " if arguments else ""
    yield _wrapped(usage + _plain(text))
    options = _options(context)
    if own := [option for option in options if option not in shared]:
        yield _table(own)
    if common := [f"`{option[0]}`" for option in options if option in shared]:
        yield _wrapped(f"Shared: {', '.join(common)}.")


def _options(context):
    """The flag, its spelling with a value, and the help of each option."""
    return [
        (option.opts[0], option.get_help_record(context)[0], option.help or "")
        for option in context.command.params
        if isinstance(option, click.Option) and not option.hidden
    ]


def _table(options):
    rows = [(f"`{spelling}`", _plain(text)) for _, spelling, text in options]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Option | Meaning |", "|---|---|", *lines])


def _plain(text):
    """Outside code, an asterisk or an angle bracket of the help is not Markdown."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda found: found[1] or f"\\{found[2]}", text)


def _wrapped(text):
    return textwrap.fill(text, 100, break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page())
