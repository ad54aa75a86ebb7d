"""The tables of scans and findings. Every change here needs a revision in migrations/.

Scan numbers in other tables are not foreign keys, because they outlive pruned scans.
"""

from sqlalchemy import Boolean, Column, ForeignKey, Index, LargeBinary, MetaData, Table, func, text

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
)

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

_CURRENT = text("resolved_scan IS NULL")
_RESOLVED = text("resolved_scan IS NOT NULL")

# A finding is current while `resolved_scan` is null. One that comes back gets a new row.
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
    Index("ix_findings_repo", "repo_id", "rule"),
    # Summaries read this index alone.
    Index(
        "ix_findings_current",
        *("rule", "severity", "repo_id", "fix", "resolved_scan"),
        sqlite_where=_CURRENT,
        postgresql_where=_CURRENT,
    ),
    Index(
        "ix_findings_resolved", "resolved_scan", sqlite_where=_RESOLVED, postgresql_where=_RESOLVED
    ),
)
