"""Gives an imported name the spelling that its series already has."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from farm.records.cases import CaseKey


class Spellings:
    """The names in use. Unicode has two spellings of "é", and a CSV file loses outer spaces."""

    def __init__(self, keys: Iterable[CaseKey] = (), serials: Iterable[str] = ()) -> None:
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._alike: dict[str, dict[str, str]] = defaultdict(dict)
        # A stored key has its device's id, where an imported one has the serial.
        names = {pair for key in keys for pair in vars(key).items() if pair[0] != "device"}
        for field, name in sorted(names | {("device", serial) for serial in serials}):
            self._exact[field].add(name)
            self._alike[field].setdefault(_composed(name).strip(), name)
            self._alike[field][_composed(name)] = name

    def usual(self, key: CaseKey) -> CaseKey:
        """The key with each name as it is in use. A new name is in use from now on."""
        return CaseKey(**{field: self._name(field, name) for field, name in vars(key).items()})

    def _name(self, field: str, name: str) -> str:
        if name in self._exact[field]:
            return name
        return self._alike[field].setdefault(_composed(name), name)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
