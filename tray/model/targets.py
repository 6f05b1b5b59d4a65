"""Turning what the user typed into the one session that it means."""

import re
from collections.abc import Sequence
from typing import TypeVar

from tray.base.errors import Refused
from tray.base.text import listed, plain
from tray.model.sessions import Absent, AnySession, Session, Snapshot
from tray.model.verdicts import Activity

SHORTEST_PREFIX = 4
_SHELL_WORD = re.compile(r"\w[\w.+-]*")
S = TypeVar("S", bound=AnySession)


class NoMatch(Refused):
    pass


def target_of(subject: AnySession) -> str:
    """A TARGET that means just this one."""
    return subject.key if isinstance(subject, Session) else subject.id


def all_sessions_in(now: Snapshot) -> list[AnySession]:
    return [*now.sessions, *now.lost, *now.closed]


def is_running(subject: AnySession) -> bool:
    return isinstance(subject, Session) and subject.activity is not Activity.CRASHED


def wanted_back(now: Snapshot) -> list[AnySession]:
    """Those that were lost, or have crashed."""
    return [*now.lost, *(session for session in now.sessions if not is_running(session))]


def resolve(target: str, now: Snapshot, *wanted: Sequence[S]) -> S:
    """The one that the target means, from the first of the `wanted` groups that has it.

    Its meaning is settled among all that are known, running or not. So the name of a session that
    has exited is refused, and is never tried as a place or as the start of an id.
    """
    target, known = as_shown(target), all_sessions_in(now)
    meant = meant_by(target, known) or _with_prefix(target, known)
    if not meant:
        raise NoMatch(_no_match(target, [one for group in wanted for one in group]))
    for group in wanted:
        if matches := [one for one in group if one in meant]:
            # A name can also be another's place, such as that of its tmux session.
            is_name = target == matches[0].name
            matches += [o for o in group if is_name and o not in matches and target in _places(o)]
            return _only(target, matches)
    raise Refused(f"{meant[0].label} {existence_of(meant[0])}")


def meant_by(target: str, known: Sequence[AnySession]) -> list[AnySession]:
    """Those that have it as their whole id, else as their name, else as their folder or place."""
    if not (target := as_shown(target)):
        return []
    return (
        [one for one in known if target in (one.id, target_of(one))]
        or [one for one in known if target == one.name]
        or [one for one in known if target.casefold() == one.name.casefold()]
        or [one for one in known if target in (one.folder_name, *_places(one))]
    )


def could_mean(target: str, known: Sequence[AnySession]) -> list[AnySession]:
    return meant_by(target, known) or [one for one in known if begins(one.id or "", target)]


def as_shown(name: str) -> str:
    """Names are listed so: with no space at either end, and with single ones inside."""
    return " ".join(name.split())


def handles(now: Snapshot) -> list[str]:
    """For each that runs or is lost, its handiest TARGET that a shell takes as it is."""
    known = all_sessions_in(now)

    def handle(one: AnySession) -> str:
        words = (word for word in (one.title, one.name) if _SHELL_WORD.fullmatch(word))
        own = (w for w in words if [o for o in meant_by(w, known) if o not in now.closed] == [one])
        return next(own, None) or (one.id or "")[:8] or target_of(one)

    return sorted({*map(handle, now.sessions), *map(handle, now.lost)})


def begins(session_id: str, prefix: str) -> bool:
    prefix = prefix.strip()
    return len(prefix) >= SHORTEST_PREFIX and session_id.casefold().startswith(prefix.casefold())


def existence_of(subject: AnySession) -> str:
    if isinstance(subject, Absent):
        return "is not running, and waits to be resumed" if subject.loss else "has ended"
    return "is running" if is_running(subject) else "has crashed"


def _with_prefix(target: str, known: Sequence[AnySession]) -> list[AnySession]:
    matches = [one for one in known if begins(one.id or "", target)]
    return [_only(target, matches)] if matches else []


def _only(target: str, matches: Sequence[S]) -> S:
    if len(matches) > 1:
        raise Refused(f"{plain(target)} is ambiguous: {_options(matches, 20)}")
    return matches[0]


def _no_match(target: str, candidates: Sequence[AnySession]) -> str:
    said = [f"no session matches {plain(target) or 'an empty name'}."]
    if target and any((one.id or "").startswith(target) for one in candidates):
        said.append(f"The start of an id needs {SHORTEST_PREFIX} characters.")
    if candidates:
        said.append(f"There is: {_options(candidates, 8)}")
    return " ".join(said)


def _places(one: AnySession) -> list[str]:
    window = one.position and one.position.rpartition(".")[0]
    tmux_session = one.position and one.position.rpartition(":")[0]
    places = one.pane if isinstance(one, Session) else None, one.position, window, tmux_session
    return [as_shown(place) for place in places if place]


def _options(candidates: Sequence[AnySession], most: int) -> str:
    ids = [one.id or "" for one in candidates]

    def handle(one: AnySession) -> str:
        if one.id and ids.count(one.id) == 1:
            is_enough = sum(other.startswith(one.id[:8]) for other in ids) == 1
            return one.id[:8] if is_enough else one.id
        return target_of(one)

    return listed([f"{handle(one)} {one.label}" for one in candidates], most)
