from support.desktops import SLOW, Kde
from support.world import until


def test_a_submenu_opens_on_screen_the_first_time_and_quit_is_not_under_the_pointer(world):
    desktop, area = Kde(world).start(), Kde.menu_area
    claude = world.claude(name="billing", link="held")
    world.cli("snooze"), world.start_tray()
    desktop.turns("blue")

    desktop.click_icon()

    (_, quit_at), (_, last_at) = desktop.sees("Quit", area), desktop.sees("^1 ?open", area)
    assert quit_at < last_at
    desktop.click_text("billing", area)
    desktop.click_text("^Take back$", area)
    until(lambda: claude.connected, "the action", SLOW)
