"""Pull requests, and the log of writes to the Hub."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)

PULL_REQUESTS = """
CREATE VIEW pull_requests AS
SELECT r.name AS repo, r.owner, p.state, p.number, p.url, p.title, p.rules, p.reason,
  CASE WHEN p.state <> 'merged' THEN NULL
    WHEN NOT EXISTS (
      SELECT 1 FROM findings f
      WHERE f.repo_id = r.id AND f.resolved_scan IS NULL
        AND replace(p.rules, '"' || f.rule || '"', '') <> p.rules) THEN TRUE
    WHEN r.checked_at > p.closed_at AND r.checked_at > p.created_at THEN FALSE END AS confirmed,
  p.author, p.created_at, p.updated_at, p.closed_at, r.key AS repo_key
FROM pulls p JOIN repos r ON r.id = p.repo_id"""

APPEND_ONLY = {
    "sqlite": [
        f"CREATE TRIGGER hub_writes_no_{event} BEFORE {event} ON hub_writes "
        "BEGIN SELECT RAISE(ABORT, 'hub_writes is append-only'); END"
        for event in ("update", "delete")
    ],
    "postgresql": [
        "CREATE FUNCTION hub_writes_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION 'hub_writes is append-only'; END $$",
        "CREATE TRIGGER hub_writes_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON hub_writes "
        "FOR EACH STATEMENT EXECUTE FUNCTION hub_writes_refuse()",
    ],
}


def upgrade() -> None:
    op.create_table(
        "pulls",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("repo_id", ROW_ID, nullable=False),
        sa.Column("repo_key", sa.Text(), nullable=False),
        sa.Column("owner_key", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("nonce", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("rules", sa.Text(), nullable=False),
        sa.Column("unsafe_rules", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("edits", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger()),
        sa.Column("url", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("withdrawal", sa.Text()),
        sa.Column("recalled_rules", sa.Text(), nullable=False),
        sa.Column("opt_out", sa.Text()),
        sa.Column("recovered", sa.Boolean(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("closed_at", TIME),
        sa.ForeignKeyConstraint(["repo_id"], ["repos.id"], name="fk_pulls_repo_id"),
        sa.PrimaryKeyConstraint("id", name="pk_pulls"),
    )
    op.create_index("ix_pulls_repo_id", "pulls", ["repo_id"])
    op.create_index("ix_pulls_repo_key", "pulls", ["repo_key"])
    op.create_table(
        "pull_repos",
        sa.Column("repo_id", ROW_ID, autoincrement=False, nullable=False),
        sa.Column("listed_at", TIME),
        sa.Column("gate", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("decided_at", TIME),
        sa.ForeignKeyConstraint(["repo_id"], ["repos.id"], name="fk_pull_repos_repo_id"),
        sa.PrimaryKeyConstraint("repo_id", name="pk_pull_repos"),
    )
    op.create_table(
        "hub_writes",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger()),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_hub_writes"),
    )
    for statement in (PULL_REQUESTS, *APPEND_ONLY[op.get_bind().dialect.name]):
        op.execute(statement)
