"""Scans and findings."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

VIEWS = {
    "current_findings": """
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, f.count, f.help, f.evidence, r.downloads, r.status, r.revision, r.private,
  r.base_model,
  (SELECT base.name FROM repos base
   WHERE base.key = r.base_key AND base.id <> r.id AND EXISTS (
     SELECT 1 FROM findings same
     WHERE same.repo_id = base.id AND same.rule = f.rule
       AND same.file = f.file AND same.pointer = f.pointer)) AS inherited_from,
  f.tokenizer, f.first_scan, f.first_seen_at, r.key AS repo_key
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NULL""",
    "resolved_findings": """
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, r.downloads, f.first_scan, f.first_seen_at, f.resolved_scan, f.resolved_at,
  r.key AS repo_key
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NOT NULL""",
    "rule_summary": """
SELECT rule, severity, count(*) AS findings, count(DISTINCT repo_id) AS repos,
  count(*) FILTER (WHERE fix = 'safe') AS safe_fixes,
  count(*) FILTER (WHERE fix = 'unsafe') AS unsafe_fixes
FROM findings
WHERE resolved_scan IS NULL
GROUP BY rule, severity""",
    "coverage": """
SELECT name AS repo, owner, status, reason, skipped, downloads, revision, checked_at,
  key AS repo_key
FROM repos""",
    "id_drift": """
SELECT r.name AS repo, r.owner, base.name AS base_model, c.drift, r.downloads, r.key AS repo_key
FROM repos r
JOIN repos base ON base.key = r.base_key
JOIN tokenizer_comparisons c
  ON c.tokenizer_id = r.tokenizer_id AND c.base_tokenizer_id = base.tokenizer_id
WHERE c.drift IS NOT NULL""",
}


def upgrade() -> None:
    op.create_table(
        "repos",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("downloads", sa.BigInteger()),
        sa.Column("private", sa.Boolean()),
        sa.Column("gated", sa.Boolean()),
        sa.Column("disabled", sa.Boolean()),
        sa.Column("last_modified", sa.DateTime(timezone=True)),
        sa.Column("base_model", sa.Text()),
        sa.Column("base_relation", sa.Text()),
        sa.Column("tags", sa.Text()),
        sa.Column("former_name", sa.Text()),
        sa.Column("hub_id", sa.Text()),
        sa.Column("revision", sa.Text()),
        sa.Column("checked_at", sa.DateTime(timezone=True)),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("skipped", sa.Text()),
        sa.Column("tokenizer_id", sa.Text()),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("owner_key", sa.Text(), nullable=False),
        sa.Column("base_key", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key"),
    )
    op.create_index("ix_repos_hub_id", "repos", ["hub_id"])
    op.create_index("ix_repos_name", "repos", ["name"])
    op.create_index("ix_repos_owner_key", "repos", ["owner_key"])

    op.create_table(
        "scans",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("targets", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.Column("checkpoint", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tokenizer_comparisons",
        sa.Column("tokenizer_id", sa.Text(), nullable=False),
        sa.Column("base_tokenizer_id", sa.Text(), nullable=False),
        sa.Column("drift", sa.Text()),
        sa.PrimaryKeyConstraint("tokenizer_id", "base_tokenizer_id"),
    )
    op.create_table(
        "tokenizers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("content_id", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("base_size", sa.BigInteger(), nullable=False),
        sa.Column("blocks", sa.Text(), nullable=False),
        sa.Column("added", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "findings",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("repo_id", ROW_ID, nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("fix", sa.Text()),
        sa.Column("first_scan", ROW_ID, nullable=False),
        sa.Column("resolved_scan", ROW_ID),
        sa.Column("first_seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("resolved_at", sa.DateTime(timezone=True)),
        sa.Column("tokenizer", sa.Text()),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("pointer", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("runtimes", sa.Text(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("help", sa.Text(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["repo_id"], ["repos.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "ix_findings_current",
        "findings",
        ["rule", "severity", "repo_id", "fix", "resolved_scan"],
        sqlite_where=sa.text("resolved_scan IS NULL"),
        postgresql_where=sa.text("resolved_scan IS NULL"),
    )
    op.create_index("ix_findings_first_scan", "findings", ["first_scan"])
    op.create_index("ix_findings_repo", "findings", ["repo_id", "rule"])
    op.create_index(
        "ix_findings_resolved",
        "findings",
        ["resolved_scan"],
        sqlite_where=sa.text("resolved_scan IS NOT NULL"),
        postgresql_where=sa.text("resolved_scan IS NOT NULL"),
    )

    op.create_table(
        "manifests",
        sa.Column("repo_id", ROW_ID, autoincrement=False, nullable=False),
        sa.Column("manifest", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["repo_id"], ["repos.id"]),
        sa.PrimaryKeyConstraint("repo_id"),
    )
    op.create_table(
        "repo_history",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("repo_id", ROW_ID, nullable=False),
        sa.Column("scan", ROW_ID, nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.ForeignKeyConstraint(["repo_id"], ["repos.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_repo_history_repo_id", "repo_history", ["repo_id"])

    op.create_table(
        "scan_repos",
        sa.Column("scan_id", ROW_ID, nullable=False),
        sa.Column("repo_id", ROW_ID, nullable=False),
        sa.Column("unchanged", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["repo_id"], ["repos.id"]),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"]),
        sa.PrimaryKeyConstraint("scan_id", "repo_id"),
        sqlite_with_rowid=False,
    )
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS{query}")
