"""This module finds the session that a TARGET means: an id, a name, a folder or a place."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from tray.base import paths
from tray.base.errors import Refused
from tray.base.text import join_names, one_line
from tray.model.sessions import Absent, AnySession, Session, Snapshot
from tray.model.verdicts import Activity

SHORTEST_PREFIX = 4  # the characters needed to name a conversation by the start of its id
_SHORT_ID_LENGTH = 8
_NEEDS_NO_QUOTING = re.compile(r"\w[\w.+-]*")
SessionT = TypeVar("SessionT", bound=AnySession)


class NoMatch(Refused):
    """The TARGET matches no known session or conversation."""


def resolve(target: str, snapshot: Snapshot, *groups: Sequence[SessionT]) -> SessionT:
    """Return the session that the TARGET means, from the first of the `groups` that has it.

    The target is matched against the whole snapshot, as in `possible_matches`. `groups` are the
    sessions that the caller accepts, such as `snapshot.lost`. Raises NoMatch if it means no
    session, and Refused if it is ambiguous or means a session that is in none of the groups.
    """
    # The meaning is settled among all known sessions, running or not. So the name of a session
    # that has exited is refused, and is never tried as a place or as the start of an id.
    target = normalize_spaces(target)
    known = all_sessions_in(snapshot)
    meant = exact_matches(target, known)
    if not meant and (by_prefix := _id_prefix_matches(target, known)):
        meant = [_single_match(target, by_prefix)]
    if not meant:
        candidates = [session for group in groups for session in group]
        raise NoMatch(_no_match_message(target, candidates))

    for group in groups:
        matches = [session for session in group if session in meant]
        if not matches:
            continue
        if target == matches[0].name:
            # The name is ambiguous if it is also another session's place, such as its tmux session.
            matches += [
                other for other in group if other not in matches and target in _place_names(other)
            ]
        return _single_match(target, matches)
    raise _wrong_state_error(meant[0])


def exact_matches(target: str, known: Sequence[AnySession]) -> list[AnySession]:
    """Return the sessions that the target names in full.

    The first of these that matches any session wins: the id or process key, the name, the name
    ignoring case, the folder or place.
    """
    target = normalize_spaces(target)
    if not target:
        return []
    if by_id := [session for session in known if target in (session.id, target_of(session))]:
        return by_id
    if by_name := [session for session in known if target == session.name]:
        return by_name
    folded = target.casefold()
    if ignoring_case := [session for session in known if folded == session.name.casefold()]:
        return ignoring_case
    return [
        session
        for session in known
        if target == session.folder_name or target in _place_names(session)
    ]


def possible_matches(target: str, known: Sequence[AnySession]) -> list[AnySession]:
    """Return the sessions that the target names in full, or else those whose id starts with it."""
    return exact_matches(target, known) or _id_prefix_matches(target, known)


def only_these(named: Sequence[str], snapshot: Snapshot) -> Snapshot:
    """Return the snapshot with only the sessions that the TARGETs can mean, and only their hosts.

    A closed session is kept only if its TARGET means no other. Raises NoMatch for a TARGET that
    means none at all.
    """
    known = all_sessions_in(snapshot)
    chosen: list[AnySession] = []
    for target in named:
        matches = possible_matches(target, known)
        if not matches:
            raise NoMatch(_no_match_message(target, [*snapshot.sessions, *snapshot.lost]))
        chosen += [match for match in matches if match not in snapshot.closed] or matches

    host_names = {session.host for session in chosen}
    # A cost without a key, such as a blind spot, is about all the sessions of its host.
    keys = {(session.host, key) for session in chosen for key in (target_of(session), None)}
    return replace(
        snapshot,
        sessions=tuple(session for session in snapshot.sessions if session in chosen),
        lost=tuple(session for session in snapshot.lost if session in chosen),
        parked=tuple(session for session in snapshot.parked if session in chosen),
        closed=tuple(session for session in snapshot.closed if session in chosen),
        hosts=tuple(host for host in snapshot.hosts if host.name in host_names),
        reboot_costs=tuple(cost for cost in snapshot.reboot_costs if (cost.host, cost.key) in keys),
    )


def id_starts_with(session_id: str, prefix: str) -> bool:
    """Return True if the id starts with the prefix, ignoring case. A short prefix never matches."""
    prefix = prefix.strip()
    return len(prefix) >= SHORTEST_PREFIX and session_id.casefold().startswith(prefix.casefold())


def normalize_spaces(name: str) -> str:
    """Return the name as listings show it: no space at either end, and single spaces inside."""
    return " ".join(name.split())


def target_of(session: AnySession) -> str:
    """Return the session's exact TARGET: the `key` of a `Session`, or the `id` of an `Absent`."""
    return session.key if isinstance(session, Session) else session.id


def short_target_of(session: AnySession) -> str:
    """Return a TARGET for a command that the user is to type: mostly the start of the session's id.

    A session that has no id, or shares it with another process, gets its exact TARGET.
    """
    is_open_twice = isinstance(session, Session) and session.also_open_in
    if session.id and not is_open_twice:
        return session.id[:_SHORT_ID_LENGTH]
    return target_of(session)


