"""Keep the verdicts on other people's pull requests, and tokmend's comments on them."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

VIEW = """
CREATE VIEW reviews AS
SELECT repo, number, url, title, author, state, verdict, severity, rules, reason, head,
       reviewed_at, commented_at
FROM reviewed_pulls
WHERE verdict IS NOT NULL
"""


def upgrade() -> None:
    required = ("repo", "owner_key", "url", "title", "author", "state")
    texts = (
        *("opt_out", "comment_id", "verdict", "reason", "severity", "rules"),
        *("head", "fingerprint", "result", "digest", "announced"),
    )
    moments = ("closed_at", "commented_at", "sending_since", "reviewed_at")
    op.create_table(
        "reviewed_pulls",
        sa.Column("repo_ref", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in required),
        *(sa.Column(name, sa.Text()) for name in texts),
        *(sa.Column(name, sa.DateTime(timezone=True)) for name in moments),
        sa.PrimaryKeyConstraint("repo_ref", "number", name="pk_reviewed_pulls"),
    )
    op.create_index("ix_reviewed_pulls_owner_key", "reviewed_pulls", ["owner_key"])
    op.execute(VIEW)
