"""This module makes the menu's row for a session, whether or not that runs. It does no I/O.

The row opens a submenu, in which any actions come before the details.
"""

import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeVar

from tray.actions import offers
from tray.actions.offers import Request
from tray.base import paths
from tray.base.text import as_sentence, format_bytes, format_duration, one_line
from tray.desktop.commands import (
    Entry,
    Mute,
)
from tray.model import (
    Absent,
    AnySession,
    Colour,
    Session,
    Turn,
    Verdict,
    hints,
    planned,
    wording,
)
from tray.model.groups import Group, group_of, sessions_by_group, shown_state_since, sign_of

T = TypeVar("T")

_MAX_BACKGROUND_JOBS = 5

# Widths in characters.
LINE_WIDTH = 48
_QUESTION_WIDTH = 48
_STATE_WIDTH = 44
_FULL_NAME_WIDTH = 32
_TASK_WIDTH = 28
_NAME_WIDTH = 22


class _RowInputs(NamedTuple):
    """All that the row of a running session is made from."""

    session: Session
    name: str  # starts the label
    account: str | None  # the label of the session's Claude home, or None to show none
    is_muted: bool
    age: str
    work_ages: tuple[str, ...]  # of its background jobs


class SessionRows:
    """Makes the sessions' rows. Keep it between menus, since it reuses the rows that still hold.

    A desktop skips a row that is the same object as before.
    """

    def __init__(self) -> None:
        # Each row of the present and of the last menu, by its key, with what it was made from.
        self._rows: dict[tuple[str, str], tuple[object, Entry]] = {}
        self._earlier_rows: dict[tuple[str, str], tuple[object, Entry]] = {}

    def begin_menu(self) -> None:
        """Forget the rows that the last menu did not have."""
        self._earlier_rows = self._rows
        self._rows = {}

    def running_by_group(
        self, sessions: Sequence[Session], now: float, muted: Collection[str]
    ) -> dict[Group, list[Entry]]:
        """Return the sessions' rows for every group, even an empty one. `muted` holds session ids.

        A teammate without a problem goes in its lead's group, right after the lead.
        """
        in_order = [one for members in sessions_by_group(sessions).values() for one in members]
        accounts = wording.account_labels(in_order)

        rows_by_group: dict[Group, list[Entry]] = {group: [] for group in Group}
        group = Group.IDLE
        for listed in wording.with_teammates_indented(in_order):
            session = listed.session
            if listed.lead is None:  # a teammate stays in its lead's group
                group = group_of(session)
            inputs = _RowInputs(
                session=session,
                name=listed.name,
                account=accounts.get(session.home),
                is_muted=session.id in muted,
                age=format_duration(now - shown_state_since(session)),
                work_ages=tuple(format_duration(now - work.since) for work in session.background),
            )
            row = self._reuse_or_make((session.host, session.key), _session_row, inputs)
            rows_by_group[group].append(row)
        return rows_by_group

    def absent(self, sessions: Sequence[Absent], now: float) -> list[Entry]:
        """Return the rows of lost, parked or closed sessions."""
        rows = []
        for absent in sessions:
            inputs = (absent, format_duration(now - absent.last_seen))
            rows.append(self._reuse_or_make((absent.host, absent.id), _absent_row, inputs))
        return rows

    def _reuse_or_make(self, key: tuple[str, str], make: Callable[[T], Entry], inputs: T) -> Entry:
        """Return the last menu's row if it had the same inputs, and otherwise `make(inputs)`."""
        known = self._earlier_rows.get(key)
        if known is None or known[0] != inputs:
            known = (inputs, make(inputs))
        self._rows[key] = known
        return known[1]


def _session_row(inputs: _RowInputs) -> Entry:
    """Return a running session's row, with a submenu of its actions and details."""
    session, name, account, is_muted, age, work_ages = inputs
    label = f"{_name_place_and_task(name, session)} — {_status_text(session)} · {age}"
    if session.update_pending:
        label += ", update pending"
    if is_muted:
        label += ", muted"

    rows = list(_action_rows(session))
    if session.id:
        rows.append(Entry("mute", "Mute", Mute(session.id, on=not is_muted), checked=is_muted))
    rows.append(Entry("rule"))
    rows += text_rows("task", session.task or "")
    rows += text_rows("detail", session.detail or wording.quoted_reply(session))
    rows += _background_work_rows(session, work_ages)
    rows += text_rows("hint", hints.hint_of(session) or "")
    if session.colour is Colour.GREY:
        rows += text_rows("why", as_sentence(session.evidence))
    if session.update_pending:
        rows += text_rows("update", f"Its update {planned.update_state_of(session)}.")
    rows += text_rows("about", _footer_text(session, account))
    rows += text_rows("process", _process_text(session))
    return Entry(
        f"{session.host}/{session.key}", label, children=tuple(rows), sign=sign_of(session)
    )


