"""This module works out the icon's state, the tooltip and the menu for a snapshot. It does no I/O.

From top to bottom, the menu has the summary, the urgent rows, the actions for all sessions, a
submenu for each other group, the lost and closed sessions, and then Snooze, Options and Quit.
The row of a session or a problem opens a submenu, in which any actions come before the details.
"""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.dismiss import Dismiss, MarkRead
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.base import paths
from tray.base.text import format_duration, one_line
from tray.config import NOTIFIABLE, Config
from tray.desktop.commands import (
    Appearance,
    Entry,
    IconState,
    Mute,
    PlainCommand,
    Snooze,
    SwitchVerdict,
)
from tray.model import Absent, AnySession, Colour, Session, Snapshot, Turn, Verdict, wording
from tray.model.groups import Group, Sign, group_of, sessions_by_group, shown_state_since, sign_of

MAX_TOP_LEVEL_ROWS = (
    14  # GNOME's top level does not scroll, and 768 px must also hold an open submenu
)
_MAX_CLOSED_SESSIONS = 16
_MAX_BACKGROUND_JOBS = 5
_SNOOZE_SECONDS = (1800, 7200, 28800)

# The sessions of these groups are listed at the top level. Every other group gets a submenu.
_URGENT_GROUPS = (Group.NEEDS_YOU, Group.RETRYING, Group.ELSEWHERE)

# Widths in characters.
_LINE_WIDTH = 48
_QUESTION_WIDTH = 48
_STATE_WIDTH = 44
_FULL_NAME_WIDTH = 32
_TASK_WIDTH = 28
_NAME_WIDTH = 22


class Switches(NamedTuple):
    """The current values of everything that the user can turn on or off in the menu."""

    at_login: bool = False
    config: Config = Config()
    muted: frozenset[str] = frozenset()  # session ids
    snoozed_for: float = 0  # the seconds that are left of the snooze


def build_appearance(
    snapshot: Snapshot, now: float, switches: Switches = Switches(), prefix: str = ""
) -> Appearance:
    """Return the icon's state, the title and the menu.

    `now` is the Unix time from which ages are counted. `prefix`, such as "Demo: ", goes before the
    title, which serves as both the tooltip and the menu's summary row.
    """
    groups = sessions_by_group(snapshot.sessions)
    needing_user = len(groups.get(Group.NEEDS_YOU, ())) + len(snapshot.lost)
    finished = len(groups.get(Group.FINISHED, ()))
    icon_state = IconState(
        snapshot.colour, number=needing_user or finished, is_snoozed=bool(switches.snoozed_for)
    )
    title = prefix + wording.summary(snapshot)
    return Appearance(icon_state, title, _top_level(snapshot, now, switches, title=title))


def _top_level(
    snapshot: Snapshot, now: float, switches: Switches, *, title: str
) -> tuple[Entry, ...]:
    """Return the menu's top level, with `title` as its first row.

    Urgent rows that do not fit in `MAX_TOP_LEVEL_ROWS` move into a submenu labelled "N more".
    """
    rows_by_group = _session_rows_by_group(snapshot.sessions, now, switches.muted)
    # Stale sessions share the submenu of those whose state is unknown.
    rows_by_group[Group.UNKNOWN] += rows_by_group.pop(Group.STALE)

    urgent_rows = list(_problem_rows(snapshot))
    for group in _URGENT_GROUPS:
        urgent_rows += rows_by_group.pop(group)

    group_submenus = [
        _collapse(rows, key=group.name, label=wording.group_count_text(group, len(rows)))
        for group, rows in rows_by_group.items()
        if rows
    ]
    lower_rows = (
        *_actions_for_all(snapshot),
        Entry("rule2"),
        *group_submenus,
        *_absent_submenus(snapshot, now),
        Entry("rule3"),
        _snooze_submenu(switches.snoozed_for),
        Entry("options", "Options", children=tuple(_option_rows(switches))),
        Entry("quit", "Quit", PlainCommand.QUIT),
    )

    # Separators do not count as rows. The extra row is the summary.
    rows_taken = 1 + len([row for row in lower_rows if row.label])
    urgent_rows = _fit_rows(urgent_rows, limit=max(MAX_TOP_LEVEL_ROWS - rows_taken, 1))
    return (Entry("summary", title), Entry("rule1"), *urgent_rows, *lower_rows)


def _fit_rows(rows: list[Entry], limit: int) -> list[Entry]:
    """Return at most `limit` rows, by moving the overflow into a last row labelled "N more"."""
    if len(rows) <= limit:
        return rows
    visible = rows[: limit - 1]
    overflow = rows[limit - 1 :]
    return [*visible, _collapse(overflow, key="more", label=f"{len(overflow)} more")]


