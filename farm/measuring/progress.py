"""How a workflow tells what it is doing."""

from farm.records.devices import DeviceInfo
from farm.records.results import Result


class Progress:
    """Says nothing. The terminal's is a subclass, which any thread may call."""

    def planned(self, device: DeviceInfo, cases: int) -> None:
        """So many results are to come from this device."""

    def doing(self, device: DeviceInfo, text: str) -> None:
        """What the device is busy with now."""

    def scoring(self, device: DeviceInfo, subject: str, done: int, total: int) -> None:
        """How many samples are scored. The last call has `done` equal to `total`."""

    def done(self, device: DeviceInfo, result: Result) -> None:
        """A result is stored."""

    def note(self, text: str) -> None:
        """Something that a person should see later too."""
