"""A suite file, or just models, and the command line's options become one frozen Suite."""

from farm.suite.loading import load
from farm.suite.overrides import Overrides

__all__ = ["Overrides", "load"]
