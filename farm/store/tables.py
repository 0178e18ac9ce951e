"""The tables. A change here needs a migration in `alembic/versions/`.

What is searched or followed over time has a column. The rest of a record is JSON beside it.
"""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.types import TypeEngine

from farm.records.files import readable
from farm.store.compression import compress, decompress


class Text(TypeDecorator[str]):
    """Text that either database can store, whatever a log or a device put into it."""

    impl = sqlalchemy.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or (value.isascii() and "\0" not in value):
            return value
        return readable(value).replace("\0", "\\x00")


class Compressed(TypeDecorator[str]):
    """JSON that is stored compressed. The first release's plain text is read too."""

    impl = LargeBinary
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        # SQLite keeps bytes in a column of any type, so its tables were not rewritten.
        return sqlalchemy.Text() if dialect.name == "sqlite" else LargeBinary()

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else compress(value.encode())

    def process_result_value(self, value: str | bytes | None, dialect: Dialect) -> str | None:
        return decompress(value).decode(errors="replace") if isinstance(value, bytes) else value


class Utc(TypeDecorator[datetime]):
    """Aware in Python and plain UTC in the database, since SQLite keeps no time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


LARGEST_ID = 2**31 - 1

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

devices = Table(
    "devices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("serial", Text, nullable=False),
    Column("info", Text, nullable=False),
    Column("state", Text, nullable=False, default="in"),
    Column("reason", Text, nullable=False, default=""),
    Column("until", Utc),
    Column("tags", JSON, nullable=False, default=list),
    Column("last_contact", Utc),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("seen_at", Utc, nullable=False),
    Column("devices", JSON, nullable=False),  # the id of each that it serves, with its queue's name
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("suite", Text, nullable=False),
    Column("started_at", Utc, nullable=False),
    Column("finished_at", Utc),
    Column("commit", Text),
    Column("labels", JSON, nullable=False, default=dict),
    Column("strict", Boolean, nullable=False, default=False),
    Column("notes", JSON, nullable=False, default=list),
    Column("settings", Text),  # the Suite
    Index(None, "started_at"),
    sqlite_autoincrement=True,
)

# The runs that were given to the workers.
submissions = Table(
    "submissions",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True, autoincrement=False),
    Column("deadline", Utc, nullable=False),
    Column("pr", Text),
    Column("queued", Boolean, nullable=False, default=False),  # all its jobs are
    Column("closing_at", Utc),
)

# One row for each CaseKey, and so for each series.
cases = Table(
    "cases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("device", Text, ForeignKey("devices.id"), nullable=False),
    Column("delegate", Text, nullable=False),
    Column("signature", Text, nullable=False),
    Column("inputs", Text, nullable=False),
    Column("runtime", Text, nullable=False),
    Column("runner", Text, nullable=False),
    Column("conditions", Text, nullable=False),
    Column("scope", Text, nullable=False, server_default=""),
    UniqueConstraint(
        *("model", "device", "delegate", "signature", "inputs", "runtime", "runner"),
        *("conditions", "scope"),
    ),
)

# Who measured a model of this name first, and so has the series whose `scope` is empty.
scopes = Table(
    "scopes",
    metadata,
    Column("model", Text, primary_key=True),
    Column("suite", Text, primary_key=True),
    Column("place", Text),  # null, like the next, if only the first release has measured it
    Column("inputs", Text),
)

# A Case with its files and options. Nights on which nothing changed share one.
recipes = Table(
    "recipes",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("content", Text, nullable=False),
    Column("fingerprint", Text),  # made again from the content if it is null or of another version
)

# A planned case is a `not-run` result with no `measured_at`, so missing data is never a pass.
results = Table(
    "results",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", Integer, ForeignKey("runs.id"), nullable=False),
    Column("case_id", Integer, ForeignKey("cases.id"), nullable=False),
    Column("side", Text, nullable=False, default="head"),
    Column("recipe", Text, ForeignKey("recipes.sha256")),
    Column("status", Text, nullable=False, default="not-run"),
    Column("measured_at", Utc),
    Column("launches", Integer, nullable=False, default=0),
    Column("latency_ms", Double),
    Column("metrics", Text),  # a JSON object with the value of each other metric
    Column("accuracy", Text),
    Column("error_ratio", Double),
    Column("not_run", Text),
    Column("not_run_detail", Text),
    # The next three are from the assessment.
    Column("verdicts", Text),  # a JSON object with the verdict on each tested metric
    Column("suspect", Boolean),  # true if one of those is `worse` or `inconclusive`
    Column("excuse", Text, nullable=False, default=""),  # the kind of `tolerated`, if any
    Column("model_sha256", Text, nullable=False, default=""),
    Column("runtime_sha256", Text, nullable=False, default=""),
    Column("runner_sha256", Text, nullable=False, default=""),
    Column("inputs_sha256", Text, nullable=False, default=""),
    Column("runtime_name", Text, nullable=False, default=""),
    Column("build", Text, nullable=False, default=""),
    Column("device_state", Text),
    Column("method", Text),
    Column("non_finite", Boolean),  # on the desktop too; null where no output was compared
    Column("constant", Boolean),  # likewise
    Column("tensors_of", Integer),  # an earlier result whose rows of `tensors` are this one's too
    UniqueConstraint("run_id", "case_id", "side"),
    Index(None, "case_id", "measured_at"),
    sqlite_autoincrement=True,
)

# The rest of what was measured, apart so that history scans stay narrow. A result may lack it.
result_details = Table(
    "result_details",
    metadata,
    Column("result_id", Integer, ForeignKey("results.id"), primary_key=True, autoincrement=False),
    Column("content", Compressed, nullable=False),
    Column("profile", LargeBinary),  # see profiles.py
)

assessments, explanations, launch_summaries = (
    Table(
        name,
        metadata,
        Column("result_id", ForeignKey("results.id"), primary_key=True, autoincrement=False),
        Column("content", kind, nullable=False),
    )
    for name, kind in (
        ("assessments", Compressed()),
        ("explanations", Text()),
        ("launch_summaries", Compressed()),
    )
)

launches = Table(
    "launches",
    metadata,
    Column("result_id", Integer, ForeignKey("results.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("started_at", Utc, nullable=False),
    Column("duration_s", Double, nullable=False),
    Column("valid", Boolean, nullable=False),
    Column("discarded", Text, nullable=False),
    Column("latency_ms", Double),
    Column("temperature_c", Double),
    Column("samples_ns", LargeBinary, nullable=False),  # this and the next: see samples.py
    Column("warmup_ns", LargeBinary, nullable=False),
    Column("content", Compressed, nullable=False),  # the rest of the Launch
)

# What a model decided on a batch of a data set's samples. The key is a hash of all that decides.
decisions = Table(
    "decisions",
    metadata,
    Column("key", Text, primary_key=True),
    Column("start", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
    Column("used_at", Utc, nullable=False),
)

files = Table(
    "files",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("used_at", Utc, nullable=False),
)

chunks = Table(
    "chunks",
    metadata,
    Column("sha256", Text, ForeignKey("files.sha256", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

tensors = Table(
    "tensors",
    metadata,
    Column("result_id", Integer, ForeignKey("results.id"), primary_key=True),
    Column("origin", Text, primary_key=True),  # input, device, reference or collected
    Column("sample", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("spec", Text, nullable=False),
    Column("sha256", Text, ForeignKey("files.sha256"), nullable=False, index=True),
)
