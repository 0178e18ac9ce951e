"""Cases: what is measured."""

import hashlib
from dataclasses import dataclass, replace

from farm.records.delegates import Delegate
from farm.records.files import File, files_in
from farm.records.models import InputSet, Model
from farm.records.runtimes import Runner, Runtime
from farm.records.texts import TurnSize
from farm.records.usage import Usage

# The converter's name for the signature that a model has before it gains others.
MAIN_SIGNATURE = "serving_default"


@dataclass(frozen=True)
class CaseKey:
    """A case's names, and so a series. Files change under them."""

    model: str
    device: str  # DeviceInfo.id
    delegate: str
    signature: str = ""  # or a step's name; empty where the model has only one way to be called
    inputs: str = "default"
    runtime: str = "default"
    runner: str = "farm"
    conditions: str = ""  # Steady.conditions, then Usage.conditions
    scope: str = ""  # the suite or paths that it is from, if others had a model of this name first

    @property
    def turn(self) -> TurnSize | None:
        """The numbers of tokens that are timed, if this is a language model's case."""
        return TurnSize.named(self.signature)

    @property
    def family(self) -> "CaseKey":
        """What the cases of all of a model's signatures and input sets have in common."""
        return replace(self, signature="", inputs="")

    @property
    def usage(self) -> Usage:
        return Usage.of(self.conditions)

    @property
    def title(self) -> str:
        """The model, with whatever tells this case from its others on one delegate and device."""
        details = (self.signature, self.inputs, self.runtime, self.runner, self.usage.label)
        shown = [word for word in details if word not in ("", "default", "farm")]
        return f"{self.model} ({', '.join(shown)})" if shown else self.model


@dataclass(frozen=True)
class Case:
    """A key with today's files: enough to measure it again, later or on another host."""

    key: CaseKey
    model: Model  # whose `path` is already the file for the device's chip
    inputs: InputSet
    delegate: Delegate
    runner: Runner
    runtime: Runtime | None  # None for runners that have theirs built in
    source: File | None = None  # the plain model, for the reference, where `model` is a chip's own
    problem: str = ""  # why it cannot be run, such as an unreadable model
    call: str | None = None  # its signature or step, where it stands in under another's key

    @property
    def runtime_sha256(self) -> str:
        """The hash of the runtime's library or, where the case needs several, of their hashes."""
        hashes = sorted({file.sha256 for file in files_in(self.runtime)})
        return (
            hashlib.sha256(" ".join(hashes).encode()).hexdigest() if hashes[1:] else "".join(hashes)
        )
