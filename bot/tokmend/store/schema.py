"""The tables of scans and findings. Every change here needs a revision in migrations/.

Scan numbers in other tables are not foreign keys, because they outlive pruned scans.
"""

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    ForeignKey,
    Index,
    LargeBinary,
    MetaData,
    Table,
    false,
    func,
    select,
    text,
)

from tokmend.store.columns import AnyText, Count, JsonText, RowId, Timestamp

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

scans = Table(
    "scans",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("targets", AnyText, nullable=False),
    Column("version", AnyText, nullable=False),
    Column("started_at", Timestamp, nullable=False),
    # Null until the scan has covered all its targets; until then it can be resumed.
    Column("finished_at", Timestamp),
    Column("checkpoint", AnyText),
    # The specs of the real loaders that it ran; null if an earlier release made it.
    Column("loaders", JsonText),
    sqlite_autoincrement=True,
)

# The distinct vocabularies; `id` is a digest of the other columns.
tokenizers = Table(
    "tokenizers",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("content_id", AnyText, nullable=False),
    Column("size", Count, nullable=False),
    Column("base_size", Count, nullable=False),
    Column("blocks", JsonText, nullable=False),
    Column("added", JsonText, nullable=False),
)

# A fine-tune's tokenizer against its base's; `drift` is null when every id has held.
tokenizer_comparisons = Table(
    "tokenizer_comparisons",
    metadata,
    Column("tokenizer_id", AnyText, primary_key=True),
    Column("base_tokenizer_id", AnyText, primary_key=True),
    Column("drift", AnyText),
)

_LEFT_OUT = text("left_out IS NOT NULL")

repos = Table(
    "repos",
    metadata,
    Column("id", RowId, primary_key=True),
    # As the Hub spells it. `owner/name@revision` is a row of its own.
    Column("name", AnyText, nullable=False, index=True),
    Column("owner", AnyText, nullable=False),
    # Of the latest attempt.
    Column("status", AnyText, nullable=False),
    Column("reason", AnyText),
    Column("downloads", Count),
    Column("private", Boolean),
    Column("gated", Boolean),
    Column("disabled", Boolean),
    Column("last_modified", Timestamp),
    Column("base_model", AnyText),
    Column("base_relation", AnyText),
    Column("tags", JsonText),
    Column("former_name", AnyText),
    Column("hub_id", AnyText, index=True),
    # These five are of the latest verdict, and outlast failed attempts.
    Column("revision", AnyText),
    Column("checked_at", Timestamp),
    Column("fingerprint", AnyText),
    Column("skipped", JsonText),
    Column("tokenizer_id", AnyText),
    # Names in lower case, for look-ups.
    Column("key", AnyText, nullable=False, unique=True),
    Column("owner_key", AnyText, nullable=False, index=True),
    Column("base_key", AnyText),
    # A LeftOut, or null for a repo that counts.
    Column("left_out", AnyText),
    Column("first_scan", RowId, nullable=False, server_default="0"),
    # The accounts that have seen it, as sightings.py spells them.
    Column("seen_by", JsonText),
    # The first and the latest scan that found it missing, since it was last seen.
    Column("first_missed_scan", RowId),
    Column("last_missed_scan", RowId),
    # Of the latest verdict: the rules that did not run everywhere, and `weights` if none were read.
    Column("unchecked", JsonText),
    Index("ix_repos_status", "status", "left_out"),
    Index("ix_repos_left_out", "left_out", sqlite_where=_LEFT_OUT, postgresql_where=_LEFT_OUT),
)

IS_COUNTED = repos.c.left_out.is_(None)
MOST_USED = func.coalesce(repos.c.downloads, 0).desc()

# Apart from `repos`, which stays narrow and so is quick to join.
manifests = Table(
    "manifests",
    metadata,
    Column("repo_id", RowId, ForeignKey("repos.id"), primary_key=True, autoincrement=False),
    Column("manifest", LargeBinary, nullable=False),
)

# The repos that a scan has reached, kept until the next scan of the same targets.
scan_repos = Table(
    "scan_repos",
    metadata,
    Column("scan_id", RowId, ForeignKey("scans.id"), primary_key=True),
    Column("repo_id", RowId, ForeignKey("repos.id"), primary_key=True),
    Column("unchanged", Boolean, nullable=False),
    sqlite_with_rowid=False,
)

