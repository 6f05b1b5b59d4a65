"""The pictures in the docs, from stand-in sessions on real desktops.

With a folder as its argument, it draws every desktop there instead: whole, at 15 and 50 sessions.
"""

import itertools
import sys
import time
from pathlib import Path

from support.desktops import HEIGHT, WIDTH, Gnome, Kde, Sway
from support.world import CHECKOUT, entered_world, until

UP = {"link": "up"}
DONE = {
    "schema": "The migration is written. Shall I run it against staging?",
    "search": "I rebuilt the index. All 212 tests pass.",
    "docs": "The guide is ready for review.",
}
WORKING = ["mobile", "auth", "etl", "sdk"]
IDLE = ["cli", "charts", "mailer", "website", "notes", "infra"]
STILL = 3  # seconds for things to fade in
IN_THE_DOCS = {
    (Kde, "menu"): ("menu.png", (WIDTH - 870, HEIGHT - 360, WIDTH, HEIGHT)),
    (Gnome, "notification"): ("notification.png", (WIDTH // 2 - 265, 0, WIDTH // 2 + 265, 205)),
}


def the_scene(world, number):
    """Returns the two that are yet to need the user."""
    troubled = world.claude(folder="api", **UP), world.claude(folder="web", **UP)
    for name, reply in DONE.items():
        world.claude(folder=name, say="Carry on.", answer_with=reply, **UP)
    more = [f"task-{n}" for n in range(number - 15)]
    for name in WORKING + more[::2]:
        world.claude(folder=name, status="busy", **UP)
    for name in IDLE + more[1::2]:
        world.claude(folder=name, **UP)
    return troubled


def pictures(kind, number):
    with entered_world() as world:
        desktop = kind(world)
        api, web = the_scene(world, number)
        world.cli("setup", "--yes", env={"DISPLAY": ""})
        desktop.start(), world.start_tray()
        desktop.turns("green")
        api.set(link="dropped")
        desktop.turns("red")
        time.sleep(STILL)
        yield "notification", desktop.screenshot()

        world.configure("[notifications]\nverdicts = []")  # which clears the screen
        web.set(say="RUN npm publish")
        until(lambda: desktop.entry("2 need you"))
        time.sleep(STILL)
        desktop.click_icon(3 if kind is Sway else 1)
        desktop.click_text(r"\d ?finished$" if number == 15 else r"\d ?idle", desktop.menu_area)
        time.sleep(STILL)
        yield "menu", desktop.screenshot()


if __name__ == "__main__":
    if sys.argv[1:]:
        for kind, number in itertools.product((Gnome, Kde, Sway), (15, 50)):
            for name, picture in pictures(kind, number):
                picture.save(Path(sys.argv[1], f"{kind.name}-{number}-{name}.png"))
    else:
        for (kind, wanted), (file, area) in IN_THE_DOCS.items():
            picture = dict(pictures(kind, 15))[wanted]
            picture.crop(area).save(CHECKOUT / "docs/images" / file, optimize=True)
