"""The base of every table in the settings file."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.arguments import option
from tokmend.core.errors import TokmendError


class Section(Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    """Keys are written with hyphens in TOML. Raise ValueError in `__post_init__` to reject one."""

    def overridden(self, **arguments: object) -> Self:
        """Replace the file's values with those of a caller's arguments that were given."""
        for name, value in arguments.items():
            given = tuple(value) if isinstance(value, list) else value
            try:
                self = self if given in (None, ()) else replace(self, **{name: given})
            except (ValueError, TypeError) as error:
                raise TokmendError(f"wrong {option(name)}: {error}") from None
        return self