def completion_targets(snapshot: Snapshot) -> list[str]:
    """Return the TARGETs for shell completion: one for each session that is not closed."""
    known = all_sessions_in(snapshot)
    sessions: list[AnySession] = [*snapshot.sessions, *snapshot.lost, *snapshot.parked]
    return sorted({_completion_for(session, known, snapshot.closed) for session in sessions})


def all_sessions_in(snapshot: Snapshot) -> list[AnySession]:
    """Return the running, crashed, lost, parked and closed sessions."""
    return [*snapshot.sessions, *snapshot.lost, *snapshot.parked, *snapshot.closed]


def is_running(session: AnySession) -> bool:
    """Return True unless the session has crashed, or was lost, parked or closed."""
    return isinstance(session, Session) and session.activity is not Activity.CRASHED


def on_offer(snapshot: Snapshot) -> list[AnySession]:
    """Return the sessions that were lost, have crashed or are parked."""
    crashed = [session for session in snapshot.sessions if not is_running(session)]
    return [*snapshot.lost, *crashed, *snapshot.parked]


def running_state_phrase(session: AnySession) -> str:
    """Return the words that follow a session's name to say if it runs, such as "has crashed"."""
    if isinstance(session, Absent):
        if session.is_parked:
            return "is parked"
        return "is not running, and can be resumed" if session.is_lost else "has ended"
    return "is running" if is_running(session) else "has crashed"


def _wrong_state_error(session: AnySession) -> Refused:
    """Return the refusal for a session whose state does not suit the command, such as "parked"."""
    message = f"{session.label} {running_state_phrase(session)}"
    if is_running(session):
        return Refused(message)
    return Refused(message, advice=advice_to_resume(session))


def advice_to_resume(session: AnySession) -> str:
    """Return the sentence with the command that resumes a session that does not run."""
    return f"To bring it back, run `{paths.APP} resume {short_target_of(session)} --apply`."


def _id_prefix_matches(target: str, known: Sequence[AnySession]) -> list[AnySession]:
    """Return the sessions whose id starts with the target."""
    return [session for session in known if id_starts_with(session.id or "", target)]


def _single_match(target: str, matches: Sequence[SessionT]) -> SessionT:
    """Return the only match. Raises Refused, listing the matches, if there are several."""
    if len(matches) > 1:
        choices = _list_choices(matches, limit=20)
        raise Refused(f"{one_line(target)} is ambiguous. Use the id of one of these: {choices}")
    return matches[0]


def _place_names(session: AnySession) -> list[str]:
    """Return the TARGETs that name the session's place, such as "%3", "work:1.0", "work:1", "work".

    Those are its pane's id, its position, its window and its tmux session, where they are known.
    """
    places = []
    if isinstance(session, Session):
        places.append(session.pane)
    if session.position:  # such as "work:1.0"
        window, _, _ = session.position.rpartition(".")
        tmux_session, _, _ = session.position.rpartition(":")
        places += [session.position, window, tmux_session]
    return [normalize_spaces(place) for place in places if place]


def _completion_for(
    session: AnySession, known: Sequence[AnySession], closed: Sequence[Absent]
) -> str:
    """Return the easiest TARGET to type for the session.

    That is its title or name, if that needs no shell quoting and matches no other `known` session,
    apart from `closed` ones. Otherwise it is the start of its id, or its key if it has no id
    or shares it with another process.
    """
    for word in (session.title, session.name):
        if _NEEDS_NO_QUOTING.fullmatch(word):
            matches = [match for match in exact_matches(word, known) if match not in closed]
            if matches == [session]:
                return word
    return short_target_of(session)


def _no_match_message(target: str, candidates: Sequence[AnySession]) -> str:
    """Return the error for a target that matches nothing, with the sessions to choose from."""
    sentences = [f"no session matches {one_line(target) or 'an empty name'}."]
    if target and any((session.id or "").startswith(target) for session in candidates):
        sentences.append(f"The start of an id needs {SHORTEST_PREFIX} characters.")
    if candidates:
        sentences.append(f"You can choose from: {_list_choices(candidates, limit=8)}")
    return " ".join(sentences)


def _list_choices(candidates: Sequence[AnySession], limit: int) -> str:
    """Return one string that lists up to `limit` sessions, each as a TARGET and then its label."""
    ids = [session.id or "" for session in candidates]
    choices = [f"{_unique_target(session, ids)} {session.label}" for session in candidates]
    return join_names(choices, limit)


def _unique_target(session: AnySession, ids: list[str]) -> str:
    """Return the shortest TARGET that tells the session apart: its short id, its id, or its key.

    `ids` are the conversation ids of all the sessions to choose from, including this one.
    """
    if not session.id or ids.count(session.id) != 1:
        return target_of(session)
    short_id = session.id[:_SHORT_ID_LENGTH]
    sharing_it = [other for other in ids if other.startswith(short_id)]
    return short_id if len(sharing_it) == 1 else session.id
