"""A session whose mode may have changed unseen never comes back in a stronger one."""

import os
import signal
import sys
import time

import psutil
import pytest

from support.desktop import start_bus
from support.resuming import in_mode, lose, scan_as_the_tray
from support.world import need, until
from tray import restore, scan
from tray.claude import flags
from tray.scanning import find_sessions
from tray.terminal import ttys

BYPASS, MAY_BYPASS = "--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"


def mode_once_resumed(world, claude):
    (outcome,) = restore([claude.id], apply=True)
    arguments = world.find(claude.id).arguments
    return flags.mode_chosen_by(arguments), outcome.message, arguments


def watched_by_a_tray(world):
    claude, tray = world.claude(BYPASS, say="hello"), world.start_tray()
    until(lambda: claude.id in world.ledger(), "the record")
    return claude, tray


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_mode_that_the_tray_saw_to_the_end_is_kept(world, number):
    claude, _ = watched_by_a_tray(world)
    world.reboot(number)

    assert mode_once_resumed(world, claude)[0] == flags.BYPASS_MODE


def test_a_shutdown_in_the_middle_of_a_scan_leaves_the_mode_known(world, monkeypatch):
    claude = world.claude(BYPASS, say="hello")
    scan_as_the_tray()
    read_screens = find_sessions.read_screens_and_transcripts

    def shut_down_and_read(*arguments, **keywords):
        world.kill_everything(signal.SIGKILL)
        return read_screens(*arguments, **keywords)

    with monkeypatch.context() as patches:
        patches.setattr(find_sessions, "read_screens_and_transcripts", shut_down_and_read)
        scan_as_the_tray()
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == flags.BYPASS_MODE


@pytest.mark.linux_only("the process has no controlling terminal")
def test_a_terminal_counts_as_gone_as_soon_as_it_closes(world):
    terminal, inner = os.openpty()
    process = world.spawn("sleep", "600", stdin=inner, stdout=inner)
    os.close(inner)
    assert not ttys.is_gone(process.pid)

    os.close(terminal)

    assert ttys.is_gone(process.pid) and process.poll() is None


@pytest.mark.quick
@pytest.mark.parametrize("recorded_by", ["the hook", "status"])
def test_with_no_tray_it_comes_back_in_manual_mode_and_can_switch(world, recorded_by):
    claude = world.claude(BYPASS, say="hello")
    world.run_hook(claude) if recorded_by == "the hook" else scan()
    world.reboot()
    assert not scan().lost[0].bypasses

    mode, message, arguments = mode_once_resumed(world, claude)

    assert mode == flags.MANUAL_MODE and MAY_BYPASS in arguments and "in manual mode" in message


@pytest.mark.parametrize("how", ["quit", "SIGTERM"])
def test_a_tray_that_stopped_before_the_power_cut_vouches_for_nothing(world, how):
    claude, tray = watched_by_a_tray(world)
    world.cli("quit") if how == "quit" else tray.terminate()
    tray.wait(60)
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == flags.MANUAL_MODE


def test_a_tray_that_was_killed_before_the_power_cut_vouches_for_nothing(world):
    claude, tray = watched_by_a_tray(world)
    tray.kill()
    until(lambda: world.ledger()[claude.id].run.tray_ended_at, "the tray's end to be noted")
    claude.set(mode="plan")
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == flags.MANUAL_MODE


def witness_of(tray):
    children = psutil.Process(tray.pid).children()
    return next(one for one in children if "tray.ledger.crash_watch" in " ".join(command_of(one)))


def command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:  # a scan's own short-lived child
        return []


def test_killing_the_tray_by_its_command_line_spares_the_witness(world):
    _, tray = watched_by_a_tray(world)

    command_line = " ".join(witness_of(tray).cmdline())

    assert "claude-tray" not in command_line and sys.prefix not in command_line


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_witness_outlasts_the_signals_of_a_logout(world, number):
    claude, tray = watched_by_a_tray(world)

    witness_of(tray).send_signal(number)
    tray.kill()

    until(lambda: world.ledger()[claude.id].run.tray_ended_at, "the tray's end to be noted")


