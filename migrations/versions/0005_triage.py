"""Accepted findings, repos that are left out, totals by rule, and views that show them."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

CURRENT = """f.resolved_scan IS NULL AND f.accepted_reason IS NULL
  AND f.repo_id NOT IN (SELECT id FROM repos WHERE left_out IS NOT NULL)"""
# SQLite would work out the whole of this view before an outer join with it.
STANDING = "FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule"
FINDINGS = """
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, f.count, f.help, f.evidence, r.downloads, r.status, r.revision, r.private,
  r.base_model,
  (SELECT base.name FROM repos base
   WHERE base.key = r.base_key AND base.id <> r.id AND EXISTS (
     SELECT 1 FROM findings same
     WHERE same.repo_id = base.id AND same.rule = f.rule
       AND same.file = f.file AND same.pointer = f.pointer)) AS inherited_from,
  f.tokenizer, f.first_scan, f.first_seen_at, r.key AS repo_key, f.recommended,
  (SELECT s.standing {standing}) AS standing,
  (SELECT s.gate {standing}) AS gate,
  (SELECT s.reason {standing}) AS standing_reason,
  (SELECT s.url {standing}) AS pull_url{more}
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NULL AND r.left_out IS NULL AND f.accepted_reason IS {accepted}"""

REPLACED_VIEWS = {
    "current_findings": FINDINGS.format(standing=STANDING, more="", accepted="NULL"),
    "resolved_findings": """
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, r.downloads, f.first_scan, f.first_seen_at, f.resolved_scan, f.resolved_at,
  r.key AS repo_key, f.recommended
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NOT NULL AND r.left_out IS NULL""",
    "rule_summary": f"""
SELECT rule, severity, count(*) AS findings, count(DISTINCT repo_id) AS repos,
  count(*) FILTER (WHERE fix = 'safe') AS safe_fixes,
  count(*) FILTER (WHERE fix = 'unsafe') AS unsafe_fixes,
  count(*) FILTER (WHERE recommended) AS recommended_fixes
FROM findings f
WHERE {CURRENT}
GROUP BY rule, severity""",
    "coverage": """
SELECT name AS repo, owner, status, reason, skipped, downloads, revision, checked_at,
  key AS repo_key, left_out
FROM repos""",
    "id_drift": """
SELECT r.name AS repo, r.owner, base.name AS base_model, c.drift, r.downloads, r.key AS repo_key
FROM repos r
JOIN repos base ON base.key = r.base_key
JOIN tokenizer_comparisons c
  ON c.tokenizer_id = r.tokenizer_id AND c.base_tokenizer_id = base.tokenizer_id
WHERE c.drift IS NOT NULL AND r.left_out IS NULL""",
}
ACCEPTED = FINDINGS.format(
    standing=STANDING,
    more=', f.accepted_reason AS reason, f.accepted_until AS "until"',
    accepted="NOT NULL",
)

TOTALS = f"""
INSERT INTO rule_totals
  (rule, severity, findings, repos, downloads, safe_fixes, unsafe_fixes, recommended_fixes)
SELECT rule, severity, sum(findings), count(*),
  sum(CASE WHEN downloads > 1000000000000 THEN 1000000000000
    WHEN downloads > 0 THEN downloads ELSE 0 END),
  sum(safe), sum(unsafe), sum(recommended)
FROM (
  SELECT rule, severity, repo_id, count(*) AS findings,
    count(*) FILTER (WHERE fix = 'safe') AS safe, count(*) FILTER (WHERE fix = 'unsafe') AS unsafe,
    count(*) FILTER (WHERE recommended) AS recommended
  FROM findings f WHERE {CURRENT} GROUP BY rule, severity, repo_id
) own JOIN repos r ON r.id = own.repo_id
GROUP BY rule, severity"""


def upgrade() -> None:
    _upgrade_repos()
    _upgrade_findings()
    counts = ("findings", "repos", "downloads", "safe_fixes", "unsafe_fixes", "recommended_fixes")
    op.create_table(
        "rule_totals",
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in counts),
        sa.PrimaryKeyConstraint("rule", "severity", name="pk_rule_totals"),
    )
    op.execute(TOTALS)
    op.add_column("scans", sa.Column("loaders", sa.Text()))
    op.add_column("run_state", sa.Column("announced_reply", ROW_ID))
    for name, query in REPLACED_VIEWS.items():
        _replace_view(name, query)
    op.execute(f"CREATE VIEW accepted_findings AS{ACCEPTED}")


def _upgrade_repos() -> None:
    op.add_column("repos", sa.Column("left_out", sa.Text()))
    op.add_column("repos", sa.Column("first_scan", ROW_ID, nullable=False, server_default="0"))
    op.create_index("ix_repos_status", "repos", ["status", "left_out"])
    left_out = sa.text("left_out IS NOT NULL")
    op.create_index(
        "ix_repos_left_out", "repos", ["left_out"], sqlite_where=left_out, postgresql_where=left_out
    )
    op.execute(
        "UPDATE repos SET left_out = 'gone' "
        "WHERE status = 'not-found' AND (checked_at IS NOT NULL OR hub_id IS NOT NULL)"
    )
    # Once scan 1 is pruned, the history no longer tells when a repo first came.
    op.execute(
        "UPDATE repos SET first_scan = "
        "coalesce((SELECT min(scan) FROM repo_history WHERE repo_id = repos.id), 0) "
        "WHERE EXISTS (SELECT 1 FROM scans WHERE id = 1)"
    )


def _upgrade_findings() -> None:
    op.add_column("findings", sa.Column("accepted_reason", sa.Text()))
    op.add_column("findings", sa.Column("accepted_until", sa.Date()))
    op.drop_index("ix_findings_current", "findings")
    op.execute(
        "UPDATE findings SET recommended = (coalesce(fix, '') = 'safe' AND severity <> 'note') "
        "WHERE recommended IS NULL"
    )
    unresolved = sa.text("resolved_scan IS NULL")
    op.create_index(
        "ix_findings_current",
        "findings",
        ["rule", "severity", "repo_id", "fix", "recommended", "accepted_reason", "resolved_scan"],
        sqlite_where=unresolved,
        postgresql_where=unresolved,
    )
    accepted = sa.text("accepted_reason IS NOT NULL")
    op.create_index(
        "ix_findings_accepted",
        "findings",
        ["repo_id"],
        sqlite_where=accepted,
        postgresql_where=accepted,
    )
    op.create_table(
        "finding_history",
        sa.Column("id", ROW_ID, nullable=False),
        sa.Column("finding_id", ROW_ID, nullable=False),
        sa.Column("scan", ROW_ID, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("until", sa.Date()),
        sa.Column("announced", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.ForeignKeyConstraint(
            ["finding_id"],
            ["findings.id"],
            name="fk_finding_history_finding_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_finding_history"),
    )
    op.create_index("ix_finding_history_finding_id", "finding_history", ["finding_id"])


def _replace_view(name: str, query: str) -> None:
    """On PostgreSQL in place, which keeps its grants and the views that users built on it."""
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"CREATE OR REPLACE VIEW {name} AS{query}")
    else:
        op.execute(f"DROP VIEW {name}")
        op.execute(f"CREATE VIEW {name} AS{query}")
