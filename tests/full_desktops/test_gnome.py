from support.desktops import SLOW, Gnome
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
    until(lambda: desktop.scroll_down() or desktop.find("z.e.ta", area), "the last row", SLOW)
    desktop.click_text("z.e.ta", area)
    desktop.click_text("^Take back", area)

    until(lambda: last.connected, "the action", SLOW)


def test_without_the_extension_one_notification_gives_the_fix(world):
    desktop = Gnome(world).start(extension=False)
    sent, tray = desktop.listen(), world.start_tray()

    desktop.sees("no tray icons")

    assert "AppIndicator" in sent()[0] and tray.output().count("no tray icons") == 1


def test_the_icon_follows_a_change_that_a_busy_shell_has_missed(world):
    desktop = Gnome(world).start()
    world.claude(link="dropped")

    with world.frozen(desktop.shell.pid):
        tray = world.start_tray()
        until(lambda: "lost Remote Control" in tray.output(), "the verdict")

    desktop.turns("red")
