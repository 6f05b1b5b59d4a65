import asyncio
from dataclasses import replace

import pytest

from tray.app import display
from tray.desktop import menu
from tray.desktop.session_rows import SessionRows
from tray.model import Absent, Session, Snapshot, Turn, Verdict

IDLE = Session("p1-1", "id", "api", Verdict.CONNECTED, turn=Turn.IDLE)
WORKING = replace(IDLE, turn=Turn.WORKING)
FINISHED = replace(IDLE, turn=Turn.FINISHED)
DROPPED = replace(IDLE, verdict=Verdict.RECONNECTABLE)


def shown_after(*sessions, then_wait_for=0):
    """Return each appearance that is shown as the one session goes through these states."""
    shown = []

    async def run():
        screen = display.Display(shown.append, title_prefix="")
        for session in sessions:
            screen.update(Snapshot((session,)), menu.Switches())
        async with asyncio.timeout(20):
            while len(shown) < then_wait_for:
                await asyncio.sleep(0.01)

    asyncio.run(run())
    return shown


def test_the_icon_follows_every_turn_at_once_and_the_menu_catches_up(monkeypatch):
    monkeypatch.setattr(display, "_CALM_REDRAW_SECONDS", 0.5)

    _, working, finished, caught_up = shown_after(IDLE, WORKING, FINISHED, then_wait_for=4)

    assert "1 working" in working.menu[0].label
    assert finished.icon_state.number == 1 and "1 finished" in finished.title
    assert finished.menu is working.menu and "1 finished" in caught_up.menu[0].label


def test_turns_that_leave_the_icon_as_it_is_are_shown_together(monkeypatch):
    monkeypatch.setattr(display, "_CALM_REDRAW_SECONDS", 0.5)

    shown = shown_after(IDLE, WORKING, IDLE, WORKING, IDLE, then_wait_for=3)

    assert ["1 working" in appearance.title for appearance in shown] == [False, True, False]


@pytest.mark.parametrize(("lost", "seconds"), [(0, 4), (39, 4), (79, 8), (500, 16)])
def test_a_long_menu_follows_turns_less_often(lost, seconds):
    absent = tuple(Absent(str(number), "api", loss="1", last_seen=0) for number in range(lost))

    assert display._calm_redraw_seconds(Snapshot((WORKING,), lost=absent)) == seconds


def test_a_problem_is_in_the_menu_at_once():
    *_, last = shown_after(IDLE, WORKING, FINISHED, DROPPED)

    assert "Remote Control dropped" in last.menu[2].label


def test_a_row_is_made_again_only_if_it_would_differ():
    rows, lost = SessionRows(), Absent("id", "api", loss="1", last_seen=0)

    def row_at(now, absent=lost):
        rows.begin_menu()
        return rows.absent([absent], now)[0]

    first = row_at(60)
    assert row_at(119) is first
    assert "2 min ago" in row_at(120).label
    assert "held back" in row_at(120, replace(lost, held_back="why")).label


def test_the_menu_is_not_empty_before_the_first_scan():
    """GNOME ignores clicks on an icon whose menu was empty when it first asked."""
    assert [row.label for row in menu.starting_appearance().menu][-1] == "Quit"
