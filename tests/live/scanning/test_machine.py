"""Looking only reads, and what is recorded belongs to the tray's own rules."""

import contextlib
import sqlite3
import subprocess
import sys
import threading

import pytest

from support.world import until
from tray import DEFAULT_RULES, Rule, Verdict, revive, scan
from tray.base import processes
from tray.ledger.states import Event
from tray.scanning.machine import Machine

LONG = "one\r\ntwo " * 1000


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.quick
def test_a_look_writes_nothing_and_record_writes_what_it_saw(world):
    crashed, running, machine = world.claude(say="hello"), world.claude(), Machine()
    assert len(machine.scan_only().snapshot.sessions) == 2 and not world.state.exists()
    machine.take_snapshot()
    crashed.kill(), running.set(link="dropped")
    before = contents(world.state)

    look = machine.scan_only()

    assert [session.verdict for session in look.snapshot.sessions] == ["no_claude", "reconnectable"]
    assert contents(world.state) == before
    assert machine.save(look) and world.ledger()[crashed.id].state == "crashed"


def test_a_look_leaves_even_a_damaged_store_where_it_is(world):
    world.claude()
    scan()
    (world.state / "store.sqlite").write_bytes(b"not a database" * 100)
    before = contents(world.state)

    assert Machine().scan_only().snapshot.sessions and contents(world.state) == before


def test_an_old_look_does_not_undo_what_another_process_wrote_since(world):
    claude, machine = world.claude(say="hello"), Machine()
    machine.take_snapshot()
    claude.kill()
    look = machine.scan_only()
    scan()
    Machine().ledger.note_event(claude.id, Event.DISMISSED)

    assert not machine.save(look) and world.ledger()[claude.id].state == "closed"


def test_nothing_is_asked_under_the_write_lock_of_a_dead_server_behind_a_hung_tmux(
    world, monkeypatch
):
    server, machine, locked = world.claude("remote-control"), Machine(), []
    machine.take_snapshot()
    server.set(die="[09:00:28] Error: Persistent errors for 10 minutes, giving up.").gone()
    tmux = int(server.pane.get("pid"))

    def is_locked():
        with contextlib.closing(sqlite3.connect(machine.store.path, timeout=0)) as database:
            try:
                database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    def watched(function):
        def call(*arguments, **options):
            if threading.current_thread() is threading.main_thread():  # the one that writes
                locked.append(is_locked())
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(subprocess, "Popen", watched(subprocess.Popen))
    monkeypatch.setattr(processes, "by_pid", watched(processes.by_pid))

    with world.frozen(tmux):
        assert machine.take_snapshot().blind_spots
    until(lambda: machine.take_snapshot().worst == "server_mode", "its last words to be read")

    assert locked and not any(locked)


def test_a_programs_own_rules_change_nothing_that_the_tray_remembers(world):
    world.claude(link="dropped")
    before, stored = scan().sessions[0], contents(world.state)

    (own,) = scan([Rule(Verdict.LOCAL_ONLY, lambda _: "mine")]).sessions

    assert (own.verdict, own.evidence) == ("local_only", "mine")
    assert scan().sessions[0].since == before.since and contents(world.state) == stored


@pytest.mark.parametrize("rule", [Rule(Verdict.CONNECTED, lambda _: 1 / 0), Rule("mine", repr)])
def test_a_rule_that_fails_makes_a_session_unknown_and_nothing_else(world, rule):
    crashed, dropped = world.claude(name="a", say="hello"), world.claude(name="b", link="dropped")
    scan()
    crashed.kill()

    sessions = scan([rule, *DEFAULT_RULES]).sessions

    assert [(s.name, s.verdict) for s in sessions] == [("a", "unknown"), ("b", "unknown")]
    assert all("one of your rules failed" in session.evidence for session in sessions)
    assert not revive([dropped.id], apply=True, rules=[rule])[0].ok
    assert dropped.keys_received() == b"" and world.ledger()[dropped.id].state == "running"


def test_a_server_in_a_folder_named_like_claude_code_is_no_session(world):
    script, node = world.folder("my-claude-code") / "server.js", world.root / "node"
    script.write_text("print('listening'); input()")
    node.symlink_to(sys.executable)
    pane = world.shell()
    pane.say(f"{node} {script}")
    pane.shows("listening")

    assert scan().sessions == ()


@pytest.mark.macos
def test_an_argument_is_recorded_byte_for_byte(world):
    pane = world.pane("work", "claude", "--name", LONG)
    claude = world.only_stand_in(pane).set()
    scan()

    assert world.ledger()[claude.id].launch.flags == ("--name", LONG)
