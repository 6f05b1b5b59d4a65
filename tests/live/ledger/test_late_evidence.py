"""What became of a session, where the signs are late, swept away or another machine's."""

import json
import signal
import time

import pytest

from support.desktop import Desktop
from support.resuming import add_to, lose, results
from support.world import TRAY, need, until
from tray import restore, scan
from tray.base import processes, this_computer
from tray.claude.transcripts import jsonl
from tray.ledger import states
from tray.scanning.machine import Machine


def ids(absentees):
    return [one.id for one in absentees]


def later(monkeypatch, seconds):
    now, uptime = time.time, processes.uptime
    monkeypatch.setattr(time, "time", lambda: now() + seconds)
    monkeypatch.setattr(processes, "uptime", lambda: uptime() + seconds)


@pytest.mark.parametrize(("seconds", "is_lost"), [(10, True), (90, True), (130, False)])
@pytest.mark.parametrize("is_watched", [False, True])
def test_an_ending_is_a_loss_if_tmux_follows_within_two_minutes(
    world, monkeypatch, seconds, is_lost, is_watched
):
    monkeypatch.setattr(states, "SETTLE_SECONDS", 0)
    claude, machine = world.claude(say="hello"), Machine()
    if is_watched:
        machine.ledger.start_watching()
    machine.take_snapshot()
    claude.kill(signal.SIGTERM)
    assert ids(machine.take_snapshot().closed) == [claude.id]
    later(monkeypatch, seconds)
    if is_watched:
        machine.take_snapshot()

    world.reboot()
    later(monkeypatch, 3600 if is_watched else 0)

    assert ids(scan().lost) == [claude.id] * is_lost


@pytest.mark.linux_only("the logout is an X server's end")
def test_a_logout_that_the_tray_outlives_is_a_loss(world):
    need("Xvfb")
    desktop = Desktop(world).start()
    outside = world.outside_tmux(say="hello")
    world.start_tray()
    until(world.ledger, "the record")

    desktop.display.terminate()
    outside.kill(signal.SIGHUP)

    until(lambda: world.ledger()[outside.id].state == "lost", "the loss")


def test_a_kill_whose_file_was_swept_is_a_crash_where_the_hook_saw_no_end(world):
    world.claude_home.mkdir()
    world.cli("setup", "--yes")
    claude = world.claude(say="hello")
    event = json.dumps({"session_id": claude.id, "source": "startup"})
    world.run(TRAY, "hook", input=event, env={"CLAUDE_PID": str(claude.pid)})
    scan()
    claude.kill()
    claude.path.unlink()

    assert scan().worst == "no_claude"


@pytest.mark.parametrize("is_emptied", [False, True])
def test_one_with_no_messages_is_started_afresh_in_its_place(world, is_emptied):
    claude = world.claude("--verbose", **{"say": "hello"} if is_emptied else {})
    scan()
    world.reboot()
    if is_emptied:
        claude.transcript.write_bytes(b"\0" * 200)

    (outcome,) = restore(apply=True)

    (session,) = scan().sessions
    assert "as a new conversation" in outcome.message and restore(apply=True) == []
    assert (session.position, world.find(session.id).arguments) == ("work:0.0", ["--verbose"])


def test_one_that_is_dismissed_after_a_week_is_kept_for_another(world, monkeypatch):
    claude = lose(world)
    scan()
    later(monkeypatch, 9 * 86400)
    Machine().ledger.note_dismissals([claude.id])

    later(monkeypatch, 6 * 86400)
    assert ids(scan().closed) == ids(scan().closed) == [claude.id]
    later(monkeypatch, 2 * 86400)
    assert scan().closed == ()


def test_the_history_is_read_once_and_only_as_far_back_as_matters(world, monkeypatch):
    old = json.dumps({"display": "x" * 200, "timestamp": 1e12, "sessionId": "old"})
    add_to(world, ".claude/history.jsonl", "\n".join([old] * 20_000))
    sessions = [world.claude(say="hello") for _ in range(4)]
    scan()
    sessions[0].exit()
    world.reboot()
    read, pread, history = [], jsonl.os.pread, (world.claude_home / "history.jsonl").stat()

    def counted(descriptor, size, offset):
        is_the_history = jsonl.os.path.samestat(jsonl.os.fstat(descriptor), history)
        read.append(size * is_the_history)
        return pread(descriptor, size, offset)

    monkeypatch.setattr(jsonl.os, "pread", counted)

    assert ids(scan().closed) == [sessions[0].id]
    assert 0 < sum(read) < 50_000


def test_two_machines_that_share_a_home_each_keep_to_their_own(world, monkeypatch):
    monkeypatch.setattr(this_computer, "machine_id", lambda: "aaaa desk")
    claude = world.claude(say="hello", link="dropped")
    scan()
    before = dict(world.ledger())
    world.reboot()  # from the other machine, none of its processes can be seen
    monkeypatch.setattr(this_computer, "machine_id", lambda: "bbbb laptop")

    assert (scan().lost, restore(apply=True), world.ledger()) == ((), [], before)
    assert "ran on desk" in restore([claude.id], apply=True)[0].refusal


@pytest.mark.parametrize("now", ["aaaa renamed", "cccc desk"])
def test_a_machine_with_a_new_name_or_id_keeps_its_sessions(world, monkeypatch, now):
    monkeypatch.setattr(this_computer, "machine_id", lambda: "aaaa desk")
    lose(world)
    monkeypatch.setattr(this_computer, "machine_id", lambda: now)

    assert results(restore(apply=True)) == ["done"]
