from support.desktops import SLOW, UNDER_WAYLAND, Gnome
from support.world import until


def test_with_fifty_sessions_the_last_ones_actions_are_within_reach(world):
    desktop, area = Gnome(world).start(), Gnome.menu_area
    for _ in range(20):
        world.claude(link="dropped"), world.claude(status="busy")
    for _ in range(4):
        world.claude(say="hello"), world.claude()
    last, _ = world.claude(name="z_e_ta", link="held"), world.claude(name="gone").exit()
    world.cli("snooze"), world.start_tray()
    desktop.turns("red")

    desktop.click_icon()
    desktop.sees("Quit", area)
    x, y = desktop.sees(r"\d ?more", area)
    desktop.click_at(x, y)
    desktop.point(x + 40, y + 60)
    until(lambda: desktop.scroll_down(10) or desktop.find("z.e.ta", area), "the last row", SLOW)
    desktop.click_text("z.e.ta", area)
    x, y = desktop.sees("^Take back", area)
    desktop.point(x + 200, y)  # a nested shell draws the pointer, which would cover the text
    until(lambda: desktop.scroll_down(1) or desktop.find("^Mute", area), "its last action", SLOW)
    desktop.scroll_up(20)
    desktop.click_text("^Take back", area)

    until(lambda: last.connected, "the action", SLOW)


def test_without_the_extension_one_notification_gives_the_fix(world):
    desktop = Gnome(world).start(extension=False)
    sent, tray = desktop.listen(), world.start_tray()

    desktop.sees("no tray icons")

    assert "AppIndicator" in sent()[0] and tray.output().count("no tray icons") == 1


def test_the_icon_of_a_tray_that_began_while_the_shell_was_busy_is_current(world):
    desktop = Gnome(world).start()
    world.claude(link="dropped")

    with world.frozen(desktop.shell.pid):
        tray = world.start_tray()
        until(lambda: "lost Remote Control" in tray.output(), "the verdict")

    desktop.turns("red")


def test_under_wayland_a_click_ends_with_the_pane_on_screen(world):
    """GNOME 43 sends no token with a click, so there a new window is opened."""
    desktop = Gnome(world)
    world.cli("setup", "--yes", env={"DISPLAY": ""})  # GNOME gives tokens only to known apps
    desktop.start(wayland=True)
    claude = world.claude()
    world.shell("mine"), world.start_tray()
    mine = desktop.open_terminal("tmux", "attach", "-t", "mine")
    world.spawn("gnome-terminal", "--maximize", "--", "sleep", "600")
    until(lambda: desktop.window_in_front() != mine, "what covers it", SLOW)
    claude.set(question="Publish?")

    desktop.click_text("waiting for you")

    desktop.sees("stand-in", (0, 100, 900, 700))
    if UNDER_WAYLAND:
        assert (desktop.window_in_front(), world.viewed()) == (mine, [claude.pane.id])


def test_a_click_opens_the_menu_of_a_tray_whose_first_scan_was_slow(world):
    desktop = Gnome(world).start()
    world.claude(name="api", link="dropped")
    world.cli("snooze")
    with world.frozen(int(world.tmux("display", "-p", "#{pid}"))):
        world.start_tray()
        until(desktop.item, "the icon", SLOW)
    desktop.turns("red")

    desktop.click_icon()

    desktop.sees("Reconnect all", Gnome.menu_area)


def test_show_finds_its_window_among_several_of_one_terminal_and_gives_its_title_back(world):
    desktop, claude = Gnome(world).start(wayland=False), world.claude(name="api")
    world.shell("mine")
    world.tmux("set", "-g", "set-titles", "on", ";", "set", "-g", "set-titles-string", "#S")
    desktop.open_terminal("cat")
    mine = desktop.open_terminal("tmux", "attach", "-t", "mine")
    desktop.open_terminal("sleep", "600")

    assert "its terminal window was raised" in world.cli("attach", "api").stdout

    assert (desktop.window_in_front(), world.viewed()) == (mine, [claude.pane.id])
    until(lambda: "claude-tray" not in desktop.xdotool("getwindowname", mine))
    assert claude.keys_received() == b""
