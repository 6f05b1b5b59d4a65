"""What release 0.1.0 (commit 5936d2d) offers, where more than one topic needs it.

A later release may add to any of this. It may take nothing away, so edit no table to mend a test.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.world import CHECKOUT, TRAY

COMMIT = "5936d2d"
FILES = Path(__file__).with_name("released")

# command: its arguments, as its usage line has them; and its options, with `=` if they take a value
COMMANDS = {
    "": ("", "--version --host="),
    "run": ("", ""),
    "demo": ("", ""),
    "status": ("", "--json --host="),
    "watch": ("", "--json --host="),
    "explain": ("TARGET", "--save= --keep-text --json --host="),
    "log": ("", "-n= --limit= --json --host="),
    "reconnect": (
        "[TARGET]...",
        "--apply --include-held-elsewhere --force --automatic --json --host=",
    ),
    "attach": ("TARGET", "--json --host="),
    "resume": ("[TARGET]...", "--apply --guess --json --host="),
    "dismiss": ("[TARGET]...", "--json --host="),
    "restart": ("[TARGET]...", "--apply --force --json --host="),
    "sessions": ("", "-n= --limit= --json --host="),
    "show": ("ID", "--json --host="),
    "history": ("[TEXT]", "-n= --limit= --json --host="),
    "read": ("TARGET", "--json --host="),
    "send": ("TARGET [TEXT]", "--wait --timeout= --json --host="),
    "up": ("NAME [-- FLAGS...]", "--cwd= --trust --json --host="),
    "reauth": ("", "--setup-token --host="),
    "setup": ("", "--remove -y --yes --systemd --json --host="),
    "doctor": ("", "--notify --json --host="),
    "hosts": ("", "--json"),
    "hosts add": ("NAME SSH-TARGET", "--command= --json"),
    "hosts remove": ("NAME", ""),
    "remote": ("ENVELOPE", "--terminal"),
}

# A shape is a JSON type, a pattern, a value, a tuple of choices, a list of one shape, or an object.
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
TEXT = (str, None)
SESSION = {
    **dict.fromkeys(["key", "name", "host", "home", "cwd", "evidence"], str),
    **dict.fromkeys(["verdict", "link", "activity"], str),
    **dict.fromkeys(["id", "pane", "socket", "position", "hint", "detail", "refusal", "url"], TEXT),
    "pid": (int, None),
    "since": TIME,
    "failed_attempts": int,
    "attended": bool,
    "stale": bool,
}
ABSENT = {
    **dict.fromkeys(["id", "host", "name", "cwd", "loss"], str),
    "position": TEXT,
    "last_seen": TIME,
    "flags": [str],
    "error": TEXT,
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
DEED = {
    **dict.fromkeys(["action", "name", "host", "message"], str),
    "id": TEXT,
    "position": TEXT,
    "result": ("done", "planned", "skipped", "refused", "failed"),
}
OUTCOMES = {"format": 1, "outcomes": [DEED | {"refusal": TEXT}]}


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
    written_in = json.loads((FILES / "store.json").read_text())["root"]
    return text.replace(written_in, str(root)) if root else text


def install(world):
    """Put the command where the release's files, and ssh, expect it."""
    (program := world.root / "bin/claude-tray").symlink_to(TRAY)
    return program


def install_the_release(world):
    """Its real code, as `claude-tray` on the PATH of that world. Returns the command."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT], capture_output=True)
    if archive.returncode:  # even in CI: the recorded exchanges need no history
        pytest.skip(f"this clone does not have commit {COMMIT}")
    (code := world.root / "released").mkdir()
    subprocess.run(["tar", "-x", "-C", code, "tray", "icons"], input=archive.stdout, check=True)
    world.program("claude-tray", f'PYTHONPATH={code} exec {sys.executable} -m tray "$@"')
    return str(world.root / "bin/claude-tray")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
