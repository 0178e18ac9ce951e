"""What running a command means on any device."""

import re
import shlex

from farm.records.devices import Command
from farm.records.errors import FarmError, UsageError
from farm.records.files import File

LOG = ".log"  # in the working folder
LOG_LIMIT_BYTES = 8 << 20  # of a longer log, the end is kept


def exec_line(command: Command, folder: str, library_path: str = "LD_LIBRARY_PATH") -> str:
    """Shell text that replaces a shell in `folder` with the command's process."""
    env = {name: value.replace("{dir}", folder) for name, value in command.env.items()}
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise UsageError(
                f"{name!r} cannot name an environment variable. Use letters, digits and `_`."
            )
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in env.items())
    libraries = f'{shlex.quote(folder)}"${{{library_path}:+:${library_path}}}"'
    return f"{exports}export {library_path}={libraries}; exec {shlex.join(command.argv)}"


def changed(file: File) -> FarmError:
    """The error for a local file that no longer has its hash. A cached one is dropped."""
    if file.origin:
        return FarmError(f"{file.origin} was changed or removed during the run. Run again.")
    file.path.unlink(missing_ok=True)
    return FarmError(f"The cached copy of {file.name} was damaged, and is dropped. Run again.")
