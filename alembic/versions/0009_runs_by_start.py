"""An index of the runs by their start, so that the latest are found without reading all."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_index("ix_runs_started_at", "runs", ["started_at"])
