"""Shell scripts as commands, for the tests of any device."""

from contextlib import contextmanager

from farm import devices
from farm.records.devices import Command, Steady
from farm.records.files import File


def script(text, *arguments, files=None, timeout_s=60, **fields):
    program = File.of("program", f"#!/bin/sh\n{text}\n".encode())
    files = {"program": program, **(files or {})}
    return Command(("./program", *arguments), files, timeout_s, **fields)


@contextmanager
def held(name, **steady):
    (device,) = devices.find([name])
    with device.hold(Steady(**steady)):
        yield device
