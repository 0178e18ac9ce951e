"""The reference pages say what the code does."""

import re
import shlex
import tomllib
from dataclasses import MISSING, fields
from typing import get_type_hints

import click
import pytest

from farm.cli import catalogue, main, wildcards
from farm.suite import keys
from tests.docs import commands
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The file gives these as the name of their table.
NOT_TYPED = {"variants.NAME": {"name"}, "runners.NAME": {"kind"}}
SHORT_FORMS = {"models": {"runtime"}, "": {"runtime", "include"}}


def parse(line):
    """Raises unless `farm` has this line's command and options. Nothing is run."""
    words = shlex.split(re.split(r" [&|>]", line)[0], comments=True)[1:]
    context = click.Context(main, info_name="farm")
    words = wildcards.repeat_options(words)
    while isinstance(context.command, click.Group) and words and not words[0].startswith("-"):
        command = context.command.get_command(context, words[0])
        assert command, line
        context, words = click.Context(command, context, words[0]), words[1:]
    context.command.make_parser(context).parse_args(words)


def test_the_page_of_commands_is_up_to_date():
    assert commands.PAGE.read_text() == commands.page(), "Run `python -m tests.docs.commands`."


def test_every_command_has_an_example_that_it_accepts():
    for context in commands.commands():
        shown = context.get_help().partition("\n  Example")[2]
        examples = [line.strip() for line in shown.splitlines()[1:] if line.strip()]
        assert examples, f"Give `{context.command_path}` an example in farm/cli/catalogue.py."
        for example in examples:
            assert example.startswith(context.command_path)
            parse(example)


def test_the_help_lists_every_command_under_a_job(farm):
    shown = farm("--help").stdout
    modules = [path for path in (ROOT / "farm/cli").glob("*.py") if path.stem != "__init__"]
    defined = {p.stem.rstrip("_") for p in modules if "\ndef command(" in p.read_text()}
    assert defined <= set(catalogue.COMMANDS)
    for job, names in catalogue.JOBS.items():
        section = shown.partition(f"\n{job}:\n")[2].partition("\n\n")[0]
        assert re.findall(r"^  (\S+)", section, re.M) == list(names)


def test_every_suite_key_is_in_the_reference_with_its_default():
    manual, paths = keys.manual(), {}
    for path, record in keys.tables():
        paths.setdefault(record, []).append(path)
    assert set(manual) <= {path for known in paths.values() for path in known}
    for record, known in paths.items():
        described = [path for path in known if path in manual]
        assert len(described) == 1, f"docs/reference/suite.md needs one heading `[{known[0]}]`."
        path, hints = described[0], get_type_hints(record)
        rows = manual[path]
        plain = {one.name for one in fields(record) if not keys.settings_in(hints[one.name])}
        missing = plain - set(rows) - NOT_TYPED.get(path, set())
        assert not missing, f"docs/reference/suite.md needs rows under `[{path}]`."
        assert not set(rows) - set(hints) - SHORT_FORMS.get(path, set()), (
            f"[{path}] has no such key."
        )
        for field in fields(record):
            stated = literal(rows[field.name].default) if field.name in rows else None
            if stated is not None and field.default not in (MISSING, None):
                assert stated == field.default, f"The default of {path}.{field.name}"


def literal(cell):
    try:
        return tomllib.loads(f"value = {cell.strip('`')}")["value"]
    except tomllib.TOMLDecodeError:
        return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_links_to_what_exists_and_shows_real_options(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{target}#{anchor}"
    for block in re.findall(r"^```(?:sh|console)\n(.*?)^```", text, re.M | re.S):
        for line in re.findall(r"^(?:\$ )?(farm .*)", block.replace("\\\n", ""), re.M):
            parse(line)
