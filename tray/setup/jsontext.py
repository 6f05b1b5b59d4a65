"""Adding to and removing from JSON text, leaving every other character as the user wrote it."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

Path = Sequence[str | int]
_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def appended(text: str, path: Path, value: object, key: str | None = None) -> str:
    """With `value` last in the array at `path`, or under `key` in the object there."""
    opening = _find(text, path)
    members, closing = _members(text, opening)
    newline = "\r\n" if "\r\n" in text else "\n"
    unit = re.search(r"\n([ \t]+)\S", text)
    is_one_line = "\n" not in text.strip() and text.strip() != "{}"
    step = unit[1] if unit else "  "
    item = json.dumps(value, indent=None if is_one_line else step)
    item = item if key is None else f"{json.dumps(key)}: {item}"
    outer = "" if is_one_line else newline + step * len(path)
    inner = "" if is_one_line else outer + step
    item = inner + item.replace("\n", inner)
    if members:
        return f"{text[: members[-1].end]},{item}{text[members[-1].end :]}"
    return text[: opening + 1] + item + outer + text[closing:]


def without(text: str, path: Path) -> str:
    opening = _find(text, path[:-1])
    members, closing = _members(text, opening)
    index = max(n for n, member in enumerate(members) if member.key == path[-1])
    if len(members) == 1:
        return text[: opening + 1] + text[closing:]
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    return text[: members[0].start] + text[members[1].start :]


def _find(text: str, path: Path) -> int:
    position = _skip(text, 0)
    for key in path:
        position = [m for m in _members(text, position)[0] if m.key == key][-1].value
    return position


def _members(text: str, opening: int) -> tuple[list[_Member], int]:
    members: list[_Member] = []
    position = _skip(text, opening + 1)
    while text[position] not in "]}":
        start, key = position, len(members)
        if text[opening] == "{":
            key, position = _DECODER.raw_decode(text, position)
            position = _skip(text, position)
        end = _DECODER.raw_decode(text, position)[1]
        members.append(_Member(key, start, position, end))
        position = _skip(text, end)
    return members, position


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
