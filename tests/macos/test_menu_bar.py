import functools
import signal
import sys

import pytest

from support.macos import with_the_doubles
from support.world import CHECKOUT, until
from tray.desktop.commands import IconState
from tray.desktop.icon import pictures
from tray.model import Colour


def row_of(user, name):
    return next((title for title in user.rows() if title.startswith(name)), None)


@pytest.mark.quick
def test_the_menu_reconnects_and_quits(world, mac):
    claude = world.claude("--name", "api", link="dropped")
    user = mac.start_tray()

    user.click("api", "Reconnect")
    until(lambda: claude.connected and "all well" in user.icon()["title"], "all to be well")

    assert mac.quit(user) == 0


def test_a_click_in_an_open_menu_runs_the_row_that_was_seen(world, mac):
    other, first = world.claude("--name", "api"), world.claude("--name", "db", link="dropped")
    seen = world.claude("--name", "web", link="dropped")
    user = mac.start_tray()
    user.open_menu()
    assert list(user.rows())[3].startswith("web")
    first.set(link="up")
    other.set(link="dropped")
    # A scan that is under way may see only the second change, so `api` may first be a row lower.
    until(lambda: list(user.rows())[3].startswith("api"), "`api` to take the place of `web`")

    user.click("web", "Reconnect")

    until(lambda: seen.connected, "the session that was clicked")
    assert other.keys_received() == b""


def test_it_is_not_in_the_dock_and_takes_no_nap(mac):
    user = mac.start_tray()

    assert not user.is_in_the_dock() and not user.may_nap()


def test_the_icon_and_the_signs_in_the_menu_are_sharp_on_a_retina_screen(world, mac):
    world.claude("--name", "api", link="dropped")
    world.claude("--name", "web")
    user = mac.start_tray()

    icon, rows = user.icon(), user.rows()

    red, idle = rows[row_of(user, "api")], rows["1 idle"]
    assert icon["picture"].tobytes() == pictures(IconState(Colour.RED, 1))[-1].tobytes()
    assert red["picture"].tobytes() != idle["picture"].tobytes() and rows["Quit"] is None
    for image in (icon, red, idle):
        assert image["points"][1] <= 22 and image["picture"].height >= 2 * image["points"][1]


def test_it_looks_at_once_after_a_wake(world, mac):
    world.configure("intervals.tmux = 300")
    sessions = {name: world.claude("--name", name, say="hello") for name in ("api", "web", "db")}
    user = mac.start_tray()

    for name, claude in sessions.items():  # more than the scans of a start would find
        claude.kill()  # which leaves its file as it was
        until(lambda: user.post("NSWorkspaceDidWakeNotification"), "the tray to listen")
        until(functools.partial(row_of, user, name), user.rows)


def test_a_session_that_a_logout_ends_is_on_offer(world, mac):
    claude, user = world.claude(say="hello"), mac.start_tray()
    until(lambda: user.post("NSWorkspaceWillPowerOffNotification"), "the tray to listen")

    claude.kill(signal.SIGTERM)  # a quiet end, at any other time

    until(lambda: "1 to resume" in user.rows(), user.rows)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_in_good_order(world, mac, number):
    mac.install_alerter()
    world.claude(link="dropped")
    mac.start_tray()
    until(mac.alerts, "the notification")

    mac.tray.send_signal(number)

    assert mac.tray.wait(20) == 0
    until(lambda: not mac.alerts(), "its button to go")


def test_appkit_takes_the_icon_and_the_menu(world):
    """The real AppKit on a Mac, and elsewhere the mock."""
    script = CHECKOUT / "tests/macos/real_appkit.py"

    done = world.run(sys.executable, script, env=with_the_doubles(world))

    assert (done.stdout, done.stderr) == ("Snooze(seconds=1)\n", "")
