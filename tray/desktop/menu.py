"""The menu for a snapshot: who needs the user, the rest by turn, and the switches. Pure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.continuing import Continue
from tray.actions.dismiss import Dismiss
from tray.actions.mark_read import MarkRead
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.base.text import duration
from tray.config import NOTIFIABLE, Config
from tray.desktop import rows
from tray.desktop.appearance import Appearance, Entry, Glance
from tray.desktop.commands import Simple, Snooze, SwitchVerdict
from tray.model import Snapshot, wording
from tray.model.standing import Sign, Standing, grouped

MOST_ROWS = 14  # GNOME's top level does not scroll, and 768 px must also hold an open submenu
_MOST_CLOSED = 16
_SNOOZES = (1800, 7200, 28800)
_IN_SIGHT = (Standing.NEEDS_YOU, Standing.RETRYING, Standing.ELSEWHERE)


class Switches(NamedTuple):
    at_login: bool = False
    config: Config = Config()
    muted: frozenset[str] = frozenset()
    snoozed_for: float = 0


def appearance_of(
    snapshot: Snapshot, now: float, switches: Switches = Switches(), prefix: str = ""
) -> Appearance:
    groups = grouped(snapshot.sessions)
    wanting = len(groups.get(Standing.NEEDS_YOU, ())) + len(snapshot.lost)
    number = wanting or len(groups.get(Standing.FINISHED, ()))
    glance = Glance(snapshot.colour, number, bool(switches.snoozed_for))
    title = prefix + wording.summary(snapshot)
    return Appearance(glance, title, _menu(snapshot, now, switches, title))


def _menu(snapshot: Snapshot, now: float, switches: Switches, title: str) -> tuple[Entry, ...]:
    groups: dict[Standing, list[Entry]] = {standing: [] for standing in Standing}
    in_order = [session for group in grouped(snapshot.sessions).values() for session in group]
    for standing, row in rows.of_sessions(in_order, now, switches.muted):
        groups[standing].append(row)
    groups[Standing.UNKNOWN] += groups.pop(Standing.STALE)
    urgent = list(rows.of_troubles(snapshot))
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
        Entry("quit", "Quit", Simple.QUIT),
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
        if request.subjects:
            yield Entry(action.name, action.label_for_all or f"{action.label} all", request)


def _absent(snapshot: Snapshot, now: float) -> Iterator[Entry]:
    if snapshot.lost:
        everyone = Entry("all", "Dismiss all", offers.for_all(Dismiss, snapshot.lost))
        entries = (*rows.of_absent(snapshot.lost, now), Entry("rule"), everyone)
        yield Entry("lost", f"{len(snapshot.lost)} to resume", None, entries, sign=Sign.BLUE)
    if snapshot.closed:
        entries = rows.of_absent(snapshot.closed[:_MOST_CLOSED], now)
        yield Entry("closed", "Recently closed", None, entries)


def _snooze(left: float) -> Entry:
    entries = [Entry("end", "End the snooze", Snooze(0))] if left else []
    entries += [Entry(str(s), f"For {duration(s)}", Snooze(s)) for s in _SNOOZES]
    label = f"Snoozed, {duration(left)} left" if left else "Snooze"
    return Entry("snooze", label, None, tuple(entries))


def _options(switches: Switches) -> Iterator[Entry]:
    config = switches.config
    healing, long_turns = config.auto_reconnect, bool(config.long_turn_seconds)
    yield Entry("auto", "Reconnect automatically", Simple.SWITCH_AUTO_RECONNECT, checked=healing)
    yield Entry(
        "long", "Notify when a long turn ends", Simple.SWITCH_LONG_TURNS, checked=long_turns
    )
    verdicts = tuple(
        Entry(v, wording.words_for(v), SwitchVerdict(v), checked=v in config.verdicts)
        for v in NOTIFIABLE
    )
    yield Entry("notify", "Notify about", None, verdicts)
    yield Entry("login", "Start at login", Simple.SWITCH_AT_LOGIN, checked=switches.at_login)
    yield Entry("rule")
    yield Entry("check", "Check now", Simple.CHECK_NOW)
    yield Entry("settings", "Settings…", Simple.OPEN_SETTINGS)
