"""The releases of Claude Code that claude-tray was tested with."""

from tray.base.text import version_key

TESTED = ("2.1.251", "2.1.358")


def is_newer_than_tested(version: str) -> bool:
    return version_key(version) > version_key(TESTED[-1])


def is_older_than_tested(version: str) -> bool:
    return version_key(version) < version_key(TESTED[0])
