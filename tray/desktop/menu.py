"""The menu for a snapshot: who needs the user, the rest by turn, and the switches. Pure.

The menu's row for a session or a trouble, with its fix first in the submenu. Pure.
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
from tray.base.text import duration, plain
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
from tray.model.groups import Group, Sign, group_of, grouped, sign_of, since_of

MOST_ROWS = 14  # GNOME's top level does not scroll, and 768 px must also hold an open submenu
_MOST_CLOSED = 16
_SNOOZES = (1800, 7200, 28800)
_IN_SIGHT = (Group.NEEDS_YOU, Group.RETRYING, Group.ELSEWHERE)


_WIDTH = 48
_QUESTION_WIDTH, _MOST_WORK = 48, 5
_NAME_WIDTH, _TASK_WIDTH, _STATE_WIDTH = 22, 28, 44


class Switches(NamedTuple):
    at_login: bool = False
    config: Config = Config()
    muted: frozenset[str] = frozenset()
    snoozed_for: float = 0


def appearance_of(
    snapshot: Snapshot, now: float, switches: Switches = Switches(), prefix: str = ""
) -> Appearance:
    groups = grouped(snapshot.sessions)
    wanting = len(groups.get(Group.NEEDS_YOU, ())) + len(snapshot.lost)
    number = wanting or len(groups.get(Group.FINISHED, ()))
    icon_state = IconState(snapshot.colour, number, bool(switches.snoozed_for))
    title = prefix + wording.summary(snapshot)
    return Appearance(icon_state, title, _menu(snapshot, now, switches, title))


def _menu(snapshot: Snapshot, now: float, switches: Switches, title: str) -> tuple[Entry, ...]:
    groups: dict[Group, list[Entry]] = {standing: [] for standing in Group}
    in_order = [session for group in grouped(snapshot.sessions).values() for session in group]
    for standing, row in session_rows(in_order, now, switches.muted):
        groups[standing].append(row)
    groups[Group.UNKNOWN] += groups.pop(Group.STALE)
    urgent = list(trouble_rows(snapshot))
    for standing in _IN_SIGHT:
        urgent += groups.pop(standing)
    folds = (
        _fold(wording.tally(s, len(group)), s.name, group) for s, group in groups.items() if group
    )
    rest = (
        *_for_all(snapshot),
        Entry("rule2"),
        *folds,
        *_absent(snapshot, now),
        Entry("rule3"),
        _snooze(switches.snoozed_for),
        Entry("options", "Options", None, tuple(_options(switches))),
        Entry("quit", "Quit", PlainCommand.QUIT),
    )
    room = max(MOST_ROWS - 1 - sum(bool(entry.label) for entry in rest), 1)
    if len(urgent) > room:
        urgent[room - 1 :] = [_fold(f"{len(urgent) - room + 1} more", "more", urgent[room - 1 :])]
    return (Entry("summary", title), Entry("rule1"), *urgent, *rest)


def _fold(label: str, key: str, entries: Sequence[Entry]) -> Entry:
    return Entry(key, label, None, tuple(entries), sign=entries[0].sign)


def _for_all(snapshot: Snapshot) -> Iterator[Entry]:
    for action in (Reconnect, Resume, Continue, MarkRead):
        request = offers.for_all(action, snapshot.lost if action is Resume else snapshot.sessions)
        if request.sessions:
            yield Entry(action.name, action.label_for_all or f"{action.label} all", request)


def _absent(snapshot: Snapshot, now: float) -> Iterator[Entry]:
    if snapshot.lost:
        everyone = Entry("all", "Dismiss all", offers.for_all(Dismiss, snapshot.lost))
        entries = (*absent_row(snapshot.lost, now), Entry("rule"), everyone)
        yield Entry("lost", f"{len(snapshot.lost)} to resume", None, entries, sign=Sign.BLUE)
    if snapshot.closed:
        entries = absent_row(snapshot.closed[:_MOST_CLOSED], now)
        yield Entry("closed", "Recently closed", None, entries)


def _snooze(left: float) -> Entry:
    entries = [Entry("end", "End the snooze", Snooze(0))] if left else []
    entries += [Entry(str(s), f"For {duration(s)}", Snooze(s)) for s in _SNOOZES]
    label = f"Snoozed, {duration(left)} left" if left else "Snooze"
    return Entry("snooze", label, None, tuple(entries))


def _options(switches: Switches) -> Iterator[Entry]:
    config = switches.config
    healing, long_turns = config.auto_reconnect, bool(config.long_turn_seconds)
    yield Entry(
        "auto", "Reconnect automatically", PlainCommand.SWITCH_AUTO_RECONNECT, checked=healing
    )
    yield Entry(
        "long", "Notify when a long turn ends", PlainCommand.SWITCH_LONG_TURNS, checked=long_turns
    )
    verdicts = tuple(
        Entry(v, wording.words_for(v), SwitchVerdict(v), checked=v in config.verdicts)
        for v in NOTIFIABLE
    )
    yield Entry("notify", "Notify about", None, verdicts)
    yield Entry("login", "Start at login", PlainCommand.SWITCH_AT_LOGIN, checked=switches.at_login)
    yield Entry("rule")
    yield Entry("check", "Check now", PlainCommand.CHECK_NOW)
    yield Entry("settings", "Settings…", PlainCommand.OPEN_SETTINGS)


def trouble_rows(snapshot: Snapshot) -> Iterator[Entry]:
    for number, trouble in enumerate(snapshot.blind_spots + snapshot.warnings):
        lines = tuple(_wrapped("text", trouble))
        yield Entry(f"trouble{number}", plain(trouble, _WIDTH), None, lines, sign=Sign.AMBER)
    for host in snapshot.hosts:
        if host.state == "unreachable":
            advice = wording.hint_for(Verdict.UNREACHABLE) or ""
            lines = (*_wrapped("error", host.error or ""), *_wrapped("hint", advice))
            label = f"{host.name} does not answer"
            yield Entry(f"host/{host.name}", label, None, lines, sign=Sign.RED)


def session_rows(
    sessions: Sequence[Session], now: float, muted: Collection[str]
) -> Iterator[tuple[Group, Entry]]:
    """Each with the group that it goes in. A teammate that is well goes in its lead's."""
    accounts, standing = wording.account_labels(sessions), Group.IDLE
    for session, name in wording.under_their_leads(sessions):
        standing = group_of(session) if name == session.title else standing
        account = accounts.get(session.home)
        yield standing, _session(session, name, now, account, session.id in muted)


