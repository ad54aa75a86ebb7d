"""What one scheduled run leaves for the next. Every change here needs a revision in migrations/."""

from sqlalchemy import Column, ForeignKey, Table

from tokmend.store.columns import AnyText, Count, JsonText, RowId, Timestamp
from tokmend.store.pull_tables import pulls
from tokmend.store.schema import metadata

# Has exactly one row.
run_state = Table(
    "run_state",
    metadata,
    Column("id", RowId, primary_key=True, autoincrement=False),
    # Runs in a row that began, but did not get to the end of publishing.
    Column("cut_short", Count, nullable=False),
    # The last finding that the webhook was told of. SQLite reuses the ids of pruned rows and
    # clocks can go back, so a finding is new if either value is greater.
    Column("announced_id", RowId, nullable=False),
    Column("announced_at", Timestamp),
    Column("announced_reply", RowId),
    # What could not be checked when the webhook was last brought up to date.
    Column("announced_gaps", JsonText),
)

# The state in which the webhook was last told of each pull request.
announced_pulls = Table(
    "announced_pulls",
    metadata,
    Column("pull_id", RowId, ForeignKey(pulls.c.id), primary_key=True, autoincrement=False),
    Column("state", AnyText, nullable=False),
)
