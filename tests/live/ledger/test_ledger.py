import json
import signal
import time

import pytest

from support.world import TRAY, until
from tray import restore, scan
from tray.base import processes
from tray.scanning.machine import Machine


def recorded(world, *flags, **state):
    claude = world.claude(*flags, say="hello", **state)
    scan()
    return claude


def ids(absentees):
    return [one.id for one in absentees]


def hook(world, claude, entrypoint="cli", **event):
    server = world.tmux("display", "-p", "#{socket_path},#{pid},0")
    env = {"CLAUDE_PID": str(claude.pid), "CLAUDE_CODE_ENTRYPOINT": entrypoint}
    env |= {"TMUX": server, "TMUX_PANE": claude.pane.id}
    done = world.run(TRAY, "hook", input=json.dumps({"session_id": claude.id} | event), env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.quick
def test_closed_on_purpose_before_a_shutdown_stays_closed(world):
    closed, kept = recorded(world), recorded(world)
    closed.exit()

    world.reboot(signal.SIGTERM)

    assert (ids(scan().lost), ids(scan().closed)) == ([kept.id], [closed.id])


def test_closed_yesterday_and_resumed_today_comes_back(world):
    first = recorded(world)
    first.exit()
    scan()
    recorded_again = world.claude("--resume", first.id)
    scan()

    world.reboot()

    assert ids(scan().lost) == [recorded_again.id]


def test_idle_for_hours_and_then_a_power_cut_comes_back(world, monkeypatch):
    claude, later = recorded(world), time.time() + 30 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    world.reboot()

    assert [(outcome.id, outcome.result) for outcome in restore()] == [(claude.id, "planned")]


def test_one_that_is_already_open_elsewhere_is_skipped(world):
    lost = recorded(world)
    world.reboot()
    world.claude("--resume", lost.id, session="elsewhere")
    before = world.stand_ins()

    (outcome,) = restore([lost.id], apply=True)

    assert outcome.result == "skipped" and "already open in elsewhere" in outcome.message
    assert world.stand_ins() == before


@pytest.mark.quick
def test_a_crash_is_no_claude_until_it_is_dismissed(world):
    claude = recorded(world)
    claude.kill()

    (session,) = scan().sessions
    assert (session.id, session.verdict, session.pane) == (claude.id, "no_claude", claude.pane.id)
    claude.path.unlink()  # as the next claude does
    assert scan().worst == "no_claude"
    assert world.cli("dismiss", claude.id[:6]).returncode == 0
    assert (scan().sessions, ids(scan().closed)) == ((), [claude.id])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_scan_while_tmux_is_dying_keeps_the_records(world, number):
    claude = recorded(world)
    claude.kill(number)
    scan()

    world.reboot()

    assert ids(scan().lost) == [claude.id]


def test_a_new_boot_id_means_lost_whatever_now_has_the_pid(world, monkeypatch):
    claude = recorded(world)
    claude.path.unlink()
    claude.pane.tmux("rename-window", "x")
    monkeypatch.setattr(processes, "boot_id", lambda: "another")

    assert ids(scan().lost) == [claude.id]


def test_a_frozen_tmux_changes_no_record(world):
    recorded(world)
    machine, server = Machine(), int(world.tmux("display", "-p", "#{pid}"))
    before = dict(machine.ledger.records())

    with world.frozen(server):
        assert machine.take_snapshot().blind_spots

    assert machine.ledger.records() == before


def test_nothing_is_written_while_nothing_changes(world):
    recorded(world, "--remote-control")
    store = world.state / "store.sqlite"
    scan()
    before = store.read_bytes()

    scan()

    assert store.read_bytes() == before


def test_clear_is_followed(world):
    claude = recorded(world)
    old = claude.id
    claude.pane.say("/clear")
    until(lambda: claude.id != old)
    claude.set(say="again")
    scan()

    world.reboot()

    assert (ids(scan().lost), ids(scan().closed)) == ([claude.id], [old])


def test_a_move_to_the_background_is_followed_with_flags_and_place(world):
    claude = recorded(world, "--add-dir", "/tmp")
    with claude.transcript.open("a") as transcript:
        transcript.write('{"type":"continued-in","continuedInSessionId":"heir"}\n')

    world.reboot()

    (lost,) = scan().lost
    assert (lost.id, lost.position, lost.flags) == ("heir", "work:0.0", ("--add-dir", "/tmp"))


def test_nothing_secret_is_stored_and_what_is_left_out_is_named(world):
    flags = "--mcp-config", '{"token":"hush-1"}', "--novel", "hush-2", "--verbose", "hush-3"
    recorded(world, *flags, prefix=["env", "ANTHROPIC_API_KEY=hush-4"])
    world.reboot()

    preview = world.cli("resume").stdout

    assert all(name in preview for name in ("--mcp-config", "--novel"))
    assert b"hush" not in (world.state / "store.sqlite").read_bytes()
    assert scan().lost[0].flags == ("--mcp-config", '{"token":"<private>"}', "--verbose")


def test_closed_sessions_are_kept_for_a_week(world, monkeypatch):
    recorded(world).exit()
    assert scan().closed
    later = time.time() + 7 * 86400 + 60

    monkeypatch.setattr(time, "time", lambda: later)

    assert scan().closed == ()


@pytest.mark.macos
def test_the_hook_records_while_no_tray_runs_and_gives_the_reason_for_an_exit(world):
    kept, left = world.claude("--verbose", say="hello"), world.claude(say="hello")
    for claude in (kept, left):
        hook(world, claude, source="startup")
    hook(world, left, reason="prompt_input_exit")
    hook(world, kept, reason="other")

    world.reboot(signal.SIGTERM)

    (lost,) = scan().lost
    assert (lost.id, lost.position, lost.flags) == (kept.id, "work:0.0", ("--verbose",))


def test_the_hook_ignores_claude_dash_p(world):
    outer = world.claude(say="hello")
    hook(world, outer, source="startup")
    hook(world, outer, "sdk-cli", source="startup", session_id="inner")

    world.reboot()

    assert ids(scan().lost) == [outer.id]


@pytest.mark.parametrize("given", ["", "null", "{", '{"session_id": 1}', '{"session_id": "../x"}'])
def test_the_hook_is_silent_on_bad_input(world, given):
    done = world.run(TRAY, "hook", input=given, env={"CLAUDE_PID": "1"})

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert {path.name for path in world.state.glob("*")} <= {"hook.log"}


def test_a_server_that_dies_of_an_error_is_server_mode_and_one_stopped_is_quiet(world):
    dying, stopped = (world.claude("remote-control", folder=name) for name in "ab")
    assert [session.verdict for session in scan().sessions] == ["connected"] * 2

    stopped.pane.keys("C-c")
    dying.set(die="[09:00:28] Error: Persistent errors for 10 minutes, giving up.")
    stopped.gone(), dying.gone()

    until(lambda: scan().worst == "server_mode")
    (session,) = scan().sessions
    assert "giving up" in session.evidence and session.pane == dying.pane.id
