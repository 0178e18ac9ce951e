"""Whose history a model's name stands for.

The first suite or path to measure a model of some name gets that name's plain series. Any other
gets series of its own, so that an experiment can neither open nor close a team's incidents.
"""

from collections.abc import Mapping

from sqlalchemy import Connection, select, update

from farm.records.scopes import Scope
from farm.store import tables
from farm.store.database import Store

_COLUMNS = tables.scopes.c


def owners(store: Store, scopes: Mapping[str, Scope], claim: bool = False) -> dict[str, Scope]:
    """The owner of each of these models whose plain series belongs to another scope.

    With `claim`, a name that nobody has is taken.
    """
    with store.writing() if claim else store.reading() as connection:
        known: dict[str, list[Scope]] = {}
        for model, *parts in connection.execute(select(tables.scopes)):
            known.setdefault(model, []).append(Scope(*parts))
        others = {}
        for model, scope in scopes.items():
            own = [owner for owner in known.get(model, ()) if scope.continues(owner)]
            if model in known and not own:
                others[model] = known[model][0]
            elif claim and own != [scope]:
                _claim(store, connection, model, scope)
        return others


def _claim(store: Store, connection: Connection, model: str, scope: Scope) -> None:
    connection.execute(store.addition(tables.scopes), {"model": model, "suite": scope.suite})
    row = update(tables.scopes).where(_COLUMNS.model == model, _COLUMNS.suite == scope.suite)
    connection.execute(row.values(place=scope.place, inputs=scope.inputs))
