"""This module lists everything that `setup` and `setup --remove` would change.

The command shows the list and asks before it applies anything. The last part handles the question
about systemd's lingering, which keeps the user unit and its tmux server running after a logout.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import desktop_session, mounts, paths
from tray.base.errors import TrayError
from tray.claude.home import default_home
from tray.scanning.machine import Machine
from tray.setup import autostart, claude_settings, running_tray
from tray.setup.autostart import Change
from tray.store.table import Notes
from tray.terminal import systemd

LINGERING_QUESTION = (
    "When you log out, systemd ends the tray and the sessions that it has resumed.\n"
    "With lingering, they keep running, and all your user services start at boot.\n"
    "Turn lingering on?"
)
_HOW_TO_TURN_ON = (
    "To start the tray at boot, and keep it and the sessions that it resumed after logout, "
    "run: loginctl enable-linger"
)
_HOW_TO_TURN_OFF = "Lingering stays on. If nothing else needs it, run: loginctl disable-linger"

_HomePlanner = Callable[[Path, Notes], list[Change]]  # returns the changes for one Claude home


class Plan(NamedTuple):
    """The changes that `setup` would make, and the reasons why others cannot be made."""

    changes: list[Change]
    problems: list[str]


def plan_installation(machine: Machine, *, systemd: bool) -> Plan:
    """Scan and save the result, and return the plan for `setup` without applying any of it.

    The scan finds the Claude homes in use. With systemd=True, a user unit starts the tray at login.
    Raises ConfigError for invalid settings.
    """
    machine.settings.require_valid()
    machine.scan_and_save()

    changes = autostart.changes_to_install(systemd=systemd)
    has_desktop = bool(desktop_session.login_variables_in(os.environ))
    if has_desktop or not systemd:
        changes += autostart.changes_to_install_launcher()

    planners = [claude_settings.changes_to_install_hook, claude_settings.changes_to_install_key]
    homes_plan = _plan_for_homes(homes_in_use(machine), planners, machine.notes)
    changes += homes_plan.changes

    can_show_icon = has_desktop or desktop_session.is_on_mac_desktop()
    if can_show_icon and not systemd and not running_tray.find_process(machine.notes):
        changes.append(Change("start the tray now", lambda: running_tray.start(machine.notes)))
    return Plan(changes, homes_plan.problems)


def plan_removal(machine: Machine) -> Plan:
    """Return the plan for `setup --remove`. It also covers homes that are not in use any more."""
    edited_files = machine.notes.names_under(claude_settings.UNDO_NOTE_PREFIX)
    homes = homes_in_use(machine) + [Path(file).parent for file in edited_files]

    changes = autostart.changes_to_remove() + autostart.changes_to_remove_launcher()
    if machine.keyring.is_in_use:
        description = "delete the sessions' private values from the system keyring"
        changes.append(Change(description, machine.keyring.delete_everything))

    planners = [claude_settings.changes_to_remove_hook, claude_settings.changes_to_remove_key]
    homes_plan = _plan_for_homes(homes, planners, machine.notes)
    return Plan(changes + homes_plan.changes, homes_plan.problems)


def homes_in_use(machine: Machine) -> list[Path]:
    """Return the default Claude home, the configured ones, and those that the ledger has in use.

    A home is in use if one of its records is neither closed nor ended. This reloads the settings,
    but does not scan. A home whose folder is missing is left out, unless it is the default.
    """
    others = [*machine.settings.refresh().homes, *sorted(machine.ledger.leads().homes)]
    existing = [home for home in others if not mounts.hangs(home) and home.is_dir()]
    return list(dict.fromkeys([default_home(), *existing]))


def _plan_for_homes(homes: list[Path], planners: Sequence[_HomePlanner], notes: Notes) -> Plan:
    """Collect each planner's changes for each distinct home. A TrayError becomes a problem."""
    changes = []
    problems = []
    for home in dict.fromkeys(homes):
        for planner in planners:
            try:
                changes += planner(home, notes)
            except TrayError as error:
                problems.append(str(error))
    return Plan(changes, problems)


def keyring_notice(machine: Machine) -> list[str]:
    """Return the notice that private values go into the keyring, or [] if that is turned off."""
    if not machine.settings.config.keyring:
        return []
    return [
        "So that it can resume your sessions, claude-tray keeps their tokens and other private "
        "values in your system keyring, if you have one. To turn that off, put `keyring = false` "
        f"in {paths.with_tilde(machine.settings.path)}."
    ]


def should_ask_about_lingering(notes: Notes) -> bool:
    """Return True if no answer is stored for this machine, and loginctl says lingering is off."""
    return notes.get(_lingering_note_name()) is None and systemd.is_lingering() is False


def apply_lingering_answer(notes: Notes, *, is_wanted: bool) -> None:
    """Turn lingering on if the user wants it, and store the answer for this machine.

    Raises Failed, and stores nothing, if logind refuses.
    """
    if is_wanted:
        systemd.enable_lingering()
    notes.put(_lingering_note_name(), is_wanted)


def lingering_advice() -> list[str]:
    """Ask loginctl, and return advice on how to turn lingering on, or [] if it is on."""
    return [] if systemd.is_lingering() else [_HOW_TO_TURN_ON]


def forget_lingering_answer(notes: Notes) -> list[str]:
    """Erase the user's stored answer, and return advice on how to turn lingering off, or [].

    The advice is given only if `setup` turned lingering on and it still is. `setup --remove` leaves
    lingering on, because a tmux server may depend on it.
    """
    was_turned_on = notes.get(_lingering_note_name())
    notes.put(_lingering_note_name(), None)
    return [_HOW_TO_TURN_OFF] if was_turned_on and systemd.is_lingering() else []


def _lingering_note_name() -> str:
    """Return the name of the note that holds the user's answer on this machine, as a bool."""
    return f"wants lingering {running_tray.machine_digest()}"
