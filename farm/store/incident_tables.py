"""The tables of incidents. A change here needs a migration in `alembic/versions/`."""

from sqlalchemy import Boolean, Column, ForeignKey, Integer, Table

from farm.store.tables import Text, Utc, metadata

incidents = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("state", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("advice", Text, nullable=False),
    Column("opened_run", Integer, ForeignKey("runs.id"), nullable=False),
    Column("opened_at", Utc, nullable=False),
    Column("note", Text, nullable=False, default=""),
    Column("closed_run", Integer, ForeignKey("runs.id")),
    Column("announced", Boolean, nullable=False, default=False),
    sqlite_autoincrement=True,
)

changes = Table(
    "changes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("incident_id", Integer, ForeignKey("incidents.id"), nullable=False, index=True),
    Column("case_id", Integer, ForeignKey("cases.id"), nullable=False),
    Column("recovered", Boolean, nullable=False),
    Column("content", Text, nullable=False),  # the Tracked
)

# The runs in which an incident was opened, seen again or closed.
sightings = Table(
    "sightings",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("incident_id", Integer, ForeignKey("incidents.id"), primary_key=True),
)

# The troubles that a recipient of messages has been told of, and not yet of their end.
announcements = Table(
    "announcements",
    metadata,
    Column("recipient", Text, primary_key=True),  # the start of the hash of its URL
    Column("subject", Text, primary_key=True),
)

# How far the review of a nightly result has come, so that neither step is taken twice.
reviews = Table(
    "reviews",
    metadata,
    Column("result_id", Integer, ForeignKey("results.id"), primary_key=True, autoincrement=False),
    Column("confirmations", Text),
    Column("concluded", Boolean, nullable=False),
)
