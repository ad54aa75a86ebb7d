"""The tables of changes to tokenizers. Every change here needs a revision in migrations/."""

from sqlalchemy import Column, ForeignKey, LargeBinary, Table

from tokmend.store.columns import AnyText, JsonText, RowId, Timestamp
from tokmend.store.schema import metadata

# A row each time that a scan finds a tokenizer's files changed.
change_history = Table(
    "change_history",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("repo_id", RowId, ForeignKey("repos.id"), nullable=False, index=True),
    Column("scan", RowId, nullable=False),
    Column("seen_at", Timestamp, nullable=False),
    Column("folder", AnyText, nullable=False),
    Column("former_revision", AnyText, nullable=False),
    Column("revision", AnyText, nullable=False),
    Column("impact", AnyText, nullable=False),
    Column("summary", AnyText, nullable=False),
    # The rules whose findings went with it.
    Column("cured", JsonText, nullable=False),
)

# Only for the repos whose last scanned commit is not the one to compare the next with.
trusted_versions = Table(
    "trusted_versions",
    metadata,
    Column("repo_id", RowId, ForeignKey("repos.id"), primary_key=True, autoincrement=False),
    Column("versions", LargeBinary, nullable=False),
)
