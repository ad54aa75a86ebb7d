"""The table of other people's pull requests. Every change here needs a revision in migrations/."""

from sqlalchemy import Column, Table

from tokmend.store.columns import AnyText, Count, JsonText, Timestamp
from tokmend.store.schema import metadata

# It does not refer to `repos`, because a repo can be reviewed without ever being scanned.
reviewed_pulls = Table(
    "reviewed_pulls",
    metadata,
    # The Hub's id of the repo, which survives a rename; without one, its name in lower case.
    Column("repo_ref", AnyText, primary_key=True),
    Column("number", Count, primary_key=True, autoincrement=False),
    Column("repo", AnyText, nullable=False),
    Column("owner_key", AnyText, nullable=False, index=True),
    Column("url", AnyText, nullable=False),
    Column("title", AnyText, nullable=False),
    Column("author", AnyText, nullable=False),
    Column("state", AnyText, nullable=False),
    Column("closed_at", Timestamp),
    Column("opt_out", AnyText),
    Column("comment_id", AnyText),
    Column("commented_at", Timestamp),
    Column("sending_since", Timestamp),
    Column("verdict", AnyText),
    Column("reason", AnyText),
    Column("severity", AnyText),
    Column("rules", JsonText),
    Column("head", AnyText),
    Column("fingerprint", AnyText),
    Column("result", JsonText),
    Column("digest", AnyText),
    Column("reviewed_at", Timestamp),
    # The verdict that the webhook was last told.
    Column("announced", AnyText),
)
