"""Compressed records, tensors that results share, and the summaries of thinned launches.

No row changes: what is stored already is read as it is.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # SQLite keeps bytes in a column of any type.
    binary = op.get_bind().dialect.name != "sqlite"
    if binary:
        for table in ("launches", "result_details", "assessments"):
            using = "convert_to(content, 'UTF8')"
            op.alter_column(table, "content", type_=sa.LargeBinary(), postgresql_using=using)
    op.add_column("results", sa.Column("tensors_of", sa.Integer()))
    op.create_table(
        "launch_summaries",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("content", sa.LargeBinary() if binary else sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name="fk_launch_summaries_result_id"
        ),
        sa.PrimaryKeyConstraint("result_id", name="pk_launch_summaries"),
    )
