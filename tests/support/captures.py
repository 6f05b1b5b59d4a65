"""The recorded screens."""

import json
from pathlib import Path

from tray import load_capture

FOLDER = Path(__file__).parents[1] / "captures"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def observation(capture, **session_fields):
    capture = load(capture) if isinstance(capture, str) else capture
    file = capture["session_file"]
    return load_capture(capture | {"session_file": file and file | session_fields})
