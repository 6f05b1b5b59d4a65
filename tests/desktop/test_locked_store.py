"""The tray keeps responding while another process holds the store's write lock."""

import contextlib
import sqlite3
import sys

import pytest

from support.world import until
from tray.alerts.notifier import SnoozeAndMutes
from tray.scanning.machine import Machine

# The real tray gives up on the lock after 3 s. This one waits for longer than the test does, so
# that a write on the event loop fails the test however fast or slow the machine is.
PATIENT_TRAY = """
import runpy, sqlite3
connect = sqlite3.connect
sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options | {"timeout": 600})
runpy.run_module("tray", run_name="__main__")
"""


@contextlib.contextmanager
def write_lock(world):
    with contextlib.closing(sqlite3.connect(world.state / "store.sqlite", timeout=20)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def middle_click_the_icon(desktop):
    method = "org.kde.StatusNotifierItem.SecondaryActivate"
    desktop.call(desktop.item(), "/StatusNotifierItem", method, "ii", 0, 0)


@pytest.mark.parametrize("ending", ["Quit", "SIGTERM"])
def test_the_menu_works_while_the_store_is_locked_and_no_write_is_lost(world, desktop, ending):
    claude = world.claude(name="api", say="hello", question="Go?")
    tray = world.spawn(sys.executable, "-c", PATIENT_TRAY, "run")
    desktop.turns("amber")
    until(lambda: claude.id in world.ledger() and world.ledger()[claude.id].run.tray, "the record")

    with write_lock(world):
        middle_click_the_icon(desktop)  # Next, which stores the session that it goes to
        desktop.click("api", "Mute")
        until(lambda: desktop.entry("api", "Mute")["toggle-state"], "the mute in the menu")
        desktop.click("Snooze", "For 30 min")
        desktop.click("Snoozed", "End the snooze")
        until(lambda: not desktop.entry("Snoozed"), "the end of the snooze in the menu")
        if ending == "Quit":
            desktop.click("Quit")
        else:
            tray.terminate()
        assert desktop.entry("Quit") and tray.poll() is None

    assert tray.wait(20) == 0 and "Traceback" not in tray.output()
    notes, run = Machine().notes, world.ledger()[claude.id].run
    assert notes.get("round") and SnoozeAndMutes(notes).muted == {claude.id}
    assert not SnoozeAndMutes(notes).snoozed_for, "the writes were made out of order"
    if ending == "Quit":
        assert not run.tray
    else:
        assert run.tray and run.tray_ended_at
