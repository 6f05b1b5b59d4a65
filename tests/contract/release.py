"""What the docs of the last release (commit d412afe) show, where more than one topic needs it.

A later release may add to any of this. It may take nothing away, so edit no table to mend a test.
"""

import re
from pathlib import Path

from support.world import TRAY

FILES = Path(__file__).with_name("released")

# command: its arguments, as its usage line has them; and its options, with `=` if they take a value
COMMANDS = {
    "": ("", "--host="),
    "run": ("", ""),
    "quit": ("", "--host="),
    "demo": ("", ""),
    "status": ("", "--json --format= --host="),
    "watch": ("", "--json --format= --host="),
    "explain": ("TARGET", "--save= --keep-text --json --host="),
    "log": ("", "-n= --json --host="),
    "reconnect": ("[TARGET]...", "--apply --include-held-elsewhere --force --json --host="),
    "cancel-reconnect": ("[TARGET]...", "--json --host="),
    "attach": ("TARGET", "--json --host="),
    "next": ("", "--json --host="),
    "mute": ("[TARGET]...", "--off --json --host="),
    "snooze": ("[LENGTH]", "--off --json"),
    "resume": ("[TARGET]...", "--apply --continue --force --guess --in-tmux --json --host="),
    "continue": ("[TARGET]...", "--apply --json --host="),
    "dismiss": ("[TARGET]...", "--json --host="),
    "restart": ("[TARGET]...", "--apply --force --with-its-flags --json --host="),
    "sessions": ("", "-n= --json --host="),
    "show": ("ID", "--json --host="),
    "history": ("[TEXT]", "-n= --json --host="),
    "read": ("TARGET", "--json --host="),
    "send": ("TARGET [TEXT]", "--wait --timeout= --json --host="),
    "wait": ("TARGET", "--timeout= --json --host="),
    "up": ("NAME [-- FLAGS...]", "--cwd= --trust --json --host="),
    "reauth": ("", "--setup-token --host="),
    "setup": ("", "--remove --yes --systemd --json --host="),
    "doctor": ("", "--notify --json --host="),
    "hosts": ("", "--json"),
    "hosts add": ("NAME SSH-TARGET", "--command="),
    "hosts remove": ("NAME", ""),
}

# A shape is a JSON type, a pattern, a value, a tuple of choices, a list of one shape, or an object.
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
TEXT = (str, None)
TURN = {
    "turn": ("working", "waiting", "finished", "interrupted", "limited", "idle", None),
    "turn_since": (TIME, None),
}
SESSION = {
    **dict.fromkeys(["key", "name", "title", "host", "home", "cwd", "evidence"], str),
    **dict.fromkeys(["verdict", "link", "activity"], str),
    **dict.fromkeys(["id", "pane", "socket", "position", "hint", "detail", "refusal", "url"], TEXT),
    **dict.fromkeys(["terminal", "also_open_in", "lacks", "last_words", "limited_until"], TEXT),
    **dict.fromkeys(["lead", "held_back", "reconnect_refusal"], TEXT),
    **dict.fromkeys(["has_key", "stuck", "attended", "in_view", "stale"], bool),
    **TURN,
    "abilities": [("capture", "key", "type", "replace", "open", "show")],
    "pending": bool,
    "pid": (int, None),
    "since": TIME,
    "failed_attempts": int,
}
ABSENT = {
    **dict.fromkeys(["id", "host", "name", "title", "cwd", "loss"], str),
    **dict.fromkeys(["position", "error", "held_back", "terminal", "waits_for"], TEXT),
    **dict.fromkeys(["bypasses", "pending"], bool),
    **TURN,
    "last_seen": TIME,
    "flags": [str],
}
HOST = {"name": str, "state": ("up", "down", "unreachable")}
STATUS = {
    "format": 1,
    "worst": TEXT,
    "sessions": [SESSION],
    "lost": [ABSENT],
    "closed": [ABSENT],
    "hosts": [HOST],
    "blind_spots": [str],
    "warnings": [str],
}
LOG_ENTRY = {
    **dict.fromkeys(["action", "name", "title", "host", "message"], str),
    **dict.fromkeys(["id", "position", "terminal"], TEXT),
    "result": ("done", "planned", "skipped", "refused", "failed"),
}
OUTCOME = {
    **LOG_ENTRY,
    **dict.fromkeys(["refusal", "verdict", "evidence"], TEXT),
    "turn": TURN["turn"],
    "notes": [str],
    "pending": bool,
}
OUTCOMES = {"format": 1, "outcomes": [OUTCOME]}


def misfits(value, shape, at="$"):
    """Where `value` departs from `shape`. An object may have more fields."""
    if isinstance(shape, dict) and isinstance(value, dict):
        missing = [f"{at}.{key} is missing" for key in shape if key not in value]
        inner = (misfits(value[key], shape[key], f"{at}.{key}") for key in shape if key in value)
        return missing + [one for found in inner for one in found]
    if isinstance(shape, list) and isinstance(value, list):
        return [one for item in value for one in misfits(item, shape[0], f"{at}[]")]
    if isinstance(shape, tuple):
        fits = any(not misfits(value, choice) for choice in shape)
    elif isinstance(shape, re.Pattern):
        fits = isinstance(value, str) and shape.fullmatch(value)
    elif isinstance(shape, type):
        fits = type(value) is shape
    else:
        fits = type(value) is type(shape) and value == shape
    return [] if fits else [f"{at} is {value!r}, not {shape!r}"]


def cut_to(value, old):
    """`value` without the fields that have been added since `old`, so that the two compare."""
    if isinstance(old, dict) and isinstance(value, dict):
        return {key: cut_to(value[key], old[key]) for key in old if key in value}
    if isinstance(old, list) and isinstance(value, list) and len(old) == len(value):
        return list(map(cut_to, value, old))
    return value


def recorded(name, root=None):
    """The text of a file that the release wrote, moved to the world at `root`."""
    text = (FILES / name).read_text()
    return re.sub(r"/tmp/ct\w{8}", str(root), text) if root else text


def install(world):
    """Put the command where the release's files, and ssh, expect it."""
    (program := world.root / "bin/claude-tray").symlink_to(TRAY)
    return program


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
