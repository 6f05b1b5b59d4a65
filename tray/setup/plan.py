"""All that `setup` changes.

Offering systemd's lingering, which keeps the user unit and its tmux running after a logout.
"""

import itertools
import os
from pathlib import Path

from tray.base import desktop_session
from tray.base.errors import TrayError
from tray.claude.home import default_home
from tray.scanning.machine import Machine
from tray.setup import autostart, claude_settings, running_tray
from tray.setup.autostart import Change, ChangesIn
from tray.setup.running_tray import machine_name
from tray.store.table import Notes
from tray.terminal import systemd

Plan = tuple[list[Change], list[str]]  # the changes, and why others cannot be made


LINGERING_QUESTION = (
    "Without lingering, systemd ends the tray and the sessions that it resumed when you log out.\n"
    "With it, all your user units start at boot and keep running. Turn lingering on?"
)
_HOW_TO_TURN_ON = (
    "To start the tray at boot, and keep it and the sessions that it resumed after logout, "
    "run: loginctl enable-linger"
)
_HOW_TO_TURN_OFF = "Lingering stays on. If nothing else needs it, run: loginctl disable-linger"


def homes(machine: Machine) -> list[Path]:
    """Those that are set, and those of the sessions that the last scan had running or lost."""
    others = (*machine.settings.refresh().homes, *sorted(machine.ledger.homes()))
    return list(dict.fromkeys([default_home(), *(home for home in others if home.is_dir())]))


def installing(machine: Machine, *, systemd: bool) -> Plan:
    machine.settings.to_act_on()
    machine.scan_and_save()
    at_login = autostart.installing(systemd=systemd)
    has_a_desktop = bool(desktop_session.login_variables_in(os.environ))
    ours = at_login + (autostart.installing_launcher() if has_a_desktop or not systemd else [])
    steps: list[ChangesIn] = [claude_settings.installing_hook, claude_settings.installing_key]
    changes, problems = _with_each(ours, steps, homes(machine), machine)
    if (has_a_desktop or desktop_session.is_at_a_mac()) and not (
        systemd or running_tray.noted(machine.notes)
    ):
        changes.append(Change("start the tray now", lambda: running_tray.start(machine.notes)))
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
    ours = autostart.removing() + autostart.removing_launcher()
    if machine.keyring.is_in_use:
        what = "delete the sessions' private values from the system keyring"
        ours.append(Change(what, machine.keyring.delete_everything))
    return _with_each(
        ours, [claude_settings.removing_hook, claude_settings.removing_key], everywhere, machine
    )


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


def should_ask_about_lingering(notes: Notes) -> bool:
    """Return True if lingering is off, and the user has not been asked on this machine."""
    return notes.get(_note()) is None and systemd.is_lingering() is False


def apply_lingering_answer(notes: Notes, *, is_wanted: bool) -> None:
    if is_wanted:
        systemd.enable_lingering()
    notes.put(_note(), is_wanted)


def lingering_advice() -> list[str]:
    return [] if systemd.is_lingering() else [_HOW_TO_TURN_ON]


def forget_lingering_answer(notes: Notes) -> list[str]:
    """Return advice for `setup --remove`, which leaves lingering on: tmux may depend on it."""
    was_turned_on = notes.get(_note())
    notes.put(_note(), None)
    return [_HOW_TO_TURN_OFF] if was_turned_on and systemd.is_lingering() else []


def _note() -> str:
    return f"wants lingering {machine_name()}"
