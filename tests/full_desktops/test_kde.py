from support.desktops import SLOW, Kde
from support.world import until


def test_a_submenu_opens_on_screen_the_first_time_and_quit_is_not_under_the_pointer(world):
    desktop, area = Kde(world).start(), Kde.menu_area
    claude = world.claude(name="billing", link="held")
    world.cli("snooze"), world.start_tray()
    desktop.turns("blue")

    desktop.click_icon()

    assert desktop.sees("Quit", area)[1] < Kde.icon_area[1] - 40
    desktop.click_text("billing", area)
    desktop.click_text("^Take back$", area)
    until(lambda: claude.connected, "the action", SLOW)


def test_a_notification_is_in_the_history(world):
    desktop = Kde(world)
    world.cli("setup", "--yes", env={"DISPLAY": ""})
    desktop.start(), world.claude(question="Publish?"), world.start_tray()
    desktop.sees("Publish")

    desktop.open_the_history()

    desktop.sees("Publish", Kde.history_area)


def test_show_brings_konsoles_tab_forward(world):
    desktop, screen = Kde(world).start(), (0, 60, 900, 400)
    world.claude(name="api")
    desktop.open_terminal("tmux", "attach", "-t", "work")
    desktop.sees("stand-in", screen)
    desktop.xdotool("key", "ctrl+shift+t")
    until(lambda: not desktop.find("stand-in", screen), "another tab", SLOW)

    assert "its terminal window was raised" in world.cli("attach", "api").stdout

    desktop.sees("stand-in", screen)
