"""This module defines the types of JSON field that the tables in `json_format` are made of.

Each type knows how to write a value and how to read it back. What is read comes from another
host, so it is checked, cut to size and made printable. A missing or invalid value is read as the
field's default.
"""

import re
from collections.abc import Callable, Mapping
from enum import Flag, StrEnum
from typing import Any, NamedTuple

from tray.base.masking import masked_line
from tray.base.text import from_iso, one_line, to_iso

Json = dict[str, Any]
# Ids and keys are sent back to their host as TARGETs, so they must not look like an option.
_IDENTIFIER_PATTERN = re.compile(r"[\w%][\w.:-]{0,159}", re.ASCII)


class Field(NamedTuple):
    """The functions that convert one attribute from and to JSON."""

    # Takes the JSON value, and the skew: the seconds by which the sender's clock is ahead.
    read: Callable[[object, int], Any]
    write: Callable[[Any], object] | None = None  # None writes the value unchanged


Fields = Mapping[str, Field]  # by name, which is the same for the attribute and the JSON key


def write_fields(source: object, fields: Fields) -> Json:
    """Return the attributes of `source` that `fields` names, each converted to its JSON form."""
    row = {name: getattr(source, name) for name in fields}
    for name, field in fields.items():
        if field.write and row[name] is not None:
            row[name] = field.write(row[name])
    return row


def read_fields(row: Json, fields: Fields, skew: int = 0) -> dict[str, Any]:
    """Return a value for each of the `fields`, read from the JSON object `row`.

    A missing or invalid value gives the field's default. Times are moved back by `skew`, the
    seconds by which the sender's clock is ahead.
    """
    return {name: field.read(row.get(name), skew) for name, field in fields.items()}


def text(limit: int = 300, default: str | None = None) -> Field:
    """Return a field for a string, which is read as one line of at most `limit` characters."""

    def read(value: object, _skew: int) -> str | None:
        return one_line(value, limit) if isinstance(value, str) else default

    return Field(read)


def masked_text() -> Field:
    """Return a field for text quoted from a session, which is read as one line with secrets masked.

    Masking is done on reading because a host that runs an earlier release sends the text unmasked.
    """

    def read(value: object, _skew: int) -> str | None:
        return masked_line(value) if isinstance(value, str) else None

    return Field(read)


def text_matching(pattern: re.Pattern[str]) -> Field:
    """Return a field for a string, which is read as None unless all of it matches the pattern."""

    def read(value: object, _skew: int) -> str | None:
        return value if isinstance(value, str) and pattern.fullmatch(value) else None

    return Field(read)


def positive_int(below: int, default: int | None = None) -> Field:
    """Return a field for an integer between 0 and `below`, exclusive. Others read as `default`."""

    def read(value: object, _skew: int) -> int | None:
        return value if type(value) is int and 0 < value < below else default

    return Field(read)


def timestamp(default: float | None = None) -> Field:
    """Return a field for a Unix time, which is written as ISO 8601.

    Reading subtracts the skew of the sender's clock. A missing or invalid time gives `default`.
    """

    def read(value: object, skew: int) -> float | None:
        seconds = from_iso(value)
        return max(seconds - skew, 0) if seconds else default

    return Field(read, to_iso)


def enum_member(enum: type[StrEnum], default: StrEnum | None = None) -> Field:
    """Return a field for a string enum. A missing or unknown value reads as `default`."""
    members = {str(member): member for member in enum}

    def read(value: object, _skew: int) -> StrEnum | None:
        return members.get(value, default) if isinstance(value, str) else default

    return Field(read)


def flag_set(enum: type[Flag]) -> Field:
    """Return a field for an `enum.Flag`, which is written as a list of lower-case names.

    Reading ignores unknown names, and a missing list gives no flags.
    """
    names = {flag: str(flag.name).lower() for flag in enum}

    def read(value: object, _skew: int) -> Flag:
        sent_names = _list_or_empty(value)
        return enum(sum(flag.value for flag, name in names.items() if name in sent_names))

    def write(flags: Flag) -> list[str]:
        return [name for flag, name in names.items() if flag in flags]

    return Field(read, write)


def text_list(max_items: int) -> Field:
    """Return a field for a tuple of strings. Only the first `max_items` are read."""

    def read(value: object, _skew: int) -> tuple[str, ...]:
        items = _list_or_empty(value)[:max_items]
        return tuple(one_line(item) for item in items if isinstance(item, str))

    return Field(read)


def object_list(item_type: Callable[..., object], fields: Fields, max_items: int) -> Field:
    """Return a field for a tuple of objects, each with the attributes that `fields` names.

    Reading calls `item_type` with those attributes as keywords, for the first `max_items` only.
    """

    def read(value: object, skew: int) -> tuple[object, ...]:
        rows = [item for item in _list_or_empty(value)[:max_items] if isinstance(item, dict)]
        return tuple(item_type(**read_fields(row, fields, skew)) for row in rows)

    def write(items: tuple[object, ...]) -> list[Json]:
        return [write_fields(item, fields) for item in items]

    return Field(read, write)


def _list_or_empty(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


BOOLEAN = Field(lambda value, _skew: value is True)
IDENTIFIER = text_matching(_IDENTIFIER_PATTERN)  # a conversation id, process key or pane id
