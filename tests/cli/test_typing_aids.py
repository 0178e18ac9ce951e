import os
import subprocess
import sys
from pathlib import Path

import pytest

from farm.records.errors import nearest
from tests.support import require

# Completion changes the commands' types, so it is tried only in processes of its own.
SCRIPT = """
eval "$(farm completion bash)"
compopt() { echo "<$2>"; }
for line in "$@"; do
  read -ra COMP_WORDS <<< "$line"
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
  echo $(_farm_completion farm; echo "${COMPREPLY[@]}")
done
"""
OFFERS = {
    "farm ch": "check changes",
    "farm run --dry": "--dry-run",
    "farm run --delegate xn": "xnnpack xnnpack-fp16",
    "farm devices un": "untag",
    "farm run mod": "<default>",  # bash's own completion of files
    "farm nonsense zz": "",
}


def test_bash_completes_commands_options_delegates_and_files():
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [require("bash"), "-c", SCRIPT, "bash", *OFFERS]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (list(OFFERS.values()), "")


KEYS = ("max_latency_ms", "max_load_ms", "max_memory_mb", "name", "path", "delegates", "gpu-fp16")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("max_memroy_mb", "max_memory_mb"),
        ("max_latency", "max_latency_ms"),
        ("maxLoadMs", "max_load_ms"),
        ("memory_mb", "max_memory_mb"),
        ("Delegate", "delegates"),
        ("nmae", "name"),
        ("gpu16", "gpu-fp16"),
        ("max_size_mb", None),
        ("max_first_ms", None),
        ("max", None),
        ("date", None),
        ("", None),
    ],
)
def test_a_spelling_is_suggested_only_when_it_is_close(typed, meant):
    expected = f"Did you mean {meant!r}?" if meant else f"Choose from: {', '.join(KEYS)}."
    assert nearest(typed, KEYS) == expected