# A row each time that a repo's name, commit or status changes.
repo_history = Table(
    "repo_history",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("repo_id", RowId, ForeignKey("repos.id"), nullable=False, index=True),
    Column("scan", RowId, nullable=False),
    Column("seen_at", Timestamp, nullable=False),
    Column("name", AnyText, nullable=False),
    Column("revision", AnyText),
    Column("status", AnyText, nullable=False),
    Column("reason", AnyText),
)

_UNRESOLVED = text("resolved_scan IS NULL")
_RESOLVED = text("resolved_scan IS NOT NULL")
_ACCEPTED = text("accepted_reason IS NOT NULL")

# A finding that comes back after it was resolved gets a new row.
findings = Table(
    "findings",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("repo_id", RowId, ForeignKey("repos.id"), nullable=False),
    Column("rule", AnyText, nullable=False),
    Column("severity", AnyText, nullable=False),
    Column("fix", AnyText),
    Column("first_scan", RowId, nullable=False, index=True),
    Column("resolved_scan", RowId),
    Column("first_seen_at", Timestamp, nullable=False),
    Column("resolved_at", Timestamp),
    # The content id of the vocabulary in the finding's folder.
    Column("tokenizer", AnyText),
    Column("file", AnyText, nullable=False),
    Column("pointer", AnyText, nullable=False),
    Column("message", AnyText, nullable=False),
    Column("runtimes", JsonText, nullable=False),
    Column("count", Count, nullable=False),
    Column("help", AnyText, nullable=False),
    Column("evidence", JsonText, nullable=False),
    Column("recommended", Boolean),
    # The weights and loaders that showed it, without which no scan can resolve it.
    Column("inputs", JsonText),
    # Both are null unless the settings accept it.
    Column("accepted_reason", AnyText),
    Column("accepted_until", Date),
    # True while its rule has not run on the repo's latest commit.
    Column("unconfirmed", Boolean, nullable=False, server_default=false()),
    Column("earlier_commit", AnyText),
    Index("ix_findings_repo", "repo_id", "rule"),
    Index("ix_findings_accepted", "repo_id", sqlite_where=_ACCEPTED, postgresql_where=_ACCEPTED),
    # Summaries read this index alone.
    Index(
        "ix_findings_current",
        *("rule", "severity", "repo_id", "fix", "recommended", "accepted_reason", "resolved_scan"),
        sqlite_where=_UNRESOLVED,
        postgresql_where=_UNRESOLVED,
    ),
    Index(
        "ix_findings_resolved", "resolved_scan", sqlite_where=_RESOLVED, postgresql_where=_RESOLVED
    ),
)

IS_ACCEPTED = findings.c.accepted_reason.is_not(None)
IN_COUNTED_REPO = findings.c.repo_id.not_in(select(repos.c.id).where(~IS_COUNTED).correlate(None))
# What every count of findings means, and what the view `current_findings` holds.
IS_CURRENT = findings.c.resolved_scan.is_(None) & ~IS_ACCEPTED & IN_COUNTED_REPO
STILL_ACCEPTED = (findings.c.resolved_scan + 0).is_(None) & IS_ACCEPTED & IN_COUNTED_REPO

# A row each time that a finding is accepted or, with a null reason, returns.
finding_history = Table(
    "finding_history",
    metadata,
    Column("id", RowId, primary_key=True),
    Column(
        "finding_id",
        RowId,
        ForeignKey("findings.id", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    Column("scan", RowId, nullable=False),
    Column("at", Timestamp, nullable=False),
    Column("reason", AnyText),
    Column("until", Date),
    # Whether the webhook has been told.
    Column("announced", Boolean, nullable=False, server_default=false()),
)

FIX_COUNTS = ("safe_fixes", "unsafe_fixes", "recommended_fixes")

# The current findings by rule; totals.py keeps it in step.
rule_totals = Table(
    "rule_totals",
    metadata,
    Column("rule", AnyText, primary_key=True),
    Column("severity", AnyText, primary_key=True),
    *(
        Column(name, Count, nullable=False)
        for name in ("findings", "repos", "downloads", *FIX_COUNTS)
    ),
)
