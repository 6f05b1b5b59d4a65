"""File events wake the scan. The period is so long here that nothing else can."""

import errno
import os
import shutil
import threading
import time

import pytest
from watchdog.observers import Observer

from support.world import until
from tray import config
from tray.scanning import scanner
from tray.scanning.machine import Machine
from tray.scanning.scanner import FileEvents, Scanner, Schedule

NEVER = "[intervals]\ntmux = 300\nfiles = 60\n"


class Watching:
    def __init__(self, world, settings):
        world.configure(settings)
        self.machine, self.schedule, self.snapshots = Machine(), Schedule(), []
        self.schedule.start()
        self.scanner = Scanner(self.machine, self.schedule, self.snapshots.append)
        until(lambda: self.snapshots, "the first scan")

    def sees(self, condition):
        until(lambda: condition(self.snapshots[-1]), lambda: self.snapshots[-1])

    def sees_worst(self, verdict):
        self.sees(lambda snapshot: snapshot.worst == verdict)

    def comes_to_rest(self):
        def is_at_rest():
            with self.scanner._condition:
                return not (self.scanner._due_at or self.scanner._scan_began_at)

        until(is_at_rest, "the last scan")


@pytest.fixture
def watch(world):
    """Its scans end with the test, since the environment that they read does."""
    made = []
    yield lambda settings=NEVER: made.append(Watching(world, settings)) or made[-1]
    for watching in made:
        watching.schedule.stop()
        until(lambda watching=watching: not watching.scanner._scan_began_at, "the last scan")


def goes_on_waking(watching, claude):
    """More changes than the looks that follow one can account for."""
    for _ in range(3):
        claude.set(question="Go?")
        watching.sees_worst("needs_human")
        claude.set(question="")
        watching.sees_worst("local_only")


def test_in_a_claude_home_that_did_not_exist_yet(world, watch):
    watching = watch()

    goes_on_waking(watching, world.claude())


def test_after_the_folder_was_deleted_and_made_again(world, watch):
    claude, watching = world.claude(), watch()
    goes_on_waking(watching, claude)

    shutil.rmtree(world.claude_home / "sessions")

    goes_on_waking(watching, claude)


def test_through_a_link(world, watch):
    (world.home / "dotfiles").mkdir()
    world.claude_home.symlink_to(world.home / "dotfiles")

    goes_on_waking(watch(), world.claude())


def test_for_settings_that_are_a_link_and_are_saved_by_renaming(world, watch):
    real = world.folder("dotfiles") / "tray.toml"
    real.write_text("")
    config.config_path().parent.mkdir(parents=True)
    config.config_path().symlink_to(real)
    watching = watch()

    for key in ("first", "second", "third"):
        real.with_suffix(".new").write_text(f"{key} = 1")
        real.with_suffix(".new").replace(real)
        watching.sees(lambda snapshot, key=key: key in "".join(snapshot.warnings))


@pytest.mark.parametrize("is_watched_yet", [True, False])
def test_a_dialog_that_is_drawn_after_its_file_was_written_is_read(
    world, watch, monkeypatch, is_watched_yet
):
    follow, has_drawn = FileEvents.follow, threading.Event()
    if not is_watched_yet:
        monkeypatch.setattr(FileEvents, "follow", lambda *a: has_drawn.wait(20) and follow(*a))
    claude, watching = world.claude(), watch()
    watching.sees_worst("local_only")
    scan = watching.machine.take_snapshot

    def scan_and_then_draw(**options):
        snapshot = scan(**options)
        if snapshot.worst == "needs_human" and has_drawn.wait(20):  # or the stand-in draws over it
            with open(claude.pane.get("pane_tty"), "w") as terminal:
                terminal.write("\x1b[2J\x1b[H────\r\n Late?\r\n ❯ 1. Yes")
        return snapshot

    watching.machine.take_snapshot = scan_and_then_draw
    claude.set(status="waiting")
    has_drawn.set()

    watching.sees(lambda snapshot: snapshot.sessions[0].detail == "Late?")


def turns_in(snapshot):
    return {session.name: session.turn for session in snapshot.sessions}


def test_the_start_of_a_turn_gets_no_follow_up_scan(world, watch, monkeypatch):
    claude, watching = world.claude(name="api"), watch()
    watching.comes_to_rest()
    monkeypatch.setattr(scanner, "_FOLLOW_UP_SECONDS", 300)

    claude.set(status="busy")

    watching.sees(lambda snapshot: turns_in(snapshot) == {"api": "working"})
    watching.comes_to_rest()


def test_the_start_of_a_turn_leaves_the_follow_up_of_another_session_due(world, watch, monkeypatch):
    asking, working, watching = world.claude(name="api"), world.claude(name="web"), watch()
    watching.comes_to_rest()
    monkeypatch.setattr(scanner, "_FOLLOW_UP_SECONDS", 300)
    asking.set(status="waiting")
    watching.sees_worst("needs_human")

    working.set(status="busy")

    watching.sees(lambda snapshot: turns_in(snapshot)["web"] == "working")
    until(lambda: min(watching.scanner._due_at.values(), default=0) > time.monotonic() + 200)


def test_where_the_kernel_has_no_watch_to_spare_the_files_are_polled(world, watch, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Observer, "schedule", refuse)

    goes_on_waking(watch("[intervals]\ntmux = 300\nfiles = 0.2"), world.claude())


def test_a_scan_that_is_due_after_the_stop_is_not_reported_as_hung(world, watch, monkeypatch):
    threads_before = set(threading.enumerate())
    watching = watch()
    new_threads = set(threading.enumerate()) - threads_before
    (scanning,) = [thread for thread in new_threads if "_scan_until_stopped" in thread.name]
    watching.schedule.stop()
    watching.scanner.refresh()
    until(lambda: not scanning.is_alive(), "the scans to end")
    monkeypatch.setattr(scanner, "STALE_SECONDS", 0)

    watching.scanner._on_interval()

    assert not watching.snapshots[-1].blind_spots


def test_a_scan_that_hangs_or_fails_is_never_green_and_the_next_one_mends_it(
    world, watch, monkeypatch
):
    monkeypatch.setattr(scanner, "STALE_SECONDS", 0.3)
    world.claude()
    watching, released = watch("[intervals]\ntmux = 0.2"), threading.Event()

    watching.machine.take_snapshot = lambda **_: released.wait(30) / 0
    watching.sees(
        lambda snapshot: snapshot.blind_spots == ("the check of your sessions is taking too long",)
    )
    assert watching.snapshots[-1].colour == "grey" and watching.snapshots[-1].sessions[0].stale
    released.set()
    watching.sees(lambda snapshot: "the check of your sessions failed" in snapshot.blind_spots[0])

    del watching.machine.take_snapshot
    watching.sees(lambda snapshot: snapshot.colour == "green")


def test_after_a_loss_a_session_that_is_slow_to_exit_is_seen_to_go(world, watch, monkeypatch):
    monkeypatch.setattr(scanner, "_AFTER_A_LOSS_SECONDS", 300)
    world.claude(say="hello")
    slow = world.claude(say="hello").set(seconds_to_exit=300)
    watching = watch()
    world.tmux("kill-server")
    watching.sees(lambda snapshot: len(snapshot.lost) == 1)
    # More scans than the files that went, and the first interval, can account for.
    enough = len(watching.snapshots) + 6
    until(lambda: len(watching.snapshots) >= enough, "the scans to go on")

    slow.kill()

    watching.sees(lambda snapshot: len(snapshot.lost) == 2)
