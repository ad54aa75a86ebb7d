"""The base of every table in the settings file."""

from msgspec import Struct


class Section(Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    """Keys are written with hyphens in TOML. Raise ValueError in `__post_init__` to reject one."""
