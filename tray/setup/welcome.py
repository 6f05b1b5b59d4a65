"""This module has what `setup` ends with: a question on reconnecting, and where the icon is."""

import os
import sys

from tray.base import paths
from tray.config import editing
from tray.desktop.doctor import check_desktop
from tray.scanning.machine import Machine
from tray.setup import running_tray
from tray.setup.doctor import is_headless

AUTO_RECONNECT_QUESTION = (
    "When Remote Control drops, you get a Reconnect button, but you cannot press it from your "
    "phone.\nReconnect automatically?"
)
_ASKED_NOTE_NAME = "asked about reconnecting automatically"
# By a word in $XDG_CURRENT_DESKTOP.
_ICON_PLACES = {
    "gnome": "at the right of the top bar",
    "kde": "in the system tray beside the clock, or behind its arrow",
}


def should_ask_about_reconnecting(machine: Machine) -> bool:
    """Return True if automatic reconnecting is off, and `setup` has had no answer about it yet."""
    return not (machine.settings.refresh().auto_reconnect or machine.notes.get(_ASKED_NOTE_NAME))


def apply_reconnecting_answer(machine: Machine, *, is_wanted: bool) -> None:
    """Turn automatic reconnecting on if the user wants it, and note that the user has answered.

    Raises OSError, and notes nothing, if the settings cannot be written.
    """
    if is_wanted:
        editing.turn_on_auto_reconnect()
    machine.notes.put(_ASKED_NOTE_NAME, True)


def forget_reconnecting_answer(machine: Machine) -> None:
    """Have the next `setup` ask again. The settings stay as they are."""
    machine.notes.put(_ASKED_NOTE_NAME, None)


def closing_lines(machine: Machine) -> list[str]:
    """Return the last lines of `setup`: whether it reconnects by itself, and where the icon is."""
    return [_describe_reconnecting(machine), _describe_icon(machine)]


def _describe_reconnecting(machine: Machine) -> str:
    """Return a line that says whether automatic reconnecting is on, and where to change that."""
    is_on = machine.settings.refresh().auto_reconnect
    how = "use Options in the icon's menu"
    if is_headless():
        value = "false" if is_on else "true"
        how = f"put `auto_reconnect = {value}` in {paths.with_tilde(machine.settings.path)}"
    if is_on:
        return f"Dropped sessions are reconnected automatically. To turn that off, {how}."
    return f"Dropped sessions are not reconnected automatically. To turn that on, {how}."


def _describe_icon(machine: Machine) -> str:
    """Ask the desktop whether it can show the icon, and return a line that says where that is."""
    if is_headless():
        return f"There is no icon without a desktop. To see your sessions, run: {paths.APP} status"
    panel = check_desktop(notify=False).tray
    if panel.state != "ok":
        return f"About the icon: {panel.found}. {panel.fix}"

    icon = "The icon, a small tray with a coloured sign in it,"
    if running_tray.find_process(machine.notes):
        return f"{icon} is {_icon_place()}. Click it to see your sessions."
    return f"{icon} will be {_icon_place()} once claude-tray is running."


def _icon_place() -> str:
    """Return where this desktop shows tray icons, such as "in the menu bar"."""
    if sys.platform == "darwin":
        return "in the menu bar"
    desktop = os.environ.get("XDG_CURRENT_DESKTOP", "").lower()
    for word, place in _ICON_PLACES.items():
        if word in desktop:
            return place
    return "in your panel's system tray"
