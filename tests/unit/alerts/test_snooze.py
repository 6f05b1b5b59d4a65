"""A snooze holds back all that the tray would say by itself, and loses none of it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from support.captures import NAMES, observation
from tray import Snapshot
from tray.alerts import messages
from tray.alerts.notifier import Notifier
from tray.config import Config
from tray.judge.describe import describe
from tray.model import Absent, ScanWarning, WarningKind
from tray.scanning.machine import Machine

PAST_EVENT = Snapshot(scan_warnings=(ScanWarning(WarningKind.PAST_EVENT, "the store was moved"),))
OPEN_TWICE = Snapshot(scan_warnings=(ScanWarning(WarningKind.OPEN_TWICE, "api is open twice"),))
HELD_BACK = Snapshot(lost=(Absent("id1", "api", loss="1", held_back="without its sandbox"),))


def new_release():
    name = next(name for name in NAMES if observation(name).file)
    session, _ = describe(observation(name, version="9.0.0", status="dreaming"))
    return Snapshot((session,))


@pytest.mark.parametrize(
    ("during", "after", "title"),
    [
        (OPEN_TWICE, OPEN_TWICE, "A conversation is open twice"),
        (PAST_EVENT, Snapshot(), "claude-tray has a problem"),
        (HELD_BACK, HELD_BACK, "1 session was running before it was lost"),
        (new_release(), new_release(), "claude-tray cannot read Claude Code 9.0.0"),
    ],
)
def test_it_is_shown_once_when_the_snooze_ends(world, during, after, title):
    titles = []
    outlet = SimpleNamespace(
        notify=lambda _id, message, *_: titles.append(message.title), withdraw=lambda _id: None
    )
    notifier = Notifier(Machine().notes, outlet)
    config = replace(Config(), resume="auto", verdicts=frozenset())

    notifier.quiet.snooze(600)
    for second in range(20):
        notifier.update(during, config, second, shutting_down=False)
    assert titles == []

    notifier.quiet.snooze(0)
    for second in range(20, 40):
        notifier.update(after, config, second, shutting_down=False)
    assert titles == [title]


def test_a_hint_that_is_given_once_is_not_spent_during_a_snooze(world):
    shown = []
    notifier = Notifier(Machine().notes, SimpleNamespace(notify=lambda *call: shown.append(call)))

    notifier.quiet.snooze(600)
    notifier.notify_once("no tray", messages.NO_TRAY_ON_GNOME)
    assert not shown

    notifier.quiet.snooze(0)
    notifier.notify_once("no tray", messages.NO_TRAY_ON_GNOME)
    assert len(shown) == 1
