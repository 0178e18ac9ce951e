"""Our own runner as the phone's tool for hashing, locking, pinning and ending processes.

The tools that come with a phone differ from one release to the next. Ours are in runners/device/.
"""

import secrets
from functools import cache

from farm.devices.adb.shell import Shell
from farm.records.devices import DeviceInfo, Platform, shipped_runner
from farm.records.errors import DeviceError, DeviceFull, FarmError
from farm.records.files import File


def install(shell: Shell, info: DeviceInfo) -> None:
    """Make the function `tool` work in `shell`. This needs no lock on the phone.

    Raises DeviceFull, or FarmError if the phone cannot run the program.
    """
    program = _program(info.platform) if info.platform else None
    if program is None:
        raise FarmError(f"{info.serial}: there is no runner for its processor.")
    # Controllers of different versions may share a phone, so each has a file of its own.
    path = f"{shell.home}/tools/{program.sha256[:16]}"
    check = f"TOOL={path}; tool examine $TOOL 2>&1"
    if program.sha256 in shell.ask(check)[0]:
        return
    part = f"{path}.{secrets.token_hex(4)}"
    try:
        shell.transport.push([program.path.read_bytes()], part)
    except DeviceFull:
        shell.ask(f'rm -f {part}; [ -n "$(holder)" ] || rm -rf $FARM/files $FARM/kept', work_s=30)
        shell.transport.push([program.path.read_bytes()], part)
    (said,) = shell.ask(f"chmod 755 {part}; mv -f {part} {path}; {check}")
    if program.sha256 in said:
        return
    if said.endswith(f"|{path}"):
        raise DeviceError(f"{info.serial}: the runner arrived damaged. Check the cable.")
    raise FarmError(
        f"{info.serial}: the runner for {info.platform} does not start ({said or 'no message'}). "
        f"Check that programs may run in {shell.home}."
    )


def use(shell: Shell, info: DeviceInfo) -> None:
    """Make `tool` work in a second shell on a phone where `install` has succeeded."""
    assert info.platform
    shell.send(then=f"TOOL=$FARM/tools/{_program(info.platform).sha256[:16]} ID={info.id}")


@cache
def _program(platform: Platform) -> File:
    return File.at(shipped_runner(platform))