def _collapse(rows: Sequence[Entry], *, key: str, label: str) -> Entry:
    """Return a single row that has these rows as its submenu, and the sign of the first."""
    return Entry(key, label, children=tuple(rows), sign=rows[0].sign)


def _actions_for_all(snapshot: Snapshot) -> Iterator[Entry]:
    """Yield rows such as "Reconnect all", for the actions that at least one session offers."""
    for action in (Reconnect, Resume, Continue, MarkRead):
        request = offers.for_all(action, snapshot.lost if action is Resume else snapshot.sessions)
        if request.sessions:
            yield Entry(action.name, request.label, request)


def _absent_submenus(snapshot: Snapshot, now: float) -> Iterator[Entry]:
    """Yield a submenu of the lost sessions and another of the closed sessions, unless empty.

    Only the first `_MAX_CLOSED_SESSIONS` closed sessions are listed.
    """
    if snapshot.lost:
        rows = [_absent_row(absent, now) for absent in snapshot.lost]
        rows.append(Entry("rule"))
        rows.append(Entry("all", "Dismiss all", offers.for_all(Dismiss, snapshot.lost)))
        yield Entry("lost", f"{len(snapshot.lost)} to resume", children=tuple(rows), sign=Sign.BLUE)
    if snapshot.closed:
        rows = [_absent_row(absent, now) for absent in snapshot.closed[:_MAX_CLOSED_SESSIONS]]
        yield Entry("closed", "Recently closed", children=tuple(rows))


def _snooze_submenu(seconds_left: float) -> Entry:
    """Return the Snooze row with its durations. A running snooze adds its time left, and an end.

    `seconds_left` is 0 if no snooze is running.
    """
    label = "Snooze"
    rows = []
    if seconds_left:
        label = f"Snoozed, {format_duration(seconds_left)} left"
        rows.append(Entry("end", "End the snooze", Snooze(0)))
    for seconds in _SNOOZE_SECONDS:
        rows.append(Entry(str(seconds), f"For {format_duration(seconds)}", Snooze(seconds)))
    return Entry("snooze", label, children=tuple(rows))


def _option_rows(switches: Switches) -> Iterator[Entry]:
    """Yield the rows of the Options submenu."""
    config = switches.config
    yield Entry(
        "auto",
        "Reconnect automatically",
        PlainCommand.SWITCH_AUTO_RECONNECT,
        checked=config.auto_reconnect,
    )
    yield Entry(
        "long",
        "Notify when a long turn ends",
        PlainCommand.SWITCH_LONG_TURNS,
        checked=bool(config.long_turn_seconds),
    )
    verdict_rows = tuple(
        Entry(
            verdict,
            wording.verdict_label(verdict),
            SwitchVerdict(verdict),
            checked=verdict in config.verdicts,
        )
        for verdict in NOTIFIABLE
    )
    yield Entry("notify", "Notify about", children=verdict_rows)
    yield Entry("login", "Start at login", PlainCommand.SWITCH_AT_LOGIN, checked=switches.at_login)
    yield Entry("rule")
    yield Entry("check", "Check now", PlainCommand.CHECK_NOW)
    yield Entry("settings", "Settings…", PlainCommand.OPEN_SETTINGS)


def _problem_rows(snapshot: Snapshot) -> Iterator[Entry]:
    """Yield a row for each blind spot, warning and unreachable host."""
    for index, problem in enumerate(snapshot.blind_spots + snapshot.warnings):
        label = one_line(problem, _LINE_WIDTH)
        details = tuple(_text_rows("text", problem))
        yield Entry(f"trouble{index}", label, children=details, sign=Sign.AMBER)

    for host in snapshot.hosts:
        if host.state == "unreachable":
            label = f"{host.name} does not answer"
            hint = wording.hint_for(Verdict.UNREACHABLE) or ""
            details = (*_text_rows("error", host.error or ""), *_text_rows("hint", hint))
            yield Entry(f"host/{host.name}", label, children=details, sign=Sign.RED)


def _session_rows_by_group(
    sessions: Sequence[Session], now: float, muted: Collection[str]
) -> dict[Group, list[Entry]]:
    """Return the sessions' rows for every group, even an empty one. `muted` holds session ids.

    A teammate without a problem goes in its lead's group, right after the lead.
    """
    in_order = [session for members in sessions_by_group(sessions).values() for session in members]
    accounts = wording.account_labels(in_order)

    rows_by_group: dict[Group, list[Entry]] = {group: [] for group in Group}
    group = Group.IDLE
    for listed in wording.with_teammates_indented(in_order):
        session = listed.session
        if listed.lead is None:  # a teammate stays in its lead's group
            group = group_of(session)
        account = accounts.get(session.home)
        row = _session_row(session, now, name=listed.name, account=account, muted=muted)
        rows_by_group[group].append(row)
    return rows_by_group


