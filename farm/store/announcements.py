"""The troubles that each recipient has been told of, and not yet of their end."""

from collections.abc import Collection

from sqlalchemy import delete, select

from farm.store.database import Store
from farm.store.incident_tables import announcements

_COLUMNS = announcements.c


def told(store: Store, recipient: str) -> set[str]:
    query = select(_COLUMNS.subject).where(_COLUMNS.recipient == recipient)
    with store.reading() as connection:
        return set(connection.scalars(query))


def change(
    store: Store, recipient: str, added: Collection[str], removed: Collection[str]
) -> tuple[set[str], set[str]]:
    """Add and remove subjects, and return those for which this call did so.

    Of two hosts that try at once only one succeeds, and so only one sends the message.
    """
    own = _COLUMNS.recipient == recipient
    insert = store.addition(announcements).returning(_COLUMNS.subject)
    with store.writing() as connection:
        rows = [{"recipient": recipient, "subject": subject} for subject in sorted(added)]
        new = set(connection.scalars(insert, rows)) if rows else set()
        gone = set()
        for subject in sorted(removed):
            query = delete(announcements).where(own, _COLUMNS.subject == subject)
            if connection.execute(query).rowcount:
                gone.add(subject)
    return new, gone
