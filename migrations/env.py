"""Runs the revisions: for tokmend on its own connection, for `alembic` on `-x db=PATH`."""

from typing import Any

from alembic import context
from sqlalchemy import Connection, TypeDecorator, create_engine

from tokmend.store.upgrading import VERSION_TABLE, declared_schema


def _render_plain_type(kind: str, item: Any, _: object) -> Any:
    """A released revision must not change when tokmend's own column types do."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


def _migrate(connection: Connection) -> None:
    context.configure(
        connection=connection,
        target_metadata=declared_schema(),
        version_table=VERSION_TABLE,
        render_item=_render_plain_type,
        render_as_batch=True,
    )
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    _migrate(given)
else:
    path = context.get_x_argument(as_dictionary=True).get("db", "tokmend.db")
    with create_engine(f"sqlite:///{path}").begin() as opened:
        _migrate(opened)
