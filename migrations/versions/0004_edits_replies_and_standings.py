"""Pull requests for edits, owners' replies, where each fix stands, and what it was checked with."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

FIX_STANDINGS = """
CREATE VIEW fix_standings AS
SELECT s.repo_id, s.rule,
  CASE WHEN p.state = 'merged' AND r.checked_at > p.closed_at AND r.checked_at > p.created_at
      THEN 'merged-not-effective'
    WHEN p.id IS NOT NULL THEN p.state
    WHEN s.gate IS NOT NULL THEN 'held' ELSE 'would-open' END AS standing,
  CASE WHEN p.id IS NULL THEN s.gate END AS gate,
  CASE WHEN p.id IS NULL THEN s.reason END AS reason,
  p.url
FROM standings s JOIN repos r ON r.id = s.repo_id
  LEFT JOIN pulls p ON p.id = s.pull_id AND p.state IN ('open', 'declined', 'merged')
WHERE p.id IS NOT NULL OR s.decided_at IS NOT NULL"""

REPLIES = """
CREATE VIEW replies AS
SELECT r.name AS repo, p.number, p.url, c.author, c.text, c.at
FROM pull_replies c JOIN pulls p ON p.id = c.pull_id JOIN repos r ON r.id = p.repo_id"""

LINK_PULLS = """
INSERT INTO standings (repo_id, rule, pull_id)
SELECT p.repo_id, f.rule, max(p.id)
FROM pulls p JOIN findings f ON f.repo_id = p.repo_id
WHERE p.state IN ('open', 'declined', 'merged')
  AND replace(p.rules, '"' || f.rule || '"', '') <> p.rules
GROUP BY p.repo_id, f.rule"""


def upgrade() -> None:
    op.add_column("findings", sa.Column("recommended", sa.Boolean()))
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
    op.add_column("pulls", sa.Column("marked", sa.Boolean(), server_default=sa.true()))
    op.add_column(
        "pulls", sa.Column("unexplained", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("pulls", sa.Column("amending_since", sa.DateTime(timezone=True)))
    op.create_table(
        "standings",
        sa.Column("repo_id", ROW_ID, autoincrement=False, nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("pull_id", ROW_ID),
        sa.Column("gate", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("decided_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(["repo_id"], ["repos.id"], name="fk_standings_repo_id"),
        sa.ForeignKeyConstraint(["pull_id"], ["pulls.id"], name="fk_standings_pull_id"),
        sa.PrimaryKeyConstraint("repo_id", "rule", name="pk_standings"),
    )
    op.create_table(
        "pull_replies",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("pull_id", ROW_ID, nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["pull_id"], ["pulls.id"], name="fk_pull_replies_pull_id"),
        sa.PrimaryKeyConstraint("id", name="pk_pull_replies"),
        sa.UniqueConstraint("pull_id", "position", name="uq_pull_replies_pull_id_position"),
    )
    for statement in (LINK_PULLS, FIX_STANDINGS, REPLIES):
        op.execute(statement)
