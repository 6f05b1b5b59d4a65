"""The pictures in the docs, from stand-in sessions on real desktops.

With a folder as its argument, it draws every desktop there, whole, with 15 sessions and with 50.
"""

import sys
import time
from pathlib import Path

from support.desktops import Gnome, Kde, Sway
from support.world import entered_world, until

UP = {"link": "up"}
DONE = {
    "schema": "The migration is written. Shall I run it against staging?",
    "search": "I rebuilt the index, and all 212 tests pass.",
    "docs": "The guide is ready for review.",
}
WORKING = ["mobile", "auth", "etl", "sdk"]
IDLE = ["cli", "charts", "mailer", "web_site_v2", "notes", "infra"]
STILL = 3  # seconds for things to fade in


def the_scene(world, number):
    """Returns the two that are yet to need the user."""
    for name, reply in DONE.items():
        world.claude(folder=name, say="Carry on.", answer_with=reply, **UP)
    more = [f"task-{n}" for n in range(number - 15)]
    for name in WORKING + more[::2]:
        world.claude(folder=name, status="busy", **UP)
    for name in IDLE + more[1::2]:
        world.claude(folder=name, **UP)
    return world.claude(folder="api", **UP), world.claude(folder="web", **UP)


def draw(kind, number):
    """Yields each picture with its name."""
    with entered_world() as world:
        desktop = kind(world)
        api, web = the_scene(world, number)
        world.cli("setup", "--yes", env={"DISPLAY": ""})
        desktop.start()
        world.start_tray()
        desktop.turns("green")
        api.set(link="dropped")
        desktop.turns("red")
        time.sleep(STILL)
        yield "notification", desktop.screenshot()

        api.set(link="up")
        web.set(say="RUN npm publish")
        desktop.turns("amber")
        time.sleep(STILL)
        yield "question", desktop.screenshot()

        web.set(question="")
        desktop.turns("green")
        world.cli("mute", "api", "web")
        api.set(link="dropped"), web.set(question="Run npm publish?")
        world.cli("snooze")
        world.cli("mute", "--off")
        until(lambda: desktop.entry("2 need you"))
        time.sleep(STILL)
        desktop.click_icon(3 if kind is Sway else 1)
        time.sleep(STILL)
        yield "menu", desktop.screenshot()
        desktop.click_text(r"\d ?finished$" if number == 15 else r"\d ?idle", desktop.menu_area)
        time.sleep(STILL)
        yield "fold", desktop.screenshot()
        desktop.click_text("schema" if number == 15 else "site", desktop.menu_area)
        time.sleep(STILL)
        yield "session", desktop.screenshot()


if __name__ == "__main__":
    for kind in (Gnome, Kde, Sway):
        if kind.__name__ in sys.argv[3:]:
            for name, picture in draw(kind, int(sys.argv[2])):
                picture.save(Path(sys.argv[1], f"{kind.__name__}-{sys.argv[2]}-{name}.png"))
