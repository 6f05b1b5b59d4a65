"""Sessions that are run as VS Code's panel and the desktop app run them."""

import json
import signal

import pytest

from support.world import need, until
from tray import scan
from tray.judge import facts
from tray.model import hints, wording
from tray.scanning import read_session

BYPASS = "--dangerously-skip-permissions"


def only():
    (session,) = scan().sessions
    return session


@pytest.fixture(autouse=True)
def with_a_status(real):
    if real.version < (2, 1, 358):
        pytest.skip("this release writes no status in an editor")


@pytest.mark.parametrize(
    ("entrypoint", "name"),
    [
        pytest.param("claude-vscode", "VS Code", marks=pytest.mark.quick),
        ("claude-desktop", "Claude Desktop"),
    ],
)
def test_it_is_watched_with_its_question_and_never_opened_twice(world, real, entrypoint, name):
    panel = real.in_editor("--permission-mode", "manual", entrypoint=entrypoint)
    tray = world.start_tray()
    panel.say("RUN touch deployed")

    until(lambda: only().detail == "Run: touch deployed", only)

    session = only()
    assert (session.verdict, session.turn, session.terminal) == ("needs_human", "waiting", name)
    until(lambda: f"app ({name}) is waiting for you" in tray.output(), tray.output)
    assert f"already open in {name}" in world.cli("resume", session.id, "--apply").stdout
    for words in (("restart", session.id, "--apply", "--force"), ("send", session.id, "yes")):
        assert world.cli(*words).returncode == 1
    assert not world.tmux("list-panes", "-a") and panel.process.poll() is None


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_it_is_never_crashed_or_lost(world, real, number):
    world.cli("setup", "--yes")
    panel = real.in_editor(BYPASS)
    panel.say("SLOW 600")
    until(lambda: only().turn == "working", only)

    panel.process.send_signal(number)
    panel.process.wait(30)

    assert (scan().sessions, scan().lost, dict(world.ledger())) == ((), (), {})


def test_its_background_work_is_known_though_its_file_says_idle(world, real):
    panel = real.in_editor(BYPASS)
    given = {"command": "sleep 600", "description": "the build", "run_in_background": True}
    panel.say(f"TOOL Bash {json.dumps(given)}")
    until(lambda: wording.state_of(only()) == "replied, still running: the build", only)
    assert "the build was still running" in world.cli("wait", only().id, "--timeout", "5").stdout

    task = real.written(only().id).partition('"backgroundTaskId":"')[2].partition('"')[0]
    panel.request("stop_task", task_id=task)

    until(lambda: wording.state_of(only()) == "finished", only)
    assert world.cli("mark-read").returncode == 0 and only().turn == "idle"


@pytest.mark.linux_only("it asks `ss`")
def test_a_drop_is_noticed_though_nothing_is_written_down(world, real, monkeypatch):
    need("ss")
    monkeypatch.setattr(read_session, "SILENT_SECONDS", 3)
    monkeypatch.setattr(facts, "GIVEN_UP_SECONDS", 1)
    panel = real.in_editor(BYPASS)
    panel.request("remote_control", enabled=True)
    until(lambda: real.service.listeners and only().verdict == "connected", only, 60)

    real.service.mode = "http404"

    until(lambda: only().verdict == "reconnectable", only, 90)
    assert "cannot type in VS Code" in hints.hint_of(only())
    real.service.mode = "ok"
    panel.request("remote_control", enabled=True)
    until(lambda: only().verdict == "connected", only, 60)


def test_a_lost_conversation_that_goes_on_in_an_editor_is_lost_no_more(world, real):
    conversation = real.converse(real.start())
    scan()
    world.reboot()
    assert len(scan().lost) == 1
    panel = real.in_editor("--resume", conversation)
    assert not scan().lost

    panel.say("Go on here")
    until(lambda: only().turn == "finished", only)
    panel.process.kill(), panel.process.wait()

    assert not scan().lost and [closed.id for closed in scan().closed] == [conversation]


def test_its_conversation_is_not_guessed_to_be_lost(world, real):
    panel = real.in_editor()
    panel.say("hello")
    until(lambda: only().turn == "finished", only)
    world.reboot()
    world.shell()

    assert world.json("resume", "--guess")["guesses"] == []