def _status_text(session: Session) -> str:
    """Return the status in a session's label, shortened to fit.

    That is the question of a session that needs the user, the last reply of a session that has
    finished, and otherwise the session's state in words.
    """
    if session.verdict is Verdict.NEEDS_HUMAN and session.detail and not session.stale:
        asks = "Remote Control dropped, asks" if session.colour is Colour.RED else "asks"
        return f"{asks} “{one_line(session.detail, _QUESTION_WIDTH)}”"
    if group_of(session) is Group.FINISHED and session.last_words:
        return f"“{one_line(session.last_words, _STATE_WIDTH - 2)}”"  # 2 for the quotation marks
    state = wording.state_of(session)
    return one_line(state, _STATE_WIDTH) if session.still_running else state


def _footer_text(session: Session, account: str | None) -> str:
    """Return the text that ends a session's submenu: its folder, account, link and name.

    Empty parts are left out. The name is included only if the row shows the folder's name instead.
    """
    parts = [
        one_line(paths.with_tilde(session.cwd), LINE_WIDTH),
        account,
        wording.link_label(session),
    ]
    if session.folder_name:
        parts.append(f"named {one_line(session.name, _FULL_NAME_WIDTH)}")
    return " · ".join(part for part in parts if part)


def _process_text(session: Session) -> str:
    """Return the session's release and memory, such as "Claude Code 2.1.358 · 212 MB", or ""."""
    parts = []
    if session.version:
        outdated = ", outdated" if session.outdated else ""
        parts.append(f"Claude Code {session.version}{outdated}")
    if session.memory:
        parts.append(format_bytes(session.memory))
    return " · ".join(parts)


def _background_work_rows(session: Session, ages: Sequence[str]) -> Iterator[Entry]:
    """Yield disabled rows with the kind, description and age of the session's background jobs.

    Only the first `_MAX_BACKGROUND_JOBS` are listed.
    """
    for index, work in enumerate(session.background[:_MAX_BACKGROUND_JOBS]):
        text = f"{work.kind.capitalize()}: {work.description}, for {ages[index]}"
        yield from text_rows(f"work{index}/", text)


def _absent_row(absent_and_age: tuple[Absent, str]) -> Entry:
    """Return a lost, parked or closed session's row, with a submenu of its actions and details."""
    absent, age = absent_and_age
    label = f"{_name_place_and_task(absent.title, absent)} — {age} ago"
    if absent.held_back:
        label += ", held back"
    if absent.pending:
        label += ", resume pending"
    if absent.turn is Turn.INTERRUPTED:
        label += ", cut off"
    if absent.bypasses:
        label += ", permissions bypassed"

    rows = list(_action_rows(absent))
    rows.append(Entry("rule"))
    rows += text_rows("task", absent.task or "")
    if absent.held_back:
        rows += text_rows("held", f"It is held back: {absent.held_back}.")
    if absent.files_unavailable:
        rows += text_rows("advice", hints.UNAVAILABLE_FILES_ADVICE)
    if absent.waits_for:
        rows += text_rows("waits", f"It cannot be resumed yet: {absent.waits_for}.")
    if absent.error:
        rows += text_rows("error", f"The last resume failed: {absent.error}")
    rows.append(Entry("folder", one_line(paths.with_tilde(absent.cwd), LINE_WIDTH)))
    rows += text_rows("flags", " ".join(absent.flags))
    return Entry(f"{absent.host}/{absent.id}", label, children=tuple(rows))


def _name_place_and_task(name: str, session: AnySession) -> str:
    """Return the start of a session's label, such as "api (work:1) · Fix the login"."""
    label = f"{one_line(name, _NAME_WIDTH)} ({one_line(session.place, _NAME_WIDTH)})"
    return f"{label} · {one_line(session.task, _TASK_WIDTH)}" if session.task else label


def _action_rows(session: AnySession) -> Iterator[Entry]:
    """Yield a row for each action that the session offers."""
    for action in (*offers.offered(session), *offers.planned_offers(session)):
        request = Request(action, (session,))
        yield Entry(action.label, request.label, request)


def text_rows(key_prefix: str, text: str) -> Iterator[Entry]:
    """Wrap the text, and yield a disabled row for each line. Empty text yields no rows.

    A row's key is `key_prefix` and the line's index, such as "hint0".
    """
    for index, line in enumerate(textwrap.wrap(one_line(text), LINE_WIDTH, break_on_hyphens=False)):
        yield Entry(f"{key_prefix}{index}", line)
