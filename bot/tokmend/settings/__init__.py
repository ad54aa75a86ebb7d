"""The TOML settings file, one module a table."""

from tokmend.settings.loading import load_settings, settings_for
from tokmend.settings.model import Settings

__all__ = ["Settings", "load_settings", "settings_for"]
