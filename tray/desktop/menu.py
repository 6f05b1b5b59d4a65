"""This module works out the icon's state, the tooltip and the menu for a snapshot. It does no I/O.

From top to bottom, the menu has the summary, the urgent rows, the actions for all sessions, a
submenu for each other group, the sessions that are outdated or do not run, and then Snooze, Options
and Quit. `session_rows.py` makes the row of a session, and `planned_rows.py` those about updating,
parking and rebooting.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.dismiss import Dismiss, MarkRead
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.base.text import format_duration, one_line
from tray.config import NOTIFIABLE, Config
from tray.desktop import planned_rows
from tray.desktop.commands import (
    Appearance,
    Entry,
    IconState,
    PlainCommand,
    Snooze,
    SwitchVerdict,
)
from tray.desktop.session_rows import LINE_WIDTH, SessionRows, text_rows
from tray.model import Colour, Snapshot, Verdict, hints, wording
from tray.model.groups import Group, Sign, sessions_by_group

# GNOME's top level does not scroll, and 768 px must also hold an open submenu.
MAX_TOP_LEVEL_ROWS = 14
_MAX_CLOSED_SESSIONS = 16
_SNOOZE_SECONDS = (1800, 7200, 28800)

# The sessions of these groups are listed at the top level. Every other group gets a submenu.
_URGENT_GROUPS = (Group.NEEDS_YOU, Group.RETRYING, Group.ELSEWHERE)


class Switches(NamedTuple):
    """The current values of everything that the user can turn on or off in the menu."""

    at_login: bool = False
    config: Config = Config()
    muted: frozenset[str] = frozenset()  # session ids
    snoozed_for: float = 0  # the seconds that are left of the snooze
    awaited_reboots: frozenset[str] = frozenset()  # the hosts with "Tell me when it is safe"


def build_appearance(
    snapshot: Snapshot,
    now: float,
    switches: Switches = Switches(),
    prefix: str = "",
    session_rows: SessionRows | None = None,
) -> Appearance:
    """Return the icon's state, the title and the menu.

    `now` is the Unix time from which ages are counted. `prefix`, such as "Demo: ", goes before the
    title, which serves as the tooltip and begins the menu's summary row. Pass the same
    `session_rows` each time, so that only the rows that differ are made again.
    """
    session_rows = session_rows or SessionRows()
    session_rows.begin_menu()
    title = title_of(snapshot, prefix)
    top_level = _top_level(snapshot, now, switches, title=title, session_rows=session_rows)
    return Appearance(icon_state_of(snapshot, switches), title, top_level)


def starting_appearance() -> Appearance:
    """Return what is shown until the first scan is done.

    The menu must not be empty: GNOME would then ignore every click, and never fetch it again.
    """
    title = "Looking for sessions"
    rows = (Entry("summary", title), Entry("rule1"), Entry("quit", "Quit", PlainCommand.QUIT))
    return Appearance(IconState(Colour.GREY), title, rows)


def icon_state_of(snapshot: Snapshot, switches: Switches) -> IconState:
    """Return the colour of the icon, and what its badge shows."""
    groups = sessions_by_group(snapshot.sessions)
    needing_user = len(groups.get(Group.NEEDS_YOU, ())) + len(snapshot.lost)
    finished = len(groups.get(Group.FINISHED, ()))
    return IconState(
        snapshot.colour, number=needing_user or finished, is_snoozed=bool(switches.snoozed_for)
    )


def title_of(snapshot: Snapshot, prefix: str) -> str:
    """Return the tooltip, which is the prefix and a summary of the sessions."""
    return prefix + wording.summary(snapshot)


def _top_level(
    snapshot: Snapshot, now: float, switches: Switches, *, title: str, session_rows: SessionRows
) -> tuple[Entry, ...]:
    """Return the menu's top level, with `title` in its first row.

    Urgent rows that do not fit in `MAX_TOP_LEVEL_ROWS` move into a submenu labelled "N more".
    """
    rows_by_group = session_rows.running_by_group(snapshot.sessions, now, switches.muted)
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
        *planned_rows.update_submenu(snapshot),
        *_absent_submenus(snapshot, now, session_rows),
        Entry("rule3"),
        _snooze_submenu(switches.snoozed_for),
        Entry("options", "Options", children=tuple(_option_rows(switches))),
        Entry("quit", "Quit", PlainCommand.QUIT),
    )

    # Separators do not count as rows. The extra row is the summary.
    rows_taken = 1 + len([row for row in lower_rows if row.label])
    urgent_rows = _fit_rows(urgent_rows, limit=max(MAX_TOP_LEVEL_ROWS - rows_taken, 1))
    summary = planned_rows.summary_row(snapshot, title, switches.awaited_reboots)
    return (summary, Entry("rule1"), *urgent_rows, *lower_rows)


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


def _absent_submenus(snapshot: Snapshot, now: float, session_rows: SessionRows) -> Iterator[Entry]:
    """Yield a submenu each for the lost, the parked and the closed sessions, unless empty.

    Only the first `_MAX_CLOSED_SESSIONS` closed sessions are listed.
    """
    if snapshot.lost:
        rows = session_rows.absent(snapshot.lost, now)
        rows.append(Entry("rule"))
        rows.append(Entry("all", "Dismiss all", offers.for_all(Dismiss, snapshot.lost)))
        yield Entry("lost", f"{len(snapshot.lost)} to resume", children=tuple(rows), sign=Sign.BLUE)
    if snapshot.parked:
        rows = session_rows.absent(snapshot.parked, now)
        yield Entry("parked", f"{len(snapshot.parked)} parked", children=tuple(rows))
    if snapshot.closed:
        rows = session_rows.absent(snapshot.closed[:_MAX_CLOSED_SESSIONS], now)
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
        label = one_line(problem, LINE_WIDTH)
        details = tuple(text_rows("text", problem))
        yield Entry(f"trouble{index}", label, children=details, sign=Sign.AMBER)

    for host in snapshot.hosts:
        if host.state == "unreachable":
            label = f"{host.name} does not answer"
            hint = hints.hint_for(Verdict.UNREACHABLE) or ""
            details = (*text_rows("error", host.error or ""), *text_rows("hint", hint))
            yield Entry(f"host/{host.name}", label, children=details, sign=Sign.RED)
