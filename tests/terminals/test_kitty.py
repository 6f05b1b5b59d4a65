"""The real kitty."""

import shlex
import sys

import psutil
import pytest

from support.herdr import Herdr
from support.kitty import Kitty
from support.resuming import add_to, environment_of, results, stored_bytes
from support.world import CHECKOUT, KEY, leader_of, until
from tray import restore, revive, scan
from tray.actions import offers


def power_cut(world, display):
    world.reboot()
    display.start_display()


def check_of(world):
    return next(one for one in world.json("doctor")["checks"] if one["name"] == "kitty")


@pytest.mark.parametrize("is_open", [False, True])
def test_sessions_come_back_in_tabs(world, display, kitty, is_open):
    add_to(world, ".bashrc", "export FROM_BASHRC=yes")
    add_to(world, ".bash_profile", "")
    sessions = [world.claude(pane=kitty.shell(f"p{n}"), say="hello") for n in range(3)]
    scan()
    power_cut(world, display)
    kitty.socket = f"{world.runtime}/kitty-0"
    if is_open:
        kitty.start()

    assert results(restore(apply=True)) == ["done"] * 3

    back = [world.runner_of(one.id) for one in sessions]
    assert [window.pid for window in kitty.windows()[1:]] == [leader_of(one.pid) for one in back]
    assert environment_of(back[0])["FROM_BASHRC"] == "yes" and not world.tmux("ls")
    assert [session.place for session in scan().sessions] == ["kitty:2", "kitty:3", "kitty:4"]


def test_with_no_desktop_it_waits(world, kitty, monkeypatch):
    world.claude(pane=kitty.shell(), say="hello")
    scan()
    world.reboot()
    monkeypatch.delenv("DISPLAY")

    assert [outcome.refusal for outcome in restore(apply=True)] == ["kitty is not open"]


def test_two_kitties_number_their_windows_alike_and_only_the_right_one_gets_the_key(world, kitty):
    world.bind()
    other = world.claude(pane=kitty.shell(), link="up")
    claude = world.claude(pane=Kitty(world).start().shell(), link="dropped")

    revive(apply=True)

    assert other.pane.id == claude.pane.id
    assert (other.keys_received(), claude.keys_received()) == (b"", KEY)


def test_an_abstract_socket_is_found_again(world, display):
    name = f"@{world.root.name}"
    kitty = Kitty(world, f"allow_remote_control yes\nlisten_on unix:{name}")
    claude = world.claude(pane=kitty.start(name=name + "-{pid}").shell(), say="hello")
    scan()
    power_cut(world, display)
    kitty.start(name=name + "-{pid}")

    assert results(restore(apply=True)) == ["done"]
    assert leader_of(world.runner_of(claude.id).pid) == kitty.windows()[1].pid


@pytest.mark.parametrize("settings", ["", "allow_remote_control password\nlisten_on unix:k"])
def test_with_no_socket_it_is_a_plain_terminal_and_doctor_gives_the_lines(world, display, settings):
    world.bind()
    Kitty(world, settings)
    world.spawn("kitty", "claude")
    claude = world.only_stand_in(None).set(link="dropped", say="hello")

    now, check, printed = scan(), check_of(world), world.cli("doctor").stdout
    psutil.Process(claude.pid).parent().kill()
    claude.gone()
    lines = check["fix"].split("\n")[1:]
    mended = world.claude(pane=Kitty(world, "\n".join(lines)).start().shell())

    (session,) = now.sessions
    assert (session.place, now.blind_spots, check["state"]) == ("kitty", (), "warning")
    assert [action.label for action in offers.offered(session)] == ["Show", "Mark as read"]
    assert len(lines) == 2 and all(f" {line}\n" in printed for line in lines)
    assert [s.pane for s in scan().sessions] == [mended.pane.id]


def test_restart_outlives_a_kitty_that_ends_with_the_session(world, display):
    kitty = Kitty(world).start("claude")
    claude = world.only_stand_in(kitty.windows()[0]).set(name="api", say="hello")
    until(lambda: scan().sessions[0].activity == "ready")

    done = world.cli("restart", "api", "--apply")

    assert done.returncode == 0 and world.runner_of(claude.id).pid != claude.pid, done.stdout


def test_the_environments_that_it_lists_are_not_kept(world, display):
    world.setenv(DATABASE_PASSWORD="hunter2-placeholder")
    world.claude(pane=Kitty(world).start().shell(), say="hello")

    assert "hunter2" not in world.cli("status", "--json").stdout
    assert b"hunter2" not in stored_bytes(world)


@pytest.mark.parametrize("can_be_asked", [True, False])
def test_a_session_in_a_herdr_inside_it_is_never_taken_for_that_window(world, kitty, can_be_asked):
    world.bind()
    herdr, double = Herdr(world), CHECKOUT / "tests/doubles/herdr.py"
    kitty.shell().say(shlex.join([sys.executable, str(double)]))
    until(herdr.listens, "Herdr")
    claude = world.claude(pane=herdr.shell())
    if not can_be_asked:
        herdr.socket.unlink()

    (session,) = scan().sessions

    assert (session.terminal, session.pane) == ("herdr", claude.pane.id if can_be_asked else None)
