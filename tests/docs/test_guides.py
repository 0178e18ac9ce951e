"""Runs the commands of the tutorial and the guides, in one shell for each page, with a lab phone.

Each line of an `sh` block must exit with 0, or as its comment `# exits with N` says. Each line of a
`text` block that follows must be in the block's output, apart from numbers, spaces and `…`. A block
under the comment `<!-- not run: why -->` is left out.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests import libraries
from tests.docs import commands, workspace
from tests.support import ROOT, require

PAGES = [ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]
BLOCK = re.compile(
    r"^(<!-- not run: .+ -->\n)?```sh\n((?s:.*?))^```\n(?:\n```text\n((?s:.*?))^```)?", re.M
)
# Short launches are cheap, and a wide threshold lets a busy machine reach the same verdicts.
QUICK = "--set measure.launch_s=0.01 --set measure.warmup_s=0.01 --set gate.threshold_percent=100"
# The default runtime is a download, so TFLite models get the lab's unless the line says otherwise.
FARM = """
farm() {{
  local more=()
  case " {measuring} " in *" $1 "*)
    more=({quick})
    case "$*" in
      *runtime*|*.toml*|*.onnx*|*.litertlm*|*--result*) ;;
      *) more+=(--runtime "$RUNTIME") ;;
    esac
  esac
  command farm "$@" "${{more[@]}}"
}}
"""


def blocks(page):
    """Each block's commands, and the output that the page shows for them."""
    for not_run, lines, shown in BLOCK.findall(page.read_text()):
        if not not_run:
            yield [line for line in lines.replace("\\\n", "").splitlines() if line.strip()], shown


def script(page, logs):
    measuring = [
        context.info_name
        for context in commands.commands()
        if any("--set" in option.opts for option in context.command.params)
    ]
    yield FARM.format(measuring=" ".join(measuring), quick=QUICK)
    yield workspace.BEFORE.get(page.stem, "")
    for number, (lines, _) in enumerate(blocks(page)):
        log = shlex.quote(str(logs / str(number)))
        for line in lines:
            codes = "|".join(re.findall(r"\d+", line.partition("# exits with")[2])) or "0"
            yield f"{{ {line}\n}} >> {log} 2>&1"
            failure = f'echo {shlex.quote(line)} "exited with $code"; cat {log}; exit 1'
            yield f"code=$?; case $code in {codes}) ;; *) {failure} ;; esac"


def shows(output, line):
    pieces = [re.escape(" ".join(piece.split())) for piece in line.split("…")]
    pattern = re.sub(r"\d+(\\?[.,]\d+)*", lambda _: r"[\d.,]+", ".*".join(pieces))
    return any(re.search(pattern, " ".join(printed.split())) for printed in output.splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_do_what_the_page_says(page, lab, tmp_path):
    require("bash")
    if program := workspace.PROGRAMS.get(page.stem):
        require(program)
    lab.add(props={"ro.serialno": workspace.SERIAL})
    home, runtime = tmp_path / "home", libraries.litert_host()
    home.mkdir()
    if page.stem != "tutorial":
        workspace.furnish(home, runtime)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "HOME": str(home), "PATH": path, "RUNTIME": str(runtime)}
    command = [*lab.prefix, "bash", "-c", "\n".join(script(page, tmp_path))]
    done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for number, (_, shown) in enumerate(blocks(page)):
        output = (tmp_path / str(number)).read_text()
        assert "Traceback" not in output, output
        for line in shown.replace(workspace.SERIAL, "…").splitlines():
            assert shows(output, line), f"{line}\nis not in\n{output}"


def test_every_page_has_commands_that_are_run():
    for page in PAGES:
        assert list(blocks(page)), page.name