def test_a_tray_that_was_killed_with_its_witness_before_a_reboot_vouches_for_nothing(world):
    claude, tray = watched_by_a_tray(world)
    witness_of(tray).kill()
    tray.kill()
    tray.wait()
    claude.set(mode="plan")
    world.reboot(signal.SIGTERM)

    assert mode_once_resumed(world, claude)[0] == flags.MANUAL_MODE


@pytest.mark.linux_only("logind announces the shutdown")
@pytest.mark.parametrize(
    ("is_cancelled", "mode"), [(False, flags.BYPASS_MODE), (True, flags.MANUAL_MODE)]
)
def test_a_tray_that_saw_the_shutdown_begin_has_watched_to_the_end(world, is_cancelled, mode):
    need("dbus-daemon", "dbus-send")
    start_bus(world, "system-bus")
    claude, tray = watched_by_a_tray(world)
    manager = "/org/freedesktop/login1", "org.freedesktop.login1.Manager.PrepareForShutdown"

    def tell(begins):
        value = f"boolean:{str(begins).lower()}"
        world.run("dbus-send", "--system", "--type=signal", *manager, value)
        return world.ledger()[claude.id].run.shutdown_announced == begins

    until(lambda: tell(True), "the shutdown to be noted")
    if is_cancelled:
        until(lambda: tell(False), "the cancelling to be noted")
    witness_of(tray).kill()
    tray.kill()
    tray.wait()
    world.reboot(signal.SIGTERM)

    assert mode_once_resumed(world, claude)[0] == mode


def garble_its_screen(claude):
    """As Claude Code 2.1.251 can: the prompt and its footer are gone, and keys still work."""
    with open(claude.pane.get("pane_tty"), "w") as tty:
        tty.write("\x1b[H\x1b[2Jleftovers")
    claude.pane.shows("leftovers")


def test_a_key_at_a_garbled_screen_may_have_changed_the_mode(world):
    claude = world.claude(BYPASS, say="hello")
    scan_as_the_tray()
    claude.pane.keys("BTab")
    until(claude.keys_received, "the key")
    garble_its_screen(claude.set(mode="plan"))
    scan_as_the_tray()
    world.reboot()

    mode, message, _ = mode_once_resumed(world, claude)

    assert mode == flags.MANUAL_MODE and "in manual mode" in message


@pytest.mark.linux_only("only Linux dates a terminal's input")
def test_a_garbled_screen_that_got_no_key_keeps_its_mode(world):
    claude = world.claude(BYPASS, say="hello")
    os.utime(claude.pane.get("pane_tty"), (time.time() - 60, time.time()))
    scan_as_the_tray()
    garble_its_screen(claude)
    scan_as_the_tray()
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == flags.BYPASS_MODE


def test_a_footer_that_names_no_mode_vouches_for_nothing(world):
    claude = world.claude(BYPASS, say="hello")
    scan_as_the_tray()
    claude.set(mode=None)
    scan_as_the_tray()
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == flags.MANUAL_MODE


def test_plan_mode_stays_plan_mode(world):
    claude = world.claude(BYPASS, say="hello")
    in_mode(claude, "plan")
    scan()
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == "plan"


@pytest.mark.linux_only("only Linux dates a terminal's input")
@pytest.mark.parametrize(("seconds_ago", "mode"), [(60, "acceptEdits"), (0, flags.MANUAL_MODE)])
def test_without_its_screen_a_mode_is_kept_only_if_no_key_came_since(world, seconds_ago, mode):
    claude = world.outside_tmux(say="a prompt from the phone")
    in_mode(claude, "acceptEdits")
    os.utime(os.readlink(f"/proc/{claude.pid}/fd/1"), (time.time() - seconds_ago,) * 2)
    scan_as_the_tray()
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == mode


def test_after_a_second_power_cut_the_mode_that_we_passed_outranks_an_older_line(world):
    claude = lose(world, "--permission-mode", "plan")
    in_mode(claude, "bypassPermissions")
    world.run_hook(world.claude("--resume", claude.id, "--permission-mode", "plan", MAY_BYPASS))
    world.reboot()

    assert mode_once_resumed(world, claude)[0] == "plan"
