"""All that `setup` changes."""

from collections.abc import Callable
from pathlib import Path

from tray.base.errors import TrayError
from tray.claude.home import default_home
from tray.config import Config
from tray.scanning.machine import Machine
from tray.setup import autostart, hooks
from tray.setup.change import Change
from tray.store.notes import Notes

Plan = tuple[list[Change], list[str]]  # the changes, and why others cannot be made


def homes(config: Config) -> list[Path]:
    return list(dict.fromkeys([default_home(), *(home for home in config.homes if home.is_dir())]))


def installing(machine: Machine, *, systemd: bool) -> Plan:
    wanted = homes(machine.settings.to_act_on())
    return _with_hooks(autostart.installing(systemd=systemd), hooks.installing, wanted, machine)


def removing(machine: Machine) -> Plan:
    earlier = (Path(key).parent for key in machine.notes.keys_under("setup:"))
    everywhere = [*homes(machine.settings.refresh()), *earlier]
    return _with_hooks(autostart.removing(), hooks.removing, everywhere, machine)


def _with_hooks(
    changes: list[Change],
    for_home: Callable[[Path, Notes], list[Change]],
    homes: list[Path],
    machine: Machine,
) -> Plan:
    problems = []
    for home in dict.fromkeys(homes):
        try:
            changes += for_home(home, machine.notes)
        except TrayError as error:
            problems.append(str(error))
    return changes, problems
