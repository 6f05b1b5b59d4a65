"""What running `setup` again would gain, for someone who ran it before there was a key."""

from tray.base import paths
from tray.claude import keybindings
from tray.scanning.machine import Machine
from tray.setup import hooks, plan

TITLE = "Reconnect can now work mid-turn and over a draft"
ADVICE = f"Run `{paths.APP} setup` again. It binds one key in Claude Code, and asks first."
_NOTE = "told of the key"


def is_due(machine: Machine) -> bool:
    if machine.notes.get(_NOTE):
        return False
    homes = plan.homes(machine)
    return any(hooks.has_ours(home) and not keybindings.keys_of(home).reconnect for home in homes)


def note_told(machine: Machine) -> None:
    machine.notes.put(_NOTE, True)
