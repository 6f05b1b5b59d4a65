"""Scopes and lingering, against scripts in place of systemd. tests/reboot has the real one."""

import os

import pytest

from tray.base.processes import confinement
from tray.terminal import systemd
from tray.terminal.tmux import Tmux

pytestmark = pytest.mark.linux_only("systemd")

QUESTION = "Turn lingering on?"
LOGINCTL = """
case "$*" in
  show-user*) [ -e "$HOME/lingers" ] && echo yes || echo no ;;
  *) echo "$*" >>"$0.log"; [ ! -e "$HOME/forbidden" ] && touch "$HOME/lingers" ;;
esac"""
SYSTEMD_RUN = """
case "$*" in {refused}) echo "Unknown assignment" >&2; exit 1 ;; esac
case "$*" in *tmux*) echo "$*" >>"$0.log" ;; esac
while [ "${{1#--}}" != "$1" ]; do shift; done
exec "$@"
"""


@pytest.fixture
def changes(world):
    """Returns what loginctl was told to change."""
    return world.program("loginctl", LOGINCTL)


@pytest.fixture
def under_the_unit(world, monkeypatch):
    monkeypatch.setattr(systemd, "_EXISTS_UNDER_SYSTEMD", str(world.root))
    monkeypatch.setattr(confinement, "control_group", lambda _: "/app.slice/claude-tray.service")


def start_tmux(world):
    tmux = Tmux()
    with tmux.server_running(tmux.current_socket(None)):
        assert world.tmux("list-sessions")


def test_tmux_gets_a_scope_that_survives_an_out_of_memory_kill(world, under_the_unit):
    scopes = world.program("systemd-run", SYSTEMD_RUN.format(refused="nothing"))

    start_tmux(world)

    assert "--scope" in scopes() and "OOMPolicy=continue" in scopes()


def test_tmux_still_gets_a_scope_where_systemd_knows_no_oom_policy(world, under_the_unit):
    scopes = world.program("systemd-run", SYSTEMD_RUN.format(refused="*OOMPolicy*"))

    start_tmux(world)

    assert "--scope" in scopes()


def test_no_scope_is_used_where_systemd_can_make_none(world, under_the_unit):
    world.program("systemd-run", SYSTEMD_RUN.format(refused="*"))

    assert systemd.scope_prefix() == []


def test_starting_tmux_under_the_unit_leaves_lingering_alone(world, under_the_unit, changes):
    world.program("systemd-run", SYSTEMD_RUN.format(refused="nothing"))
    world.program("busctl", "echo b false")  # KillUserProcesses

    start_tmux(world)

    assert changes() == ""


def test_setup_turns_lingering_on_when_the_user_agrees(world, changes):
    done = world.cli("setup", "--systemd", input="y\ny\n")

    assert done.returncode == 0 and "enable-linger" in changes()
    assert "enable-linger" not in done.stdout


def test_lingering_names_the_user_so_that_it_works_outside_a_login_session(world, changes):
    world.cli("setup", "--systemd", input="y\ny\n")

    assert changes().split()[-2:] == ["enable-linger", str(os.getuid())]


@pytest.mark.parametrize("answer", ["n\n", "\n"])
def test_setup_asks_about_lingering_only_once(world, changes, answer):
    first = world.cli("setup", "--systemd", input=f"y\n{answer}")
    second = world.cli("setup", "--systemd", input="y\ny\n")

    assert QUESTION in first.stdout and QUESTION not in second.stdout
    assert changes() == "" and "loginctl enable-linger" in second.stdout


@pytest.mark.parametrize("options", [["--yes"], ["--yes", "--json"]])
def test_yes_leaves_lingering_off_and_says_how_to_turn_it_on(world, changes, options):
    done = world.cli("setup", "--systemd", *options, input="y\n")

    assert changes() == "" and "loginctl enable-linger" in done.stdout
    assert QUESTION in world.cli("setup", "--systemd").stdout


def test_a_question_that_got_no_answer_is_asked_again(world, changes):
    assert world.cli("setup", "--systemd", input="y\n").returncode == 0

    assert QUESTION in world.cli("setup", "--systemd").stdout and changes() == ""


def test_setup_says_nothing_of_lingering_that_is_on_already(world, changes):
    (world.home / "lingers").touch()

    assert "linger" not in world.cli("setup", "--systemd", input="y\n").stdout


def test_a_setup_that_is_declined_does_not_offer_lingering(world, changes):
    assert QUESTION not in world.cli("setup", "--systemd", input="n\ny\n").stdout


def test_lingering_that_logind_forbids_is_reported(world, changes):
    (world.home / "forbidden").touch()

    done = world.cli("setup", "--systemd", input="y\ny\n")

    assert done.returncode == 1 and "sudo loginctl enable-linger" in done.stderr


def test_remove_leaves_lingering_on_and_says_how_to_turn_it_off(world, changes):
    world.cli("setup", "--systemd", input="y\ny\n")

    done = world.cli("setup", "--remove", "--yes")

    assert "loginctl disable-linger" in done.stdout and "disable-linger" not in changes()
