"""The menu for a snapshot. Pure."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.continuing import Continue
from tray.actions.dismiss import Dismiss
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.base import paths
from tray.base.text import duration, plain
from tray.config import NOTIFIABLE, Config
from tray.desktop.appearance import Appearance, Entry
from tray.desktop.commands import Simple, Snooze, SwitchMute, SwitchVerdict
from tray.model import Absent, Colour, Session, Snapshot, Subject, Turn, Verdict, wording

MOST_ROWS = 16  # with the rest of the menu, what a small laptop's screen holds
_WIDTH = 58
_SNOOZES = (1800, 7200, 28800)


class Switches(NamedTuple):
    at_login: bool = False
    config: Config = Config()
    muted: frozenset[str] = frozenset()
    snoozed_for: float = 0


def appearance_of(
    snapshot: Snapshot, now: float, switches: Switches = Switches(), prefix: str = ""
) -> Appearance:
    troubled = sum(session.colour is not Colour.GREEN for session in snapshot.sessions)
    title = prefix + wording.summary(snapshot)
    menu = (
        Entry("summary", title),
        *_entries(snapshot, now, switches.muted),
        *_own_entries(switches),
    )
    return Appearance(snapshot.colour, troubled + len(snapshot.lost), title, menu)


def _entries(snapshot: Snapshot, now: float, muted: frozenset[str]) -> Iterator[Entry]:
    for number, trouble in enumerate(snapshot.blind_spots + snapshot.warnings):
        lines = tuple(_wrapped("text", trouble))
        yield Entry(f"trouble{number}", plain(trouble, _WIDTH), None, lines, colour=Colour.AMBER)
    for host in snapshot.hosts:
        if host.state == "unreachable":
            advice = wording.hint_for(Verdict.UNREACHABLE) or ""
            lines = (*_wrapped("error", host.error or ""), *_wrapped("hint", advice))
            yield Entry(
                f"host/{host.name}", f"{host.name} does not answer", None, lines, colour=Colour.RED
            )
    yield Entry("rule1")
    yield from _sessions(snapshot.sessions, now, muted)
    if snapshot.lost:
        everyone = offers.for_all(Dismiss, snapshot.lost)
        rows = (*_absent(snapshot.lost, now), Entry("rule"), Entry("all", "Dismiss all", everyone))
        yield Entry("lost", f"{len(snapshot.lost)} to resume", None, rows, colour=Colour.BLUE)
    if snapshot.closed:
        yield Entry("closed", "Recently closed", None, _absent(snapshot.closed[:MOST_ROWS], now))
    yield Entry("rule2")
    dropped = offers.for_all(Reconnect, snapshot.sessions)
    yield Entry("reconnect", "Reconnect all", dropped if dropped.subjects else None)
    if snapshot.lost:
        ready = offers.for_all(Resume, snapshot.lost)
        yield Entry("resume", "Resume all", ready if ready.subjects else None)
    if (cut_off := offers.for_all(Continue, snapshot.sessions)).subjects:
        yield Entry("continue", "Continue all", cut_off)
    yield Entry("check", "Check now", Simple.CHECK_NOW)


def _own_entries(switches: Switches) -> Iterator[Entry]:
    yield Entry("rule3")
    config, left = switches.config, switches.snoozed_for
    yield Entry(
        "auto",
        "Reconnect automatically",
        Simple.SWITCH_AUTO_RECONNECT,
        checked=config.auto_reconnect,
    )
    snoozes = [Entry(str(s), f"For {duration(s)}", Snooze(s)) for s in _SNOOZES]
    snoozes += [Entry("end", "End the snooze", Snooze(0))] if left else []
    label = f"Snoozed, {duration(left)} left" if left else "Snooze"
    yield Entry("snooze", label, None, tuple(snoozes))
    verdicts = tuple(
        Entry(v, wording.words_for(v), SwitchVerdict(v), checked=v in config.verdicts)
        for v in NOTIFIABLE
    )
    yield Entry("notify", "Notify about", None, verdicts)
    yield Entry("login", "Start at login", Simple.SWITCH_AT_LOGIN, checked=switches.at_login)
    yield Entry("settings", "Settings…", Simple.OPEN_SETTINGS)
    yield Entry("quit", "Quit", Simple.QUIT)


def _sessions(sessions: Sequence[Session], now: float, muted: frozenset[str]) -> Iterator[Entry]:
    """Worst first. When they are too many, the healthy fold away before the others do."""
    accounts = wording.account_labels(sessions)
    listed = wording.under_their_leads(sessions)
    rows = [_session(s, name, now, accounts.get(s.home), s.id in muted) for s, name in listed]
    if len(rows) <= MOST_ROWS:
        yield from rows
        return
    healthy = [row for row in rows if row.colour is Colour.GREEN]
    others = [row for row in rows if row.colour is not Colour.GREEN]
    yield from others[: MOST_ROWS - 2]
    if rest := others[MOST_ROWS - 2 :]:
        yield Entry("more", f"{len(rest)} more", None, _paged(rest), colour=rest[0].colour)
    if healthy:
        label = f"{len(healthy)} healthy"
        yield Entry("healthy", label, None, _paged(healthy), colour=Colour.GREEN)


def _paged(rows: Sequence[Entry], size: int = 25) -> tuple[Entry, ...]:
    if len(rows) <= size:
        return tuple(rows)
    pages = [tuple(rows[start : start + size]) for start in range(0, len(rows), size)]
    return tuple(
        Entry(f"page{number}", f"{plain(page[0].label.partition(' — ')[0], 40)} …", None, page)
        for number, page in enumerate(pages)
    )


def _session(session: Session, name: str, now: float, account: str | None, is_muted: bool) -> Entry:
    place = plain(session.place, 30) + (f", {account}" if account else "")
    state = f"{wording.state_of(session)}, {duration(now - session.since)}"
    children = [
        *_wrapped("detail", session.detail or ""),
        *_wrapped("hint", wording.hint_of(session) or ""),
        *_wrapped("why", session.evidence if session.colour is Colour.GREY else ""),
        Entry("folder", plain(paths.tilde(session.cwd), _WIDTH)),
        Entry("rule"),
        *_actions(session),
    ]
    if session.id:
        children.append(Entry("mute", "Mute", SwitchMute(session.id), checked=is_muted))
    label = f"{plain(name, 32)} ({place}) — {state}{', muted' * is_muted}"
    colour = Colour.GREY if session.stale else session.colour
    return Entry(f"{session.host}/{session.key}", label, None, tuple(children), colour=colour)


def _absent(absentees: Sequence[Absent], now: float) -> tuple[Entry, ...]:
    def row(one: Absent) -> Entry:
        children = (
            *_wrapped("held", f"Held back: {one.held_back}." if one.held_back else ""),
            *_wrapped("error", f"Not resumed: {one.error}" if one.error else ""),
            Entry("folder", plain(paths.tilde(one.cwd), _WIDTH)),
            *_wrapped("flags", " ".join(one.flags)),
            Entry("rule"),
            *_actions(one),
        )
        ago = f"{duration(now - one.last_seen)} ago"
        ago += ", held back" if one.held_back else ""
        ago += ", cut off" if one.turn is Turn.INTERRUPTED else ""
        ago += ", permissions bypassed" if one.bypasses else ""
        label = f"{plain(one.name, 32)} ({plain(one.place, 30)}) — {ago}"
        return Entry(f"{one.host}/{one.id}", label, None, children)

    return _paged([row(one) for one in absentees])


def _actions(subject: Subject) -> Iterator[Entry]:
    for action in offers.offered(subject):
        yield Entry(action.label, action.label, Request(action, (subject,)))


def _wrapped(key: str, text: str) -> Iterator[Entry]:
    for number, line in enumerate(textwrap.wrap(plain(text), _WIDTH, break_on_hyphens=False)):
        yield Entry(f"{key}{number}", line)
