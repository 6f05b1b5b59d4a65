"""The same day's work on GNOME, KDE and sway, with real clicks."""

import json

import pytest

from support.desktops import SLOW, Gnome, Kde, Sway
from support.world import TRAY, recipe, until


@pytest.mark.parametrize("kind", [Gnome, Kde, Sway])
def test_a_click_reconnects_a_click_shows_and_a_middle_click_goes_on(world, kind):
    desktop = kind(world)
    api, web = world.claude(name="api", link="up"), world.claude(name="web")
    done = world.claude(name="done", say="hello")
    world.shell("mine"), world.cli("setup", "--yes", env={"DISPLAY": ""})
    desktop.start(), world.start_tray()
    desktop.turns("green")

    api.set(link="dropped")
    desktop.turns("red")
    desktop.click_text("Click to reconnect")
    desktop.turns("green")
    assert api.connected

    def screen_is_empty():
        # GNOME keeps a banner that is under the pointer, or that came while the user was idle.
        desktop.point(20, 400)
        return not desktop.find("(?i)reconnect", desktop.notification_area)

    until(screen_is_empty, "an empty screen", SLOW)

    mine = desktop.open_terminal("tmux", "attach", "-t", "mine")
    other = desktop.open_terminal("sleep", "600")
    web.set(question="Publish?")
    desktop.click_text("Publish")
    until(lambda: desktop.window_in_front() == mine, "its terminal in front", SLOW)
    assert world.viewed() == [web.pane.id] and web.keys_received() == b"" and mine != other

    web.set(question="")
    desktop.turns("green")
    desktop.click_icon(button=2)
    until(lambda: world.viewed() == [done.pane.id], "the finished one", SLOW)


def test_the_recipe_fills_waybar_and_its_click_goes_to_the_next(world):
    world.program("claude-tray", f'exec {TRAY} "$@"')
    desktop, claude = Sway(world), world.claude(status="busy")
    world.viewer(world.shell("elsewhere"))
    desktop.start(json.loads("{" + recipe('"custom/claude"') + "}"))
    bar = 900, 0, 1366, 30
    desktop.sees("working", bar)

    claude.set(question="Go?")

    desktop.click_text("needs you", bar)
    until(lambda: claude.pane.id in world.viewed(), "the pane", SLOW)


def test_on_mako_the_buttons_are_behind_the_command_that_doctor_gives(world):
    desktop, claude = Sway(world).start(), world.claude(link="dropped")
    world.program("wmenu", "grep -x Reconnect")
    world.start_tray()
    until(desktop.shown, "the notification", SLOW)

    world.run(
        "sh",
        "-c",
        world.cli("doctor").stdout.partition("For the others, run `")[2].partition("`")[0],
    )

    until(lambda: claude.connected and not desktop.shown(), "the reconnect, and an empty screen")
