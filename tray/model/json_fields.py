"""The types of JSON field, each with its way of being written and of being read.

What is read comes from another host, so it is checked, cut to size and made printable.
"""

import re
from collections.abc import Callable, Mapping
from enum import Flag, StrEnum
from typing import Any, NamedTuple

from tray.base.masking import safe_line
from tray.base.text import from_iso, iso, plain

Json = dict[str, Any]
# These go back to the host as TARGETs, so none can look like an option.
_HANDLE = re.compile(r"[\w%][\w.:-]{0,159}", re.ASCII)


class Field(NamedTuple):
    """`read` takes the value that was sent, and the seconds by which that clock is ahead."""

    read: Callable[[object, int], Any]
    write: Callable[[Any], object] | None = None  # None writes the value as it is


Fields = Mapping[str, Field]


def written(thing: object, fields: Fields) -> Json:
    """Return these attributes as JSON."""
    row = {name: getattr(thing, name) for name in fields}
    for name, (_, write) in fields.items():
        if write and row[name] is not None:
            row[name] = write(row[name])
    return row


def read(row: Json, fields: Fields, skew: int = 0) -> dict[str, Any]:
    """Return the attributes in this JSON. One that is missing or damaged gets a harmless value."""
    return {name: field.read(row.get(name), skew) for name, field in fields.items()}


def text(limit: int = 300, default: str | None = None) -> Field:
    return Field(lambda value, _: plain(value, limit) if isinstance(value, str) else default)


def quotation() -> Field:
    """Text from a session, which a host on an earlier release has not masked."""
    return Field(lambda value, _: safe_line(value) if isinstance(value, str) else None)


def matching(pattern: re.Pattern[str]) -> Field:
    def read_it(value: object, _: int) -> str | None:
        return value if isinstance(value, str) and pattern.fullmatch(value) else None

    return Field(read_it)


def number(below: int, default: int | None = None) -> Field:
    return Field(lambda value, _: value if type(value) is int and 0 < value < below else default)


def moment(default: float | None = None) -> Field:
    def read_it(value: object, skew: int) -> float | None:
        at = from_iso(value)
        return max(at - skew, 0) if at else default

    return Field(read_it, iso)


def member(kind: type[StrEnum], default: StrEnum | None = None) -> Field:
    """A word that a later release has added is read as the default."""
    members = {str(one): one for one in kind}
    return Field(lambda value, _: members.get(value, default) if type(value) is str else default)


def flags(kind: type[Flag]) -> Field:
    names = {one: str(one.name).lower() for one in kind}

    def read_it(value: object, _: int) -> Flag:
        return kind(sum(one.value for one, name in names.items() if name in _items(value)))

    return Field(read_it, lambda given: [name for one, name in names.items() if one in given])


def texts(most: int) -> Field:
    def read_it(value: object, _: int) -> tuple[str, ...]:
        return tuple(plain(item) for item in _items(value)[:most] if isinstance(item, str))

    return Field(read_it)


def objects(kind: Callable[..., object], fields: Fields, most: int) -> Field:
    def read_it(value: object, skew: int) -> tuple[object, ...]:
        rows = (item for item in _items(value)[:most] if isinstance(item, dict))
        return tuple(kind(**read(row, fields, skew)) for row in rows)

    return Field(read_it, lambda things: [written(thing, fields) for thing in things])


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


SWITCH = Field(lambda value, _: value is True)
HANDLE = matching(_HANDLE)
