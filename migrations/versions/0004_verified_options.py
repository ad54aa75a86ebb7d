"""What a finding or a pull request was checked with, and pull requests for an operator's edits."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("findings", sa.Column("inputs", sa.Text()))
    op.execute("UPDATE findings SET inputs = runtimes WHERE rule LIKE 'runtime-%'")
    # Without the weights, this rule's message names config.json as its source.
    op.execute(
        """UPDATE findings SET inputs = '["weights"]' WHERE rule = 'token-beyond-embeddings'
        AND message NOT LIKE '%config.json gives the model%'"""
    )
    op.add_column("pulls", sa.Column("options", sa.Text()))
    for name in ("request", "digest"):
        op.add_column("pulls", sa.Column(name, sa.Text(), nullable=False, server_default=""))
