"""A run's start is mostly imports, so a library that it does not need shows here as a cost."""

import subprocess
import sys

from tests import builders

# Whatever else a feature needs, it imports inside the function that uses it. Before adding a name
# here, see what it costs with `python -m benchmarks.startup`.
NEEDED_BY_EVERY_RUN = {
    *("click", "rich", "jinja2", "markupsafe", "orjson", "sqlalchemy", "greenlet", "numpy"),
    *("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
    *("ai_edge_litert", "flatbuffers", "filetype", "cython_runtime"),
    *("cachetools", "diskcache", "filelock", "platformdirs"),
}
PROGRAM = """
import sys
before = set(sys.modules)
from farm.cli import main
try:
    main()
finally:
    print(*set(sys.modules) - before)
"""


def libraries_of(folder, *arguments):
    command = [sys.executable, "-c", PROGRAM, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    imported = {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}
    return {name for name in imported - sys.stdlib_module_names - {"farm"} if name[0] != "_"}


def test_the_help_imports_only_click(tmp_path):
    assert libraries_of(tmp_path, "--help") == {"click"}


def test_the_smallest_warm_run_imports_only_what_it_needs(tmp_path):
    builders.save(tmp_path / "net.tflite", builders.chain("ADD"))
    run = ("run", "net.tflite", "--device=host", "--delegate=cpu", "--launches=1", "--iterations=1")
    libraries_of(tmp_path, *run)
    assert not libraries_of(tmp_path, *run) - NEEDED_BY_EVERY_RUN
