"""This package reads and edits the user's settings. See docs/configuration.md."""

from tray.config.settings import NOTIFIABLE, Config, ConfigError, Settings, config_path, load, parse

__all__ = ["NOTIFIABLE", "Config", "ConfigError", "Settings", "config_path", "load", "parse"]
