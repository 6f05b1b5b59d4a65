"""A conversation that is open in more than one process. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tray.base.text import listed
from tray.model import OpenTwice, Session
from tray.model.wording import LEAVE_ONE


def with_their_twins(sessions: Sequence[Session]) -> list[Session]:
    twins = _twins(sessions)

    def marked(session: Session) -> Session:
        copies = twins.get(session.id, [])
        if session not in copies:
            return session
        others = [one.place for one in copies if one is not session]
        return replace(session, also_open_in=listed(others))

    return list(map(marked, sessions))


def warnings_of(sessions: Sequence[Session]) -> list[OpenTwice]:
    return [
        OpenTwice(
            f"One conversation is open as {listed(sorted(one.label for one in copies))}, "
            f"and each can act on it. {LEAVE_ONE}"
        )
        for copies in _twins(sessions).values()
    ]


def _twins(sessions: Sequence[Session]) -> dict[str | None, list[Session]]:
    copies: dict[str | None, list[Session]] = defaultdict(list)
    for session in sessions:
        seen = session.observation
        if session.id and seen and seen.process not in ("gone", "defunct"):
            copies[session.id].append(session)
    return {conversation: group for conversation, group in copies.items() if len(group) > 1}
