"""The tables of pull requests. Every change here needs a revision in migrations/."""

from sqlalchemy import (
    Boolean,
    Column,
    ForeignKey,
    Table,
    UniqueConstraint,
    column,
    false,
    table,
    true,
)

from tokmend.store.columns import AnyText, Count, JsonText, RowId, Timestamp
from tokmend.store.schema import metadata

pulls = Table(
    "pulls",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("repo_id", RowId, ForeignKey("repos.id"), nullable=False, index=True),
    # The Hub's name for the repo at the time, which may be newer than the last scan's.
    Column("repo_key", AnyText, nullable=False, index=True),
    Column("owner_key", AnyText, nullable=False),
    Column("state", AnyText, nullable=False),
    Column("nonce", AnyText, nullable=False),
    Column("author", AnyText, nullable=False),
    Column("title", AnyText, nullable=False),
    Column("rules", JsonText, nullable=False),
    Column("unsafe_rules", JsonText, nullable=False),
    Column("basis", AnyText, nullable=False),
    Column("edits", AnyText, nullable=False),
    Column("options", JsonText),
    Column("request", AnyText, nullable=False, server_default=""),
    Column("digest", AnyText, nullable=False, server_default=""),
    Column("number", Count),
    Column("url", AnyText),
    Column("reason", AnyText),
    Column("withdrawal", AnyText),
    Column("recalled_rules", JsonText, nullable=False),
    Column("opt_out", AnyText),
    Column("recovered", Boolean, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("updated_at", Timestamp, nullable=False),
    Column("closed_at", Timestamp),
    Column("marked", Boolean, server_default=true()),
    Column("unexplained", Boolean, nullable=False, server_default=false()),
    Column("amending_since", Timestamp),
)

pull_replies = Table(
    "pull_replies",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("pull_id", RowId, ForeignKey("pulls.id"), nullable=False),
    # Its place among the pull request's comments.
    Column("position", Count, nullable=False),
    Column("author", AnyText, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("at", Timestamp, nullable=False),
    UniqueConstraint("pull_id", "position"),
)

# For each rule of a repo, the last pull request that offered its fix, and the last decision.
standings = Table(
    "standings",
    metadata,
    Column("repo_id", RowId, ForeignKey("repos.id"), primary_key=True, autoincrement=False),
    Column("rule", AnyText, primary_key=True),
    Column("pull_id", RowId, ForeignKey("pulls.id")),
    Column("gate", AnyText),
    Column("reason", AnyText),
    Column("decided_at", Timestamp),
)
# The view that turns such a row into one word.
fix_standings = table(
    "fix_standings", *map(column, ("repo_id", "rule", "standing", "gate", "reason", "url"))
)

# What the publisher last learnt about a repo.
pull_repos = Table(
    "pull_repos",
    metadata,
    Column("repo_id", RowId, ForeignKey("repos.id"), primary_key=True, autoincrement=False),
    # When its pull requests were last listed, or found to be out of reach.
    Column("listed_at", Timestamp),
    Column("gate", AnyText),
    Column("reason", AnyText),
    Column("decided_at", Timestamp),
)

# Triggers refuse every update and delete. A write has one row before it and one after it.
hub_writes = Table(
    "hub_writes",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("at", Timestamp, nullable=False),
    Column("account", AnyText, nullable=False),
    Column("repo", AnyText, nullable=False),
    Column("action", AnyText, nullable=False),
    Column("outcome", AnyText, nullable=False),
    Column("number", Count),
    Column("detail", AnyText, nullable=False),
)
