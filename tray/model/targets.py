"""Turning what the user typed into the one session that it means."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import TypeVar

from tray.base.errors import Refused
from tray.base.text import listed, plain
from tray.model import Absent, Outcome, Result, Session

S = TypeVar("S", bound=Session | Absent)


class NoMatch(Refused):
    pass


def resolve(target: str, candidates: Sequence[S]) -> S:
    """A pane id, a tmux position, a name or a prefix of an id. An ambiguous one is refused."""
    folded = target.casefold()
    tiers = (
        [one for one in candidates if target in (one.id, getattr(one, "key", None))],
        [one for one in candidates if target in _names(one)],
        [one for one in candidates if folded == one.name.casefold()],
        [one for one in candidates if target and (one.id or "").casefold().startswith(folded)],
    )
    matches = next((tier for tier in tiers if tier), [])
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise Refused(f"{plain(target)} is ambiguous: {_options(matches, 20)}")
    known = f" There is: {_options(candidates, 8)}" if candidates else ""
    raise NoMatch(f"no session matches {plain(target) or 'an empty name'}.{known}")


def resolve_first(target: str, *groups: Sequence[Session | Absent]) -> Session | Absent:
    """The match in the first group that has one."""
    for group in groups:
        with contextlib.suppress(NoMatch):
            return resolve(target, group)
    return resolve(target, [one for group in groups for one in group])


def as_list(targets: Iterable[str]) -> list[str]:
    return [targets] if isinstance(targets, str) else list(targets)


def refusal(target: str, action: str, error: Refused) -> Outcome:
    return Outcome(action, Result.REFUSED, str(error), plain(target))


def select(
    targets: Iterable[str], candidates: Sequence[S], action: str
) -> tuple[list[S], list[Outcome]]:
    """The sessions that the targets name, each once, and a refusal for each that names none."""
    chosen, refused = {}, []
    for target in targets:
        try:
            match = resolve(target, candidates)
            chosen[id(match)] = match
        except Refused as error:
            refused.append(refusal(target, action, error))
    return list(chosen.values()), refused


def _names(one: Session | Absent) -> list[str | None]:
    window = one.position and one.position.rpartition(".")[0]
    tmux_session = one.position and one.position.rpartition(":")[0]
    return [one.name, getattr(one, "pane", None), one.position, window, tmux_session]


def _options(candidates: Sequence[Session | Absent], most: int) -> str:
    ids = [one.id or "" for one in candidates]

    def handle(one: Session | Absent) -> str:
        if one.id and ids.count(one.id) == 1:
            is_enough = sum(other.startswith(one.id[:8]) for other in ids) == 1
            return one.id[:8] if is_enough else one.id
        return getattr(one, "key", "")

    return listed([f"{handle(one)} {one.label}" for one in candidates], most)
