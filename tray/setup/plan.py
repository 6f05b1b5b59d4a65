"""All that `setup` changes."""

import itertools
import os
from pathlib import Path

from tray.base import login
from tray.base.errors import TrayError
from tray.claude.home import default_home
from tray.scanning.machine import Machine
from tray.setup import autostart, hooks, instance, key, launcher
from tray.setup.change import Change, ChangesIn

Plan = tuple[list[Change], list[str]]  # the changes, and why others cannot be made


def homes(machine: Machine) -> list[Path]:
    """Those that are set, and those of the sessions that the last scan had running or lost."""
    others = (*machine.settings.refresh().homes, *sorted(machine.ledger.homes()))
    return list(dict.fromkeys([default_home(), *(home for home in others if home.is_dir())]))


def installing(machine: Machine, *, systemd: bool) -> Plan:
    machine.settings.to_act_on()
    machine.update()
    at_login = autostart.installing(systemd=systemd)
    has_a_desktop = bool(login.variables_in(os.environ))
    ours = at_login + (launcher.installing() if has_a_desktop or not systemd else [])
    steps: list[ChangesIn] = [hooks.installing, key.installing]
    changes, problems = _with_each(ours, steps, homes(machine), machine)
    if (has_a_desktop or login.is_at_a_mac()) and not (systemd or instance.noted(machine.notes)):
        changes.append(Change("start the tray now", lambda: instance.start(machine.notes)))
    return changes, problems


def about_the_keyring(machine: Machine) -> list[str]:
    if not machine.settings.config.keyring:
        return []
    return [
        "To resume a session, its tokens and other private values are kept in the system keyring, "
        "if you have one. `keyring = false` in the settings turns that off."
    ]


def removing(machine: Machine) -> Plan:
    earlier = (Path(file).parent for file in machine.notes.keys_under("setup:"))
    everywhere = [*homes(machine), *earlier]
    ours = autostart.removing() + launcher.removing()
    if machine.keyring.is_in_use:
        what = "delete the sessions' private values from the system keyring"
        ours.append(Change(what, machine.keyring.delete_everything))
    return _with_each(ours, [hooks.removing, key.removing], everywhere, machine)


def _with_each(
    changes: list[Change], steps: list[ChangesIn], homes: list[Path], machine: Machine
) -> Plan:
    problems = []
    for home, step in itertools.product(dict.fromkeys(homes), steps):
        try:
            changes += step(home, machine.notes)
        except TrayError as error:
            problems.append(str(error))
    return changes, problems
