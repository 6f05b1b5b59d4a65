"""All that `setup` changes."""

from collections.abc import Callable
from pathlib import Path

from tray.base.errors import TrayError
from tray.claude.home import default_home
from tray.config import Settings
from tray.setup import autostart, hooks
from tray.setup.change import Change
from tray.store.notes import Notes

Plan = tuple[list[Change], list[str]]  # the changes, and why others cannot be made


def homes() -> list[Path]:
    listed = (home for home in Settings().refresh().homes if home.is_dir())
    return list(dict.fromkeys([default_home(), *listed]))


def installing(*, systemd: bool) -> Plan:
    return _with_hooks(autostart.installing(systemd=systemd), hooks.installing, homes())


def removing() -> Plan:
    earlier = (Path(key).parent for key in Notes().keys_under("setup:"))
    return _with_hooks(autostart.removing(), hooks.removing, [*homes(), *earlier])


def _with_hooks(
    changes: list[Change], for_home: Callable[[Path], list[Change]], homes: list[Path]
) -> Plan:
    problems = []
    for home in dict.fromkeys(homes):
        try:
            changes += for_home(home)
        except TrayError as error:
            problems.append(str(error))
    return changes, problems
