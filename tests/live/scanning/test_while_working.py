"""While sessions work, a scan reads only what has changed, and still misses nothing."""

import json
from datetime import UTC, datetime

import pytest

from support.resuming import scan_as_the_tray
from support.world import background_shell, records_of_a_call, until
from tray.actions import runner
from tray.actions.dismiss import Dismiss
from tray.ledger import held_back
from tray.scanning import read_session
from tray.scanning.machine import Machine, Scope
from tray.store.database import Store

REGULAR = Scope(is_thorough=False)


def after_writing(*sessions):
    return Scope(is_thorough=False, changed_files=frozenset(one.path.name for one in sessions))


def calls_of(monkeypatch, owner, name):
    """Return a list that gets the arguments of each call."""
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def append(claude, records):
    now = {"timestamp": datetime.now(UTC).isoformat()}
    with claude.transcript.open("a") as transcript:
        transcript.writelines(json.dumps(record | now) + "\n" for record in records)


@pytest.fixture
def machine(world, monkeypatch):
    monkeypatch.setattr(read_session, "SETTLE_SECONDS", 0)
    return Machine()


def test_only_the_session_whose_file_was_written_is_read(world, machine, monkeypatch):
    asking, _other = world.claude(name="asking"), world.claude(name="other")
    machine.take_snapshot()
    reads = calls_of(monkeypatch, read_session.SessionReader, "read_transcript")
    asking.set(question="Publish?")

    snapshot = machine.take_snapshot(after_writing(asking))

    assert [file.name for _, file in reads] == ["asking"]
    assert [(one.name, one.detail) for one in snapshot.sessions] == [
        ("asking", "Publish?"),
        ("other", None),
    ]
    assert world.ledger()[asking.id].progress.turn == "waiting"


@pytest.mark.parametrize("change", ["a new session", "another conversation", "its end", "a move"])
def test_any_other_change_makes_it_a_whole_scan(world, machine, change):
    claude = world.claude(say="hello")
    machine.take_snapshot()
    if change == "a new session":
        claude = world.claude()
    elif change == "another conversation":
        claude.set(id="after-clear")
    elif change == "its end":
        claude.set(status="busy").kill()
    else:
        claude.pane.tmux("rename-session", "renamed")

    snapshot = machine.take_snapshot(after_writing(claude))

    assert (
        not machine.last_scan().is_partial
        and snapshot.sessions == Machine().take_snapshot().sessions
    )


def test_tool_calls_change_nothing_and_work_among_them_is_found(world, machine):
    claude = world.claude(say="hello", status="busy")
    call, result = records_of_a_call("Read", {}, details={"text": "x" * 50_000})
    result["message"]["content"][0]["content"] = '"backgroundTaskId" ' * 3000
    append(claude, [call, result])
    until(lambda: machine.take_snapshot(REGULAR).sessions[0] is machine.take_snapshot().sessions[0])
    (before,) = machine.take_snapshot(REGULAR).sessions

    append(claude, [call, result] * 3)
    assert machine.take_snapshot(REGULAR).sessions[0] is before

    *started, reply = background_shell("the test suite")["records"]
    title = {"type": "ai-title", "aiTitle": "Fix the login"}
    append(claude, [call, result, *started, call, result, title])
    claude.set(records=[reply], status="shell")
    (session,) = machine.take_snapshot(REGULAR).sessions
    assert [work.description for work in session.background] == ["the test suite"]
    assert session.task == "Fix the login"


def test_a_lost_session_is_checked_again_by_an_action_but_not_by_each_scan(
    world, machine, monkeypatch
):
    lost = world.claude(say="hello")
    scan_as_the_tray()
    world.reboot()
    (before,) = machine.take_snapshot().lost
    decisions = calls_of(monkeypatch, held_back, "decide_hold")
    lost.transcript.unlink()

    assert machine.take_snapshot(REGULAR).lost[0] is before and not decisions
    assert "its transcript is gone" in machine.take_snapshot().lost[0].held_back


def test_dismissing_more_sessions_takes_no_more_scans_or_writes(world, machine, monkeypatch):
    sessions = [world.claude(say="hello") for _ in range(5)]
    scan_as_the_tray()
    world.reboot()
    machine.take_snapshot()
    scans = calls_of(monkeypatch, Machine, "scan_only")
    writes, transaction = [], Store.transaction
    monkeypatch.setattr(
        Store,
        "transaction",
        lambda store, write=True: writes.append(write) or transaction(store, write=write),
    )

    runner.run(Dismiss(machine), [sessions[0].id], apply=True)
    for_one = len(scans), sum(writes)
    scans.clear(), writes.clear()
    outcomes = runner.run(Dismiss(machine), apply=True)

    assert (len(scans), sum(writes)) == for_one and machine.take_snapshot().lost == ()
    assert [outcome.result for outcome in outcomes] == ["done"] * 4
    assert [entry["message"] for entry in machine.action_log.entries(9)] == ["dismissed"] * 5