def _session(session: Session, name: str, now: float, account: str | None, is_muted: bool) -> Entry:
    age, link = duration(now - since_of(session)), wording.link_of(session)
    about = [plain(paths.tilde(session.cwd), _WIDTH), account, link]
    about += [f"named {plain(session.name, 32)}"] if session.folder_name else []
    mute = Mute(session.id or "", not is_muted)
    children = (
        *_actions(session),
        *([Entry("mute", "Mute", mute, checked=is_muted)] if session.id else []),
        Entry("rule"),
        *_wrapped("task", session.task or ""),
        *_wrapped("detail", session.detail or wording.quoted(session)),
        *_background(session, now),
        *_wrapped("hint", wording.hint_of(session) or ""),
        *_wrapped("why", session.evidence if session.colour is Colour.GREY else ""),
        *_wrapped("about", " · ".join(filter(None, about))),
    )
    label = f"{_placed(name, session)} — {_news_of(session)} · {age}{', muted' * is_muted}"
    return Entry(f"{session.host}/{session.key}", label, None, children, sign=sign_of(session))


def _news_of(session: Session) -> str:
    """Return what it asks or has said, and otherwise its state."""
    if session.verdict is Verdict.NEEDS_HUMAN and session.detail and not session.stale:
        asks = "dropped, and asks" if session.colour is Colour.RED else "asks"
        return f"{asks} “{plain(session.detail, _QUESTION_WIDTH)}”"
    if group_of(session) is Group.FINISHED and session.last_words:
        return f"“{plain(session.last_words, _STATE_WIDTH - 2)}”"
    state = wording.state_of(session)
    return plain(state, _STATE_WIDTH) if session.still_running else state


def _background(session: Session, now: float) -> Iterator[Entry]:
    for number, work in enumerate(session.background[:_MOST_WORK]):
        text = f"{work.kind.capitalize()}: {work.description}, for {duration(now - work.since)}"
        yield from _wrapped(f"work{number}/", text)


def absent_row(absentees: Sequence[Absent], now: float) -> tuple[Entry, ...]:
    def row(one: Absent) -> Entry:
        children = (
            *_actions(one),
            Entry("rule"),
            *_wrapped("task", one.task or ""),
            *_wrapped("held", f"Held back: {one.held_back}." if one.held_back else ""),
            *_wrapped("waits", f"It waits, since {one.waits_for}." if one.waits_for else ""),
            *_wrapped("error", f"Not resumed: {one.error}" if one.error else ""),
            Entry("folder", plain(paths.tilde(one.cwd), _WIDTH)),
            *_wrapped("flags", " ".join(one.flags)),
        )
        ago = f"{duration(now - one.last_seen)} ago"
        ago += ", held back" if one.held_back else ""
        ago += ", resume pending" if one.pending else ""
        ago += ", cut off" if one.turn is Turn.INTERRUPTED else ""
        ago += ", permissions bypassed" if one.bypasses else ""
        return Entry(f"{one.host}/{one.id}", f"{_placed(one.title, one)} — {ago}", None, children)

    return tuple(map(row, absentees))


def _placed(name: str, subject: AnySession) -> str:
    label = f"{plain(name, _NAME_WIDTH)} ({plain(subject.place, _NAME_WIDTH)})"
    return f"{label} · {plain(subject.task, _TASK_WIDTH)}" if subject.task else label


def _actions(subject: AnySession) -> Iterator[Entry]:
    for action in offers.offered(subject):
        yield Entry(action.label, action.label_for(subject), Request(action, (subject,)))


def _wrapped(key: str, text: str) -> Iterator[Entry]:
    for number, line in enumerate(textwrap.wrap(plain(text), _WIDTH, break_on_hyphens=False)):
        yield Entry(f"{key}{number}", line)
