"""Record the changes that scans see in tokenizers, and the versions that they trust."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

VIEW = """
CREATE VIEW tokenizer_changes AS
SELECT r.name AS repo, r.owner, c.folder, c.scan, c.seen_at, c.former_revision, c.revision,
  c.impact, c.summary, c.cured, r.key AS repo_key
FROM change_history c JOIN repos r ON r.id = c.repo_id"""


def upgrade() -> None:
    texts = ("folder", "former_revision", "revision", "impact", "summary", "cured")
    op.create_table(
        "change_history",
        sa.Column("id", ROW_ID, primary_key=True),
        sa.Column("repo_id", ROW_ID, sa.ForeignKey("repos.id"), nullable=False, index=True),
        sa.Column("scan", ROW_ID, nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
    )
    op.create_table(
        "trusted_versions",
        sa.Column(
            "repo_id", ROW_ID, sa.ForeignKey("repos.id"), primary_key=True, autoincrement=False
        ),
        sa.Column("versions", sa.LargeBinary(), nullable=False),
    )
    op.add_column("findings", sa.Column("earlier_commit", sa.Text()))
    op.execute(VIEW)
