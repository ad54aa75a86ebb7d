"""Store a recommended fix under its own level, and no longer as an unsafe one with a flag."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("UPDATE findings SET fix = 'recommended' WHERE fix = 'unsafe' AND recommended")
    op.execute(
        """
        UPDATE rule_totals SET unsafe_fixes = (
          SELECT count(*) FROM findings f
          WHERE f.rule = rule_totals.rule AND f.severity = rule_totals.severity
            AND f.fix = 'unsafe' AND f.resolved_scan IS NULL AND f.accepted_reason IS NULL
            AND f.repo_id NOT IN (SELECT id FROM repos WHERE left_out IS NOT NULL))
        """
    )
