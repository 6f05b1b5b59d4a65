"""One tray, with the present desktop's environment, and resuming by itself at the right time."""

import asyncio
import contextlib
import os
import threading

import psutil
import pytest
from dbus_fast.aio import MessageBus
from dbus_fast.constants import PropertyAccess
from dbus_fast.service import ServiceInterface, dbus_property

from support.desktop import Desktop, start_bus
from support.resuming import environment_of, lose
from support.world import TRAY, need, until
from tray.base import this_computer
from tray.scanning.machine import Machine
from tray.setup import running_tray


def login(world, number):
    (agent := world.root / f"agent-{number}").touch()
    return {"DISPLAY": ":99", "XDG_SESSION_ID": str(number), "SSH_AUTH_SOCK": str(agent)}


@pytest.mark.parametrize("has_a_desktop", [False, True])
def test_a_tray_from_before_this_login_gives_way(world, has_a_desktop):
    old = world.start_tray(env=login(world, 1) if has_a_desktop else {})

    new = world.start_tray(env=login(world, 2))

    assert old.wait(20) == 0 and "already running" not in new.output() and new.poll() is None


@pytest.mark.parametrize("other", [{}, {"SSH_CONNECTION": "x"}, {"TMUX": "/none,1,0"}])
def test_a_second_start_in_the_same_login_or_over_ssh_or_in_tmux_changes_nothing(world, other):
    first = world.start_tray(env=login(world, 1))

    second = world.cli("run", env=login(world, 2 if other else 1) | other)

    assert "already running" in second.stderr and first.poll() is None


@pytest.mark.parametrize("more", [[], ["SSH_CONNECTION=x"]])
def test_a_tray_that_began_before_the_desktop_takes_on_its_environment(world, more):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst")
    world.setenv(SSH_AUTH_SOCK=login(world, 1)["SSH_AUTH_SOCK"])
    bare = {name: value for name, value in world.env.items() if name != "SSH_AUTH_SOCK"}
    tray = world.spawn("env", "-i", *map("=".join, bare.items()), *more, TRAY, "run")
    until(tray.output, "the tray")

    desktop = Desktop(world).start()

    wanted = {name: world.env[name] for name in ("DISPLAY", "SSH_AUTH_SOCK")}
    until(lambda: wanted.items() <= psutil.Process(tray.pid).environ().items(), tray.output)
    world.claude(link="dropped")
    desktop.turns("red")


def test_a_resumed_session_gets_this_logins_variables_from_an_older_tmux_too(world):
    world.setenv(**login(world, 0))
    claude = lose(world)
    world.run("tmux", "new-session", "-d", "-s", "old", env=login(world, 1))

    world.cli("resume", "--apply", env=login(world, 2))

    assert login(world, 2).items() <= environment_of(world.find(claude.id)).items()


def test_each_machine_that_shares_a_home_has_a_tray(world, monkeypatch):
    world.start_tray()
    monkeypatch.setattr(this_computer, "machine_id", lambda: "bbbb laptop")

    with running_tray.only_instance(Machine().notes):
        assert Machine().notes.get("tray bbbb")


def test_auto_waits_out_a_tmux_that_stalls(world):
    claude = lose(world)
    world.configure('resume = "auto"')
    server = int(world.shell("other").get("pid"))

    with world.frozen(server):
        tray = world.start_tray()
        until(lambda: "cut short" in world.cli("log").stdout, "the attempt", 60)

    until(lambda: "resumed" in tray.output(), tray.output, 60)
    assert world.find(claude.id) and "not resumed" not in tray.output()


def test_auto_tries_again_after_a_failure(world):
    claude = lose(world)
    world.configure('resume = "auto"')
    (world.home / "stand-in/broken").touch()
    tray = world.start_tray()
    until(lambda: "Resume failed for" in tray.output(), tray.output)

    (world.home / "stand-in/broken").unlink()

    assert world.find(claude.id)


class User(ServiceInterface):
    """logind's word on the user."""

    def __init__(self):
        super().__init__("org.freedesktop.login1.User")
        self.state, self.asked = "closing", 0

    @dbus_property(PropertyAccess.READ)
    def State(self) -> "s":  # noqa: F821 - a D-Bus signature
        self.asked += 1
        return self.state


@contextlib.contextmanager
def logind(world):
    user, loop = User(), asyncio.new_event_loop()

    async def serve():
        bus = await MessageBus(world.env["DBUS_SYSTEM_BUS_ADDRESS"]).connect()
        bus.export(f"/org/freedesktop/login1/user/_{os.getuid()}", user)
        await bus.request_name("org.freedesktop.login1")

    start_bus(world, "system-bus")
    loop.run_until_complete(serve())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield user
    loop.call_soon_threadsafe(loop.stop)


def test_auto_does_not_resume_into_a_logout_and_does_at_the_next_login(world):
    need("dbus-daemon")
    claude = lose(world)
    world.configure('resume = "auto"')

    with logind(world) as user:
        world.start_tray()
        until(lambda: user.asked >= 2, "a second try")
        assert world.tmux("list-sessions") == "" and not Machine().notes.members("offered")

        user.state = "active"
        assert world.find(claude.id)


def test_the_offer_waits_for_the_panel_of_a_desktop_that_is_coming_up_and_comes_once(world):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst")
    lose(world)
    desktop = Desktop(world)
    desktop.start_display(), desktop.start_bus(), desktop.start_daemon()
    sent = desktop.listen()
    tray = world.spawn("env", "-u", "DISPLAY", TRAY, "run")
    until(lambda: "running before" in tray.output(), tray.output)

    desktop.start_panel()

    until(lambda: tray.output().count("running before") == 2 and desktop.shown(), tray.output)
    assert len(until(sent, "the offer")) == 1
