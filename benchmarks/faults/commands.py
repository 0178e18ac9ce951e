"""Starts `farm` as a fork of a process that has done its imports, which cost more than a fault."""

import multiprocessing
import os
import signal
import subprocess
import sys
from multiprocessing.process import BaseProcess
from pathlib import Path

PATIENCE_S = 5  # for a silent phone; some freezes are shorter and some longer


def start(folder: Path, *arguments: str) -> BaseProcess:
    """Run `farm` with these arguments in `folder`. Its messages go to the file `log` there."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.faults.preloaded"])
    process = context.Process(target=_farm, args=(folder, arguments))
    process.start()
    return process


def _farm(folder: Path, arguments: tuple[str, ...]) -> None:
    from farm.cli import main

    # A shell's background job ignores Ctrl-C, and farm would respect that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    os.environ["FARM_ADB_TIMEOUT_S"] = str(PATIENCE_S)
    # The log is written through a pipe, so that a full disk does not lose what farm says of it.
    with Path("log").open("a") as log:
        copier = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
    os.dup2(copier.stdin.fileno(), sys.stderr.fileno())
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.argv[1:] = arguments
    main()
