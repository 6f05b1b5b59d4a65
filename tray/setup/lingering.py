"""Offering systemd's lingering, which keeps the user unit and its tmux running after a logout."""

from tray.setup.instance import machine_name
from tray.store.notes import Notes
from tray.terminal import systemd

QUESTION = (
    "Without lingering, systemd ends the tray and the sessions that it resumed when you log out.\n"
    "With it, all your user units start at boot and keep running. Turn lingering on?"
)
_HOW_TO_TURN_ON = (
    "To start the tray at boot, and keep it and the sessions that it resumed after logout, "
    "run: loginctl enable-linger"
)
_HOW_TO_TURN_OFF = "Lingering stays on. If nothing else needs it, run: loginctl disable-linger"


def should_ask(notes: Notes) -> bool:
    """Return True if lingering is off, and the user has not been asked on this machine."""
    return notes.get(_note()) is None and systemd.is_lingering() is False


def apply_answer(notes: Notes, *, is_wanted: bool) -> None:
    if is_wanted:
        systemd.enable_lingering()
    notes.put(_note(), is_wanted)


def advice() -> list[str]:
    return [] if systemd.is_lingering() else [_HOW_TO_TURN_ON]


def forget_answer(notes: Notes) -> list[str]:
    """Return advice for `setup --remove`, which leaves lingering on: tmux may depend on it."""
    was_turned_on = notes.get(_note())
    notes.put(_note(), None)
    return [_HOW_TO_TURN_OFF] if was_turned_on and systemd.is_lingering() else []


def _note() -> str:
    return f"wants lingering {machine_name()}"
