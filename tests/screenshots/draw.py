"""The pictures in the docs: fifteen stand-in sessions under Xfce, and under sway."""

import glob
import time

from PIL import ImageChops

from support.desktop import DAEMON, Desktop
from support.world import CHECKOUT, entered_world, until

IMAGES = CHECKOUT / "docs/images"
UP = {"link": "up"}
SESSIONS = {
    "api": {"link": "dropped"},
    "web": UP | {"say": "RUN npm publish"},
    "billing": {"link": "locked"},
    "infra": {"link": "held"},
    "search": UP | {"status": "busy"},
    "mobile": UP | {"status": "busy"},
    "notes": {},
    **dict.fromkeys(["docs", "auth", "etl", "cli", "sdk", "charts", "mailer", "website"], UP),
}


def picture(desktop, name, after, still=1.5):
    """Of what is on the screen once `after` has changed it, without the empty part."""
    before = desktop.screenshot()
    after()
    until(lambda: ImageChops.difference(before, desktop.screenshot()).getbbox())
    time.sleep(still)  # menus and notifications fade in
    shot = desktop.screenshot()
    left, top, right, bottom = ImageChops.difference(before, shot).getbbox()
    box = (0, 0) if left < 100 else (left, top)
    shot.crop((*box, right, bottom)).save(IMAGES / name, optimize=True)


def xfce():
    with entered_world() as world:
        desktop = Desktop(world, "1280x800")
        desktop.start_display(), desktop.start_bus(), desktop.start_panel()
        desktop.serve(DAEMON, *glob.glob("/usr/lib/*/xfce4/notifyd/xfce4-notifyd"))
        started = {name: world.claude(folder=name, say="hello", **UP) for name in SESSIONS}
        world.start_tray()
        desktop.turns("green")

        started["api"].set(**SESSIONS["api"])
        desktop.turns("red")
        picture(desktop, "notification.png", lambda: None)

        for name, state in SESSIONS.items():
            started[name].set(**{"link": "turned_off"} | state)
        started["docs"].kill()
        until(lambda: desktop.entry("docs", "Resume"))
        time.sleep(5)  # for the notifications, which are then closed

        def open_the_menu():
            world.run("xdotool", "mousemove", "16", "16", "click", "3", "sleep", "1")
            world.run("xdotool", "key", "--delay", "300", *["Down"] * 3, "Right")

        for number in range(1, 20):
            desktop.call(
                DAEMON, "/org/freedesktop/Notifications", f"{DAEMON}.CloseNotification", "u", number
            )
        time.sleep(2)
        picture(desktop, "menu.png", open_the_menu)


def sway():
    with entered_world() as world:
        desktop = Desktop(world)
        desktop.start_sway()
        world.claude(name="api", link="dropped"), world.claude(name="web", question="Go?")
        world.start_tray()
        desktop.turns("red")
        desktop.screenshot((0, 0, 320, 32)).save(IMAGES / "sway.png", optimize=True)


if __name__ == "__main__":
    xfce()
    sway()
