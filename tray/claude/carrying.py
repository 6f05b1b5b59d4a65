"""Which of a session's flags can be kept, to start it with again."""

from collections.abc import Iterable
from typing import NamedTuple

from tray.base import secrets
from tray.base.text import listed, plain
from tray.claude import inline
from tray.claude.flags import KEPT, MAY_BE_JSON, OF_A_SERVER, SELECTORS, Flag, Invocation

_URLS = ("--plugin-url",)


class Carried(NamedTuple):
    words: list[str]
    missing: list[str]  # in words, each thing that is left out


def carried(invocation: Invocation, *, storing: bool = True) -> Carried:
    """What is not to be stored keeps its secrets."""
    kept = Carried([], [])
    for flag in _each_once(invocation.flags):
        if flag.name in KEPT or (invocation.kind == "server" and flag.name in OF_A_SERVER):
            _keep_known(flag, kept, storing)
        elif flag.name in SELECTORS:
            continue
        elif all(map(secrets.is_trivial, flag.values)) or (flag.joined and not storing):
            kept.words.extend(flag.words)
        else:  # the word after it may be a secret, or the prompt
            kept.missing.append(f"{plain(flag.name, 60)}, whose value cannot be vetted")
    return kept


def _each_once(flags: Iterable[Flag]) -> list[Flag]:
    """A wrapper adds its own again at each start. The last counts, so that one stays."""
    return list(dict.fromkeys(reversed(list(flags))))[::-1]


def _keep_known(flag: Flag, kept: Carried, storing: bool) -> None:
    vetted = [
        _vetted(flag.name, value, kept.missing) if storing else value for value in flag.values
    ]
    values = tuple(value for value in vetted if value is not None)
    if values or (not flag.values and KEPT.get(flag.name) in ("none", "optional")):
        kept.words.extend(flag._replace(values=values).words)


def _vetted(name: str, value: str, missing: list[str]) -> str | None:
    if name in MAY_BE_JSON and inline.is_inline(value):
        try:
            text, removed = inline.without_secrets(value)
        except ValueError:
            missing.append(f"{name}, whose JSON cannot be vetted")
            return None
        if removed:
            missing.append(f"{plain(listed(removed, 3), 100)} in {name}, which may be secret")
        return text
    if secrets.may_hold_one(value) if name in _URLS else secrets.shows_one(value):
        missing.append(f"{name}, which may hold a secret")
        return None
    return value