def _session_row(
    session: Session, now: float, *, name: str, account: str | None, muted: Collection[str]
) -> Entry:
    """Return a running session's row, with a submenu of its actions and details.

    `name` starts the label. `account` is the label of the session's Claude home, or None to show
    none. `muted` holds the ids of all muted sessions.
    """
    is_muted = session.id in muted
    age = format_duration(now - shown_state_since(session))
    label = f"{_name_place_and_task(name, session)} — {_status_text(session)} · {age}"
    if is_muted:
        label += ", muted"

    rows = list(_action_rows(session))
    if session.id:
        rows.append(Entry("mute", "Mute", Mute(session.id, on=not is_muted), checked=is_muted))
    rows.append(Entry("rule"))
    rows += _text_rows("task", session.task or "")
    rows += _text_rows("detail", session.detail or wording.quoted_reply(session))
    rows += _background_work_rows(session, now)
    rows += _text_rows("hint", wording.hint_of(session) or "")
    if session.colour is Colour.GREY:
        rows += _text_rows("why", session.evidence)
    rows += _text_rows("about", _footer_text(session, account))
    return Entry(
        f"{session.host}/{session.key}", label, children=tuple(rows), sign=sign_of(session)
    )


def _status_text(session: Session) -> str:
    """Return the status in a session's label, shortened to fit.

    That is the question of a session that needs the user, the last reply of a session that has
    finished, and otherwise the session's state in words.
    """
    if session.verdict is Verdict.NEEDS_HUMAN and session.detail and not session.stale:
        asks = "dropped, and asks" if session.colour is Colour.RED else "asks"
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
        one_line(paths.with_tilde(session.cwd), _LINE_WIDTH),
        account,
        wording.link_label(session),
    ]
    if session.folder_name:
        parts.append(f"named {one_line(session.name, _FULL_NAME_WIDTH)}")
    return " · ".join(part for part in parts if part)


def _background_work_rows(session: Session, now: float) -> Iterator[Entry]:
    """Yield disabled rows with the kind, description and age of the session's background jobs.

    Only the first `_MAX_BACKGROUND_JOBS` are listed.
    """
    for index, work in enumerate(session.background[:_MAX_BACKGROUND_JOBS]):
        text = (
            f"{work.kind.capitalize()}: {work.description}, for {format_duration(now - work.since)}"
        )
        yield from _text_rows(f"work{index}/", text)


def _absent_row(absent: Absent, now: float) -> Entry:
    """Return a lost or closed session's row, with a submenu of its actions and details."""
    age = format_duration(now - absent.last_seen)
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
    rows += _text_rows("task", absent.task or "")
    if absent.held_back:
        rows += _text_rows("held", f"Held back: {absent.held_back}.")
    if absent.waits_for:
        rows += _text_rows("waits", f"It waits, since {absent.waits_for}.")
    if absent.error:
        rows += _text_rows("error", f"Not resumed: {absent.error}")
    rows.append(Entry("folder", one_line(paths.with_tilde(absent.cwd), _LINE_WIDTH)))
    rows += _text_rows("flags", " ".join(absent.flags))
    return Entry(f"{absent.host}/{absent.id}", label, children=tuple(rows))


def _name_place_and_task(name: str, session: AnySession) -> str:
    """Return the start of a session's label, such as "api (work:1) · Fix the login"."""
    label = f"{one_line(name, _NAME_WIDTH)} ({one_line(session.place, _NAME_WIDTH)})"
    return f"{label} · {one_line(session.task, _TASK_WIDTH)}" if session.task else label


def _action_rows(session: AnySession) -> Iterator[Entry]:
    """Yield a row for each action that the session offers."""
    for action in offers.offered(session):
        request = Request(action, (session,))
        yield Entry(action.label, request.label, request)


def _text_rows(key_prefix: str, text: str) -> Iterator[Entry]:
    """Wrap the text, and yield a disabled row for each line. Empty text yields no rows.

    A row's key is `key_prefix` and the line's index, such as "hint0".
    """
    for index, line in enumerate(
        textwrap.wrap(one_line(text), _LINE_WIDTH, break_on_hyphens=False)
    ):
        yield Entry(f"{key_prefix}{index}", line)
