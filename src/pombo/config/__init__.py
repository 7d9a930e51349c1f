"""What an operator can set, and how it is read."""

from pombo.config.keys import with_keys
from pombo.config.load import load_settings
from pombo.config.settings import ConfigError, Settings

__all__ = ["ConfigError", "Settings", "load_settings", "with_keys"]
