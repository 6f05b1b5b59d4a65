"""Resume all stops after the session that is under way."""

import os
import signal

import psutil
import pytest

from support.resuming import add_to, slow_down
from support.world import TRAY, offspring, until
from tray import scan
from tray.base import locks
from tray.base.waiting import Cancel


def lose_three(world):
    """Claude Code then comes up only once the test lets it."""
    for _ in range(3):
        world.claude(say="hello")
    world.cli("status")
    world.reboot()
    slow_down(world)


def stop_at_the_first(world, process, stop):
    until((world.home / "starting").exists, process.output)
    stop()
    until(lambda: "Stopping as soon as" in process.output(), process.output)
    (world.home / "go").touch()
    status = process.wait(30)
    assert len(world.session_files()) == 1 and "Traceback" not in process.output()
    assert [lost.error for lost in scan().lost] == [None, None]
    assert world.tmux("list-sessions", "-F", "#S") == "work"
    return status


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_command_at_a_signal(world, number):
    lose_three(world)
    command = world.spawn(TRAY, "resume", "--apply")

    assert stop_at_the_first(world, command, lambda: command.send_signal(number)) == 1
    assert command.output().count("it was cancelled") == 2


def test_a_shell_that_is_slow_to_start_is_not_waited_for(world):
    lose_three(world)
    add_to(world, ".profile", "touch ~/shell; sleep 600")
    command = world.spawn(TRAY, "resume", "--apply")
    until((world.home / "shell").exists, command.output)

    command.terminate()

    assert command.wait(30) == 1 and len(scan().lost) == 3


@pytest.mark.linux_only("only there can a signal be sent to one thread")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_that_lands_on_a_worker_thread(world, number):
    """The kernel may hand a signal to any thread, and prefers the one whose id was given."""
    lose_three(world)
    command = world.spawn(TRAY, "resume", "--apply")

    def signal_a_worker():
        threads = [thread.id for thread in psutil.Process(command.pid).threads()]
        os.kill(min(set(threads) - {command.pid}), number)

    assert stop_at_the_first(world, command, signal_a_worker) == 1


@pytest.mark.macos
def test_the_tray_at_sigterm(world):
    lose_three(world)
    world.configure('resume = "auto"')
    tray = world.start_tray()

    assert stop_at_the_first(world, tray, tray.terminate) == 0


@pytest.mark.linux_only("it clicks through D-Bus")
def test_the_tray_at_quit(world, request):
    lose_three(world)
    desktop, tray = request.getfixturevalue("desktop"), world.start_tray()
    desktop.click("Resume all")

    assert stop_at_the_first(world, tray, lambda: desktop.click("Quit")) == 0


def test_on_a_host_when_the_tray_here_ends(world, server):
    lose_three(server)
    server.start_sshd()
    world.configure('resume = "auto"')
    tray = world.start_tray()
    until((server.home / "starting").exists, tray.output)
    far_side = offspring(server.sshd.pid, lambda process: "remote" in process.cmdline())

    tray.terminate()
    assert tray.wait(30) == 0
    until(lambda: len(server.sshd_processes()) == 1, "the connections to end")
    (server.home / "go").touch()

    assert far_side and not psutil.wait_procs(far_side, 30)[1]
    assert len(server.session_files()) == 1


def test_while_it_waits_for_another_run(world):
    lose_three(world)
    with locks.launch_lock(Cancel()):
        command = world.spawn(TRAY, "resume", "--apply")
        process = psutil.Process(command.pid)
        until(lambda: any(f.path.endswith("launch") for f in process.open_files()), "its wait")

        command.terminate()

        assert command.wait(30) == 1 and "cancelled" in command.output()
