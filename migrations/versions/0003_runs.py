"""What one scheduled run leaves for the next."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "run_state",
        sa.Column("id", ROW_ID, autoincrement=False, nullable=False),
        sa.Column("cut_short", sa.BigInteger(), nullable=False),
        sa.Column("announced_id", ROW_ID, nullable=False),
        sa.Column("announced_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_run_state"),
    )
    op.execute("INSERT INTO run_state (id, cut_short, announced_id) VALUES (1, 0, 0)")
    op.create_table(
        "announced_pulls",
        sa.Column("pull_id", ROW_ID, autoincrement=False, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["pull_id"], ["pulls.id"], name="fk_announced_pulls_pull_id"),
        sa.PrimaryKeyConstraint("pull_id", name="pk_announced_pulls"),
    )
