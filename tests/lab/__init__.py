"""Stand-in phones: a real adb server and real adbd, in a network namespace of their own."""

from tests.lab.lab import Lab, in_lab
from tests.lab.namespace import LabUnavailable

__all__ = ["Lab", "LabUnavailable", "in_lab"]
