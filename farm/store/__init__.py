"""Tables and queries. Each module is a set of functions that take the store first."""

from farm.store.database import Store

__all__ = ["Store"]
