"""Ctrl-C, SIGTERM and SIGHUP always stop the program, after devices get their settings back.

A single KeyboardInterrupt is not enough. The signal may reach another thread while the main one
sleeps on a lock, the exception is dropped if it is raised in a finaliser, and a library may wait
for ever on the way out. So a thread repeats the interrupt until it is being handled, and ends the
process if that takes too long.
"""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from types import FrameType

EXIT_CODE = 130
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_REMINDER = signal.SIGURG  # Nothing else uses it, and it does nothing by default.
_REMINDER_S = 0.5
_CLEAN_UP_S = 45  # longer than a frozen phone takes to time out
_EXIT_S = 2

_ended = threading.Event()
_exit_code = EXIT_CODE


def install() -> None:
    """Handle the signals. Only the `farm` program calls this, never the Python API."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    signal.signal(_REMINDER, _remind)
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    threading.Thread(target=_watch, args=(reader,), name="interrupts", daemon=True).start()


def ended(exit_code: int) -> None:
    """Say that the command is over, so that nothing but other threads can keep the process."""
    global _exit_code
    _exit_code = exit_code
    _ended.set()


def _remind(number: int, frame: FrameType | None) -> None:
    handled = sys.exception()
    while handled and not isinstance(handled, KeyboardInterrupt | SystemExit):
        handled = handled.__context__
    if not (handled or _ended.is_set()):
        raise KeyboardInterrupt


def _watch(signals: socket.socket) -> None:
    while signals.recv(1)[0] not in _SIGNALS:
        pass
    deadline, main = time.monotonic() + _CLEAN_UP_S, threading.main_thread().ident
    assert main
    while not _ended.wait(_REMINDER_S) and time.monotonic() < deadline:
        signal.pthread_kill(main, _REMINDER)
    time.sleep(_EXIT_S)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(_exit_code)
