"""The panel, the daemon, the bus, tmux and the clock, each failing under a running tray."""

import psutil
import pytest

from support import faketime
from support.desktop import DAEMON
from support.soak import churn
from support.world import until
from tray.base import files


def watching(world, desktop, **more):
    claude = world.claude("--remote-control")
    tray = world.start_tray(**more)
    desktop.turns("green")
    return claude, tray


def still_works(desktop, claude):
    desktop.reconnect_from_the_notification(40)
    assert claude.connected


@pytest.mark.parametrize("part", ["panel", "daemon", "bus"])
def test_a_frozen_part_of_the_desktop_is_caught_up_with(world, desktop, part):
    claude, tray = watching(world, desktop)
    process = psutil.Process(getattr(desktop, part).pid)
    frozen = [process, *process.children()]

    for one in frozen:
        one.suspend()
    claude.set(link="dropped")
    until(lambda: "lost Remote Control" in tray.output(), "the tray to go on judging")
    for one in frozen:
        one.resume()

    still_works(desktop, claude)


def test_a_restarted_daemon_gets_the_standing_notification_again(world, desktop):
    claude, _ = watching(world, desktop)
    claude.set(link="dropped")
    until(desktop.shown, "the notification")

    desktop.daemon.kill()
    until(lambda: not desktop.is_served(DAEMON))
    desktop.start_daemon()

    still_works(desktop, claude)


def test_a_restarted_bus_is_joined_again(world, desktop):
    claude, _ = watching(world, desktop)
    panel = psutil.Process(desktop.panel.pid)

    for process in (*panel.children(), panel, desktop.daemon, desktop.bus):
        process.kill()
    desktop.bus.wait(60)
    claude.set(link="dropped")
    desktop.start_bus(), desktop.start_panel(), desktop.start_daemon()

    still_works(desktop, claude)


def test_a_frozen_tmux_is_never_green(world, desktop):
    watching(world, desktop)

    with world.frozen(int(world.tmux("display", "-p", "#{pid}"))):
        desktop.turns(None)
        assert desktop.entry("tmux does not answer")

    desktop.turns("green", 40)


def test_a_restarted_tmux_is_found(world, desktop):
    claude, _ = watching(world, desktop)
    world.tmux("kill-server")
    desktop.turns("blue")
    claude.gone()

    world.claude(link="dropped")

    desktop.turns("red")


@pytest.mark.parametrize("step", ["-2d", "+2d"])
def test_the_clock_can_step_either_way(world, desktop, step):
    offset = world.root / "offset"
    offset.write_text("+0\n")
    env = {"FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1", "NO_FAKE_STAT": "1"}
    claude, _ = watching(world, desktop, env=faketime.variables() | env)

    files.write_atomically(offset, f"{step}\n".encode())

    for _ in range(2):  # the second round shows that the schedule runs on, and not just once
        claude.set(question="Go?")
        desktop.turns("amber")
        claude.set(question="")
        desktop.turns("green")


def test_a_short_soak_stays_bounded(world):
    samples = list(churn(world, 400, every=20))

    for key in ("descriptors", "threads"):
        assert samples[-1][key] <= samples[0][key]
    assert samples[-1]["notifications"] <= 6
