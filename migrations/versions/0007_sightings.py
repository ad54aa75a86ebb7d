"""Record who has seen a repo, which scans missed it, and what a commit was not checked for."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

SCANNED_SINCE = "r.checked_at > p.closed_at AND r.checked_at > p.created_at"
OF_THE_PULL = """FROM findings f
      WHERE f.repo_id = r.id AND replace(p.rules, '"' || f.rule || '"', '') <> p.rules"""
RULE_DID_NOT_RUN = """EXISTS (
        SELECT 1 FROM standings s
        WHERE s.repo_id = r.id AND replace(p.rules, '"' || s.rule || '"', '') <> p.rules
          AND replace(r.unchecked, '"' || s.rule || '"', '') <> r.unchecked)"""
WEIGHTS_WERE_NOT_READ = """coalesce(
        replace(p.options, '"weights"', '') <> p.options
          AND replace(r.unchecked, '"weights"', '') <> r.unchecked, FALSE)"""

# A verdict without `unchecked` is that of an earlier release, and reads as it did there.
VIEWS = {
    "pull_requests": f"""
SELECT r.name AS repo, r.owner, p.state, p.number, p.url, p.title, p.rules, p.reason,
  CASE WHEN p.state <> 'merged' THEN NULL
    WHEN {SCANNED_SINCE}
      AND EXISTS (SELECT 1 {OF_THE_PULL} AND f.resolved_scan IS NULL AND NOT f.unconfirmed)
      THEN FALSE
    WHEN EXISTS (SELECT 1 {OF_THE_PULL} AND f.resolved_scan IS NULL) THEN NULL
    WHEN p.rules = '[]' OR EXISTS (SELECT 1 {OF_THE_PULL} AND f.resolved_at > p.created_at)
      THEN TRUE
    WHEN r.checked_at IS NOT NULL AND r.unchecked IS NULL THEN TRUE
    WHEN {SCANNED_SINCE} AND NOT {RULE_DID_NOT_RUN} AND NOT {WEIGHTS_WERE_NOT_READ}
      THEN TRUE END AS confirmed,
  p.author, p.created_at, p.updated_at, p.closed_at, r.key AS repo_key
FROM pulls p JOIN repos r ON r.id = p.repo_id""",
    "fix_standings": f"""
SELECT s.repo_id, s.rule,
  CASE WHEN p.state = 'merged' AND {SCANNED_SINCE} AND EXISTS (
        SELECT 1 FROM findings seen
        WHERE seen.repo_id = s.repo_id AND seen.rule = s.rule
          AND seen.resolved_scan + 0 IS NULL AND NOT seen.unconfirmed)
      THEN 'merged-not-effective'
    WHEN p.id IS NOT NULL THEN p.state
    WHEN s.gate IS NOT NULL THEN 'held' ELSE 'would-open' END AS standing,
  CASE WHEN p.id IS NULL THEN s.gate END AS gate,
  CASE WHEN p.id IS NULL THEN s.reason END AS reason,
  p.url
FROM standings s JOIN repos r ON r.id = s.repo_id
  LEFT JOIN pulls p ON p.id = s.pull_id AND p.state IN ('open', 'declined', 'merged')
WHERE p.id IS NOT NULL OR s.decided_at IS NOT NULL""",
}

# Earlier releases did not record whether the weights were read again after a commit.
DOUBT_WEIGHTS = """
UPDATE findings SET unconfirmed = TRUE
WHERE resolved_scan IS NULL AND replace(inputs, '"weights"', '') <> inputs AND EXISTS (
  SELECT 1 FROM pulls p
  WHERE p.repo_id = findings.repo_id AND p.state = 'merged'
    AND replace(p.rules, '"' || findings.rule || '"', '') <> p.rules)"""


def upgrade() -> None:
    for name in ("seen_by", "unchecked"):
        op.add_column("repos", sa.Column(name, sa.Text()))
    for name in ("first_missed_scan", "last_missed_scan"):
        op.add_column("repos", sa.Column(name, ROW_ID))
    op.add_column(
        "findings",
        sa.Column("unconfirmed", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.add_column("run_state", sa.Column("announced_gaps", sa.Text()))
    op.execute(DOUBT_WEIGHTS)
    for name, query in VIEWS.items():
        # On PostgreSQL in place, which keeps a view's grants and the views that are built on it.
        if op.get_bind().dialect.name == "postgresql":
            op.execute(f"CREATE OR REPLACE VIEW {name} AS{query}")
        else:
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS{query}")
