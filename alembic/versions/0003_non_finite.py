"""Whether a result has NaN or Inf on the desktop too."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("results", sa.Column("non_finite", sa.Boolean()))
    op.execute("UPDATE results SET non_finite = false WHERE accuracy = 'match'")
