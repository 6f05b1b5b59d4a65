"""Adding to and removing from JSON text, leaving every other character as the user wrote it.

A JSON file of the user's, which is written back in the encoding that it was saved in.
"""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.errors import TrayError, reason

_EMPTY = "{}\n"


JsonPath = Sequence[str | int]
_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s,:]*")


def as_read(text: str) -> str:
    return text if text.strip() else _EMPTY


class JsonFile(NamedTuple):
    """Each method raises TrayError, and leaves the file untouched, if it has a mistake."""

    path: Path
    limit: int
    check_shape: Callable[[Any], object]  # raises ValueError

    def text(self) -> str:
        return self.read()[0]

    def read(self) -> tuple[str, str]:
        """Its text and its encoding. One that is missing or blank reads as an empty object."""
        try:
            data = files.read_limited(self.path, self.limit)
            text = as_read(data.decode(files.encoding_of(data), "surrogateescape"))
            self.check_shape(json.loads(text))
        except FileNotFoundError:
            return _EMPTY, "utf-8"
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
        except (OSError, ValueError, RecursionError) as error:
            problem = reason(error)
        else:
            return text, files.encoding_of(data)
        raise TrayError(f"{paths.tilde(self.path)} was left untouched: {problem}")

    def rewrite(self, edit: Callable[[str], str]) -> str:
        """It is read again first: Claude Code may have written it since the preview."""
        text, encoding = self.read()
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise TrayError(f"{paths.tilde(self.path)} is read-only, and was left untouched")
        text = edit(text)
        files.write_whole(self.path, text.encode(encoding, "surrogateescape"))
        return text

    def delete(self) -> None:
        """A symlink stays, as it did when the file was made."""
        Path(os.path.realpath(self.path)).unlink()


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def appended(text: str, path: JsonPath, value: object, key: str | None = None) -> str:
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


def without(text: str, path: JsonPath) -> str:
    opening = _find(text, path[:-1])
    members, closing = _members(text, opening)
    index = max(n for n, member in enumerate(members) if member.key == path[-1])
    if len(members) == 1:
        return text[: opening + 1] + text[closing:]
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    return text[: members[0].start] + text[members[1].start :]


def _find(text: str, path: JsonPath) -> int:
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
