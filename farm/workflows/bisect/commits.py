"""The commits of a range, built in clones so that the user's checkout is never touched."""

import contextlib
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from farm.records.errors import UsageError

_LOG_LINES = 5


class BuildFailed(Exception):
    """This build cannot be judged, so it is skipped."""


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str


class Repository:
    """The one that holds the current folder."""

    def __init__(self) -> None:
        self._root = Path(_git("rev-parse", "--show-toplevel"))
        self._prefix = _git("rev-parse", "--show-prefix")

    def holds(self, path: Path) -> bool:
        """Whether a path from the current folder stays inside a clone."""
        return not path.is_absolute() and Path(os.path.normpath(self._prefix / path)).parts[:1] != (
            "..",
        )

    def commits(self, span: str) -> list[Commit]:
        """The commits of GOOD..BAD, oldest first and with GOOD. A merged branch counts as one."""
        good, dots, bad = span.partition("..")
        if not (good and dots) or bad.startswith("."):
            raise UsageError(f"--git {span} is not a range. Write GOOD..BAD, as in v1.4..HEAD.")
        first, last = self._resolve(good), self._resolve(bad or "HEAD")
        if first == last or _git("merge-base", first, last) != first:
            raise UsageError(f"--git {span}: {good} must be an earlier commit. Put the good first.")
        log = ("log", "--no-show-signature", "--format=%H %s")
        later = _git(*log, "--reverse", "--first-parent", "--ancestry-path", f"{first}..{last}")
        lines = [_git(*log, "-1", first), *later.split("\n")]
        return [Commit(*line.split(" ", 1)) for line in lines if line]

    def build(self, commit: Commit, command: str | None, folder: Path, timeout_s: float) -> Path:
        """Clone into `folder` and build there. Returns the clone's twin of the current folder.

        Each commit gets a clone of its own, so no earlier build's file can pass for this one's.
        """
        _git("clone", "--quiet", "--shared", "--no-checkout", "--", str(self._root), str(folder))
        _git("-C", str(folder), "checkout", "--quiet", "--detach", commit.sha)
        workplace = folder / self._prefix
        if not workplace.is_dir():
            raise BuildFailed(f"It has no folder {self._prefix}.")
        if command is None:
            return workplace
        log = folder.with_suffix(".log")
        try:
            code = _shell(command, workplace, log, timeout_s)
        except subprocess.TimeoutExpired:
            raise BuildFailed(f"Its build took more than {timeout_s:g} s.") from None
        if code:
            ending = log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
            raise BuildFailed(" ".join([f"Its build ended with exit code {code}.", *ending]))
        return workplace

    def _resolve(self, name: str) -> str:
        try:
            return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except UsageError:
            raise UsageError(f"{self._root} has no commit {name!r}. Check it, or fetch.") from None


def _shell(command: str, folder: Path, log: Path, timeout_s: float) -> int:
    with log.open("wb") as stream:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        return process.wait(timeout_s)
    finally:
        # Whatever the build left running would disturb the timings.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _git(*arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments],
            env=_environment(),
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise UsageError("--git needs git, which is not on PATH. Install it.") from None
    if done.returncode:
        reason = done.stderr.strip() or "the commits have no history in common"
        raise UsageError(f"git: {reason}. Run farm bisect --git inside the range's repository.")
    return done.stdout.removesuffix("\n")


def _environment() -> dict[str, str]:
    """Our environment without the variables that, in a Git hook, point at the user's checkout."""
    pointers = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
    return {name: value for name, value in os.environ.items() if name not in pointers}
