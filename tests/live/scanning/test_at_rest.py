"""A tray that keeps running repeats no work for a session at rest, and still misses no change."""

import json
import time

import pytest

from support.world import until
from tray.claude.transcripts.conversation import TaskReader
from tray.model import wording
from tray.scanning import read_session
from tray.scanning.machine import Machine


def only_session(machine):
    (session,) = machine.take_snapshot().sessions
    return session


def once_at_rest(machine):
    """Return the session once two scans in a row have reused how it was judged."""

    def reused():
        first, *later = [only_session(machine) for _ in range(3)]
        return all(session is first for session in later) and first

    return until(reused)


@pytest.fixture
def let_pass(monkeypatch):
    """Return a function that moves this process's wall clock on."""
    real_time = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real_time() + seconds)


@pytest.fixture(autouse=True)
def long_start(monkeypatch):
    monkeypatch.setattr(read_session, "_START_SECONDS", 600)


def test_a_connected_session_is_not_judged_again_when_its_start_is_over(world, let_pass):
    world.claude(say="hello")
    machine = Machine()
    once_at_rest(machine)
    let_pass(300)
    before = once_at_rest(machine)

    let_pass(900)

    assert only_session(machine).observation is before.observation


def test_one_that_never_writes_its_file_stops_counting_as_starting(world, let_pass):
    world.claude().path.unlink()
    machine = Machine()
    let_pass(300)
    for _ in range(3):
        assert wording.summary(machine.take_snapshot()) == "1 starting"

    let_pass(900)

    assert wording.summary(machine.take_snapshot()) == "1 unknown"


def test_a_transcript_is_read_again_only_once_it_has_changed(world, monkeypatch):
    claude, machine = world.claude(say="hello"), Machine()
    reads, read = [], TaskReader.read
    monkeypatch.setattr(TaskReader, "read", lambda self: reads.append(self) or read(self))

    def scan_reads_nothing():
        reads.clear()
        machine.take_snapshot()
        return not reads

    until(scan_reads_nothing)

    with claude.transcript.open("a") as transcript:
        transcript.write(json.dumps({"type": "ai-title", "aiTitle": "Fix the login"}) + "\n")

    assert only_session(machine).task == "Fix the login"
