"""Standard output and error: a reader may go away, and names cannot control the terminal."""

import io
import sys
from typing import Any, TextIO

# Every control code but the tab and the line feed, as the symbol that Unicode has for it.
VISIBLE = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"} | dict.fromkeys(
    range(0x7F, 0xA0), ord("\N{REPLACEMENT CHARACTER}")
)


class _Pipe(io.FileIO):
    """Drops what is written once the reader has gone, so that the verdict stays the exit code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


class _PlainText(io.TextIOWrapper):
    """Shows control codes instead of passing them on. `styled` is the same stream without that."""

    styled: TextIO

    def write(self, text: str) -> int:
        return super().write(text.translate(VISIBLE) if isinstance(text, str) else text)


def install() -> None:
    """Guard both streams. Only the `farm` program calls this, never the Python API."""
    sys.stdout, sys.stderr = (stream and _guarded(stream) for stream in (sys.stdout, sys.stderr))


def styled(stream: TextIO) -> TextIO:
    """The stream for text whose only control codes are our own styles."""
    return stream.styled if isinstance(stream, _PlainText) else stream


def _guarded(stream: TextIO) -> TextIO:
    buffer = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    options: Any = {"errors": "backslashreplace", "line_buffering": True, "write_through": True}
    guarded = _PlainText(buffer, stream.encoding, **options)
    guarded.styled = io.TextIOWrapper(buffer, stream.encoding, **options)
    return guarded
