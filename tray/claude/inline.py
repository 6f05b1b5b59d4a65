"""Settings, MCP servers and agents that are given as JSON on the command line."""

import json
import re

from tray.base import secrets
from tray.claude import variables

_PROSE = ("prompt", "description", "allow", "deny", "ask")
_ANYTHING = ("env", "headers")  # under these, a secret can have any name
_REFERENCE = re.compile(r"(Bearer )?\$\{\w+\}")


def is_inline(value: str) -> bool:
    return value.lstrip().startswith(("{", "["))


def without_secrets(text: str) -> tuple[str, list[str]]:
    """The JSON, and the keys that were taken out of it. Raises ValueError if it is no object."""
    removed: list[str] = []

    def cleaned(node: object, key: str) -> object:
        if isinstance(node, list):
            return [cleaned(item, key) for item in node]
        if not isinstance(node, dict):
            return node
        secret = [name for name, value in node.items() if _is_secret(key, name, value)]
        removed.extend(secret)
        return {name: cleaned(value, name) for name, value in node.items() if name not in secret}

    try:
        document = cleaned(json.loads(text), "")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is no object")
    return (written(document) if removed else text), removed


def written(document: object) -> str:
    return json.dumps(document, separators=(",", ":"))


def _is_secret(parent: str, name: str, value: object) -> bool:
    if isinstance(value, list):
        value = " ".join(item for item in value if isinstance(item, str))
    if isinstance(value, int) and parent in _ANYTHING:
        value = str(value)
    if not isinstance(value, str) or secrets.is_trivial(value) or _REFERENCE.fullmatch(value):
        return False
    if parent in _ANYTHING and not variables.OF_A_LAUNCH.fullmatch(name):
        return True
    if name in _PROSE:
        return secrets.shows_one(value)
    if name.endswith("Helper"):  # a command that prints a key, and may hold it
        return bool(re.match(r"(echo|printf)\b", value)) or secrets.may_hold_one(value)
    return secrets.is_secret(name, value)
