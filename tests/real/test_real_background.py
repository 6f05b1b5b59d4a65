"""Work that a turn leaves running or scheduled."""

import signal

import pytest

from support.world import TRAY, until
from tray import scan
from tray.model import wording

BYPASS = "--dangerously-skip-permissions"


def only():
    (session,) = scan().sessions
    return session


def until_it_runs(kind):
    def has_replied():
        session = only()
        return session.turn == "finished" and kind in [w.kind for w in session.background]

    until(has_replied, only, 60)
    return only()


def start_work(real, pane, kind):
    """Returns what lets the work end."""
    flag = real.world.root / "go"
    waiting = f"until [ -e {flag} ]; do sleep 0.2; done"
    if kind == "shell":
        real.call(pane, "Bash", command=waiting, description="the work", run_in_background=True)
    elif kind == "monitor":
        given = {"description": "the work", "timeout_ms": 600000, "persistent": False}
        real.call(pane, "Monitor", command=waiting, **given)
    else:
        given = {"description": "the work", "subagent_type": "general-purpose"}
        real.call(pane, "Agent", prompt="HOLD go SLOW 0", run_in_background=True, **given)
    return lambda: (flag.touch(), real.service.released.add("go"))


@pytest.mark.parametrize(
    "kind", [pytest.param("shell", marks=pytest.mark.quick), "monitor", "agent"]
)
def test_it_is_shown_and_waited_for_and_its_end_is_told(world, real, kind):
    if kind == "monitor" and real.version < (2, 1, 358):
        pytest.skip("this release has the Monitor tool only behind a feature flag")
    pane = real.start(BYPASS, "--name", "api", "--remote-control")
    tray = world.start_tray()
    let_it_end = start_work(real, pane, kind)

    session = until_it_runs(kind)
    assert wording.state_of(session) == "replied, still running: the work"
    assert wording.summary(scan()) == "1 with background work"
    assert world.cli("wait", "api", "--ignore-background").returncode == 0
    waiting = world.spawn(TRAY, "wait", "api")
    until(lambda: "Waiting for its background work: the work" in waiting.output(), waiting.output)
    assert waiting.poll() is None and "finished" not in tray.output()

    let_it_end()

    assert waiting.wait(60) == 0, waiting.output()
    assert pane.screen().count("Lab reply.") == 2
    until(lambda: ") finished" in tray.output(), tray.output)
    assert only().background == ()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("is_watched", [True, False])
def test_its_loss_is_a_cut_off(world, real, number, is_watched):
    pane = real.start(BYPASS, "--remote-control")
    conversation = real.converse(pane)
    scan()
    start_work(real, pane, "shell")
    until(lambda: real.written(conversation).count('"turn_duration"') == 2, "the reply")
    if is_watched:
        world.start_tray()
        until_it_runs("shell")
    world.reboot(number)
    assert [lost.turn for lost in scan().lost] == ["interrupted"]

    assert world.cli("resume", "--apply").returncode == 0

    if real.version < (2, 1, 358):  # which may tell the model of the loss by itself
        until(lambda: only().turn in ("finished", "interrupted"), only)
        return
    until(lambda: only().activity == "ready", only)
    assert (only().turn, only().colour, only().background) == ("interrupted", "amber", ())
    assert world.cli("wait", conversation).returncode == 1
    assert world.cli("continue", "--apply").returncode == 0
    until(lambda: only().turn == "finished", only)


def test_work_that_ended_before_the_loss_is_no_cut_off(world, real):
    pane = real.start(BYPASS)
    let_it_end = start_work(real, pane, "shell")
    conversation = until_it_runs("shell").id
    let_it_end()
    until(lambda: real.written(conversation).count('"turn_duration"') == 2, "the second reply")

    world.reboot()

    assert [lost.turn for lost in scan().lost] == ["finished"]


def test_send_waits_for_it_too(world, real):
    real.start(BYPASS, "--name", "api")

    sent = world.cli("send", "api", f"BACKGROUND sleep 4; touch {world.root}/done", "--wait")

    assert sent.returncode == 0 and (world.root / "done").exists()


def test_a_schedule_says_when_it_next_runs_and_its_rounds_are_silent(world, real):
    world.configure("[notifications]\nlong_turn_minutes = 0.03")
    pane = real.start(BYPASS, "--name", "api")
    real.call(pane, "CronCreate", cron="* * * * *", prompt="SLOW 3", recurring=True)
    first = until_it_runs("schedule")
    assert wording.state_of(first).startswith("next runs at ")
    assert world.cli("wait", "api", "--timeout", "20").returncode == 0
    tray = world.start_tray()

    until(lambda: only().turn == "working", only, 120)
    until(lambda: only().turn == "idle" and only().scheduled_round, only)

    assert only().next_run > first.next_run and wording.summary(scan()) == "1 scheduled"
    real.say(pane, "SLOW 4")
    until(lambda: ") replied" in tray.output(), tray.output)
    assert tray.output().count("api (") == 1


@pytest.mark.parametrize(
    ("tool", "given", "turn", "left"),
    [
        ("CronCreate", {"cron": "0 4 * * *", "recurring": True}, "finished", ["schedule"]),
        ("ScheduleWakeup", {"delaySeconds": 900, "reason": "CI", "noop": False}, "interrupted", []),
    ],
)
def test_a_cron_job_comes_back_and_a_wake_up_is_cut_off(world, real, tool, given, turn, left):
    real.call(real.start(BYPASS), tool, prompt="Look again", **given)
    until_it_runs("schedule")
    world.reboot()

    assert world.cli("resume", "--apply").returncode == 0

    until(lambda: only().activity == "ready", only)
    assert (only().turn, [work.kind for work in only().background]) == (turn, left)
