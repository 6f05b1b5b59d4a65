"""This module edits a user's JSON file, and leaves the rest of it exactly as the user wrote it.

`JsonFile` reads a file and writes it back in the same encoding. `with_member_added` and
`with_member_removed` change the text in between. They expect valid JSON, and a path that exists in
it.
"""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.errors import TrayError, describe_error

JsonPath = Sequence[str | int]  # the object keys and array indexes that lead to a value

_EMPTY_OBJECT = "{}\n"
_DEFAULT_INDENT = "  "
_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")


class FileContents(NamedTuple):
    """The text of a file, and the encoding that it was saved in."""

    text: str
    encoding: str


class JsonFile(NamedTuple):
    """A JSON file that belongs to the user.

    Reading or rewriting raises TrayError, and leaves the file untouched, if the file is
    unreadable, too large, not JSON, or of the wrong shape.
    """

    path: Path
    max_size: int  # in bytes
    check_shape: Callable[[Any], object]  # gets the parsed JSON; raises ValueError to reject it

    def text(self) -> str:
        """Return the text that `read` gives: "{}" and a newline for a missing or blank file."""
        return self.read().text

    def read(self) -> FileContents:
        """Read and validate the file. A missing or blank file reads as an empty object.

        Raises TrayError if the file is unreadable, too large, not JSON, or of the wrong shape.
        """
        try:
            data = files.read_limited(self.path, self.max_size)
            encoding = files.encoding_of(data)
            text = empty_object_if_blank(data.decode(encoding, "surrogateescape"))
            self.check_shape(json.loads(text))
        except FileNotFoundError:
            return FileContents(_EMPTY_OBJECT, "utf-8")
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
        except (OSError, ValueError, RecursionError) as error:
            problem = describe_error(error)
        else:
            return FileContents(text, encoding)
        raise TrayError(f"{paths.with_tilde(self.path)} was left untouched: {problem}")

    def rewrite(self, edit: Callable[[str], str]) -> str:
        """Replace the file's text with `edit(text)`, or create the file, and return the new text.

        Raises TrayError if `read` does or the file is read-only, and OSError if the write fails.
        """
        contents = self.read()  # Claude Code may have written the file since the preview
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise TrayError(f"{paths.with_tilde(self.path)} is read-only, and was left untouched")
        new_text = edit(contents.text)
        files.write_atomically(self.path, new_text.encode(contents.encoding, "surrogateescape"))
        return new_text

    def delete(self) -> None:
        """Delete the file. If `path` is a symlink, delete its target and keep the link.

        That undoes a `rewrite` that created the file through the link. Raises OSError on failure.
        """
        Path(os.path.realpath(self.path)).unlink()


def empty_object_if_blank(text: str) -> str:
    """Return the text, or an empty JSON object if the text is only white space."""
    return text if text.strip() else _EMPTY_OBJECT


class _Member(NamedTuple):
    """An element of an array or a key-value pair of an object, with its positions in the text."""

    key: str | int  # the index, in an array
    start: int  # of the key, or of the value in an array
    value_start: int
    end: int  # just past the value


class _Container(NamedTuple):
    """An array or an object, with its positions in the text."""

    opening: int  # of the opening bracket
    closing: int  # of the closing bracket
    members: list[_Member]

    def index_of(self, key: str | int) -> int:
        """Return the index of the last member with this key. Raises ValueError if there is none."""
        return max(index for index, member in enumerate(self.members) if member.key == key)


def with_member_added(text: str, path: JsonPath, value: object, key: str | None = None) -> str:
    """Return the text with `value` added to the array at `path`, or under `key` to the object.

    The new member goes last, and follows the indentation and the line endings of the text.
    """
    container = _container_at(text, path)

    is_one_line = "\n" not in text.strip() and text.strip() != "{}"
    if is_one_line:
        indent = None
        break_before_closing = ""
        break_before_member = ""
    else:
        indent = _indent_of(text)
        newline = "\r\n" if "\r\n" in text else "\n"
        break_before_closing = newline + indent * len(path)
        break_before_member = break_before_closing + indent

    member = json.dumps(value, indent=indent)
    if key is not None:
        member = f"{json.dumps(key)}: {member}"
    member = break_before_member + member.replace("\n", break_before_member)

    if container.members:
        end = container.members[-1].end
        return f"{text[:end]},{member}{text[end:]}"
    return text[: container.opening + 1] + member + break_before_closing + text[container.closing :]


def with_member_removed(text: str, path: JsonPath) -> str:
    """Return the text with the member at `path` removed, together with its comma."""
    container = _container_at(text, path[:-1])
    members = container.members
    index = container.index_of(path[-1])

    if len(members) == 1:
        cut_start = container.opening + 1
        cut_end = container.closing
    elif index == 0:
        cut_start = members[0].start
        cut_end = members[1].start
    else:
        cut_start = members[index - 1].end
        cut_end = members[index].end
    return text[:cut_start] + text[cut_end:]


def _indent_of(text: str) -> str:
    """Return the white space that starts the text's first indented line, or else two spaces."""
    match = re.search(r"\n([ \t]+)\S", text)
    return match[1] if match else _DEFAULT_INDENT


def _container_at(text: str, path: JsonPath) -> _Container:
    """Return the array or object that `path` leads to."""
    container = _parse_container(text, _skip_separators(text, 0))
    for key in path:
        member = container.members[container.index_of(key)]
        container = _parse_container(text, member.value_start)
    return container


def _parse_container(text: str, opening: int) -> _Container:
    """Return the array or object whose opening bracket is at this position."""
    is_object = text[opening] == "{"
    members: list[_Member] = []
    position = _skip_separators(text, opening + 1)
    while text[position] not in "]}":
        start = position
        if is_object:
            key, key_end = _DECODER.raw_decode(text, start)
            value_start = _skip_separators(text, key_end)
        else:
            key = len(members)
            value_start = start
        _value, end = _DECODER.raw_decode(text, value_start)
        members.append(_Member(key=key, start=start, value_start=value_start, end=end))
        position = _skip_separators(text, end)
    return _Container(opening=opening, closing=position, members=members)


def _skip_separators(text: str, position: int) -> int:
    """Return the first position from here that is not white space, a comma or a colon."""
    match = _SEPARATORS.match(text, position)
    return match.end() if match else position
