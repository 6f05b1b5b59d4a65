"""What the tray says of a session's task, question and turn."""

import pytest

from support.world import TRAY, until
from tray import scan
from tray.actions.offers import offered
from tray.model import wording
from tray.scanning import outages
from tray.scanning.machine import Machine

MANUAL = "--permission-mode", "default"


def only():
    (session,) = scan().sessions
    return session


def test_the_task_is_claude_codes_title_and_outlasts_the_session(world, real):
    real.service.title = "Flaky checkout test"
    real.say(real.start(), "Please fix the flaky test of the checkout")
    until(lambda: only().task == "Flaky checkout test", only)

    world.reboot()

    assert [lost.task for lost in scan().lost] == ["Flaky checkout test"]
    assert b"Please fix" not in (world.state / "store.sqlite").read_bytes()


def test_each_dialog_says_what_it_asks(world, real):
    pane = real.start(*MANUAL, "--remote-control")
    long = "PGPASSWORD=PLANT psql -c 'DELETE FROM orders'" + " && ./reindex.sh --all" * 12
    options = [{"label": name, "description": name} for name in ("Postgres", "MySQL")]
    question = {"question": "Which one?", "header": "Which", "options": options}
    subagent = {"prompt": "RUN touch inner", "subagent_type": "general-purpose"}

    for tool, given, start in (
        ("Bash", {"command": long, "description": "Tidy"}, "Tidy: PGPASSWORD=*** psql -c 'DELETE"),
        ("Write", {"file_path": f"{world.folder('app')}/a.py", "content": "x"}, "Write a.py"),
        ("AskUserQuestion", {"questions": [question | {"multiSelect": False}]}, "Which one?"),
        ("Agent", subagent | {"description": "Review"}, "Run: touch inner"),
    ):
        until(lambda: only().activity == "ready", only)
        real.call(pane, tool, **given)
        until(lambda start=start: (only().detail or "").startswith(start), only)
        assert "PLANT" not in world.cli("status", "--json").stdout
        real.answer(pane, "Escape")


def test_a_weekly_limit_is_a_limit_though_its_menu_is_open(world, real):
    pane = real.start()  # with Remote Control, Claude Code opens no menu
    real.say(pane, "WEEKLY")
    pane.shows("What do you want to do?")

    until(lambda: only().verdict == "api_stalled" and only().activity == "gate", only)

    assert wording.state_of(only()).startswith("usage limit until ")
    assert only().refusal == "a dialog is open"
    assert "Continue" not in [action.label for action in offered(only())]


@pytest.mark.parametrize("has_a_screen", [True, False])
def test_a_turn_that_ends_behind_a_side_answer_has_finished(world, real, has_a_screen, monkeypatch):
    if real.version < (2, 1, 358):
        pytest.skip("this release gives no side answer while it waits for the model")
    if not has_a_screen:
        monkeypatch.setattr("tray.scanning.read_session.SessionReader.find_pane", lambda *_: None)
        monkeypatch.setattr("tray.terminal.ttys.last_input_time", lambda _: 0)
    pane = real.start()
    real.say(pane, "HOLD reply SLOW 0")
    real.say(pane, "/btw what is it")
    pane.shows("to fork")
    real.service.released.add("reply")

    until(lambda: real.file(pane)["status"] == "waiting" and only().turn == "finished", only)

    assert only().verdict == "local_only" and only().refusal
    real.answer(pane, "Escape")
    real.say(pane, "/model")
    until(lambda: only().verdict == "needs_human", only)


def test_a_turn_that_ends_at_a_call_which_auto_mode_blocked_needs_you(world, real):
    pane = real.start("--permission-mode", "auto")
    real.say(pane, "RUN curl -X DELETE https://shop.invalid/orders")

    until(lambda: only().verdict == "needs_human", lambda: (only(), pane.screen()), 60)

    assert (
        only().detail == "Auto mode blocked this. Run: curl -X DELETE https://shop.invalid/orders"
    )
    assert world.cli("wait", only().id).returncode == 1
    real.say(pane, "Leave it")
    until(lambda: (only().verdict, only().turn) == ("local_only", "finished"), only)


def test_a_quick_reply_to_the_phone_counts_as_seen(world, real):
    pane = real.start("--remote-control")
    conversation = real.converse(pane)
    until(lambda: only().turn == "finished" and real.service.listeners, only)

    real.service.from_the_phone.append("Thanks")

    until(lambda: real.written(conversation).count('"turn_duration"') == 2, "the reply")
    until(lambda: only().turn == "idle", only)
    real.say(pane, "And from here")
    until(lambda: only().turn == "finished", only)


def test_an_outage_is_noticed_through_the_sessions_own_proxy(world, real, monkeypatch):
    for pause in ("USUAL_PAUSE", "PAUSE_AFTER_A_FAILURE", "PAUSE_IN_AN_OUTAGE"):
        monkeypatch.setattr(outages, pause, 0.3)
    real.start("--remote-control")
    monkeypatch.delenv("HTTPS_PROXY"), monkeypatch.delenv("NODE_EXTRA_CA_CERTS")
    machine = Machine()

    def colour_as_a_tray_sees_it():
        now = machine.take_snapshot()
        observations = [session.observation for session in now.sessions]
        machine.outages.probe_due_routes(observations, machine.settings.config.probe_url)
        return now.colour

    until(lambda: colour_as_a_tray_sees_it() and machine.notes.members("service answered"))
    real.service.mode = "down"

    until(lambda: colour_as_a_tray_sees_it() == "grey", machine.take_snapshot)
    (row,) = world.json("status")["sessions"]
    assert (row["verdict"], row["link"]) == ("unknown", "unknown")
    real.service.mode = "ok"
    until(lambda: colour_as_a_tray_sees_it() == "green", machine.take_snapshot, 60)


def test_the_icon_stays_green_while_a_session_starts_connects_and_exits(world, real):
    real.start()
    watch = world.spawn(TRAY, "watch", "--format", "waybar")
    until(lambda: "green" in watch.output(), watch.output)

    pane = real.start("--remote-control")
    real.say(pane, "/exit")
    until(lambda: len(scan().sessions) == 1)
    real.start()

    until(lambda: watch.output().splitlines()[-1].count("2 sessions"), watch.output)
    assert all('"class": "green"' in line for line in watch.output().splitlines()), watch.output()
