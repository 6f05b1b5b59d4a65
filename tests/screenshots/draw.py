"""The pictures in the docs, from stand-in sessions on real desktops.

With a folder as its argument, it draws every desktop there instead: whole, at 12 and 50 sessions.
"""

import itertools
import sys
import time
from pathlib import Path

from support.desktops import HEIGHT, WIDTH, Gnome, Kde, Sway
from support.world import CHECKOUT, background_shell, entered_world, records_of_a_call, until

UP = {"link": "up", "named_by": "derived"}
DONE = {
    "search": ("Rebuild the search index", "I rebuilt the index. All 212 tests pass."),
    "schema": ("Add the refunds table", "The migration failed. Shall I roll it back?"),
}
WORKING = {
    "shop": "Speed up the cart page",
    "mobile": "Port the login screen",
    "sdk": "Add retries",
}
IDLE = ["cli", "website", "notes"]
DELETE = {"command": "PGPASSWORD=hunter2 psql -h prod -c 'DELETE FROM orders WHERE age > 30'"}
QUESTION = {"questions": [{"question": "Mock Stripe, or use its test mode?"}]}
STILL = 3  # seconds for things to fade in
IN_THE_DOCS = {
    (Kde, "menu"): ("menu.png", (WIDTH - 790, HEIGHT - 420, WIDTH, HEIGHT)),
    (Gnome, "notification"): ("notification.png", (WIDTH // 2 - 265, 0, WIDTH // 2 + 265, 130)),
}


def the_scene(world, number):
    """Returns the three that are yet to need the user."""

    def working(folder, task):
        return world.claude(folder=folder, say=task, **UP).set(say="WORK 6000")

    troubled = (
        working("shop", "Clean up old orders"),
        working("shop", "Fix the flaky checkout test"),
        working("api", "Rate-limit the login"),
    )
    for folder, (task, reply) in DONE.items():
        world.claude(folder=folder, say=task, answer_with=reply, **UP)
    world.claude(folder="etl", say="Upgrade pandas", **UP).set(**background_shell())
    for folder, task in WORKING.items():
        working(folder, task)
    for folder in IDLE + [f"task-{n}" for n in range(number - 12)]:
        world.claude(folder=folder, **UP)
    return troubled


def pictures(kind, number):
    with entered_world() as world:
        desktop = kind(world)
        orders, checkout, api = the_scene(world, number)
        world.cli("setup", "--yes", env={"DISPLAY": ""})
        desktop.start(), world.start_tray()
        desktop.turns("green")
        orders.set(records=records_of_a_call("Bash", DELETE), question="Proceed?")
        desktop.turns("amber")
        time.sleep(STILL)
        yield "notification", desktop.screenshot()

        checkout.set(records=records_of_a_call("AskUserQuestion", QUESTION), question="Which?")
        until(lambda: desktop.entry("2 need you"))
        time.sleep(STILL)
        yield "notification-of-two", desktop.screenshot()

        world.configure("[notifications]\nverdicts = []")  # which clears the screen
        api.set(link="dropped")
        until(lambda: desktop.entry("3 need you"))
        time.sleep(STILL)
        desktop.click_icon(3 if kind is Sway else 1)
        time.sleep(STILL)
        yield "menu", desktop.screenshot()

        desktop.click_text(r"\d ?finished$" if number == 12 else r"\d ?idle", desktop.menu_area)
        time.sleep(STILL)
        yield "submenu", desktop.screenshot()


if __name__ == "__main__":
    if sys.argv[1:]:
        for kind, number in itertools.product((Gnome, Kde, Sway), (12, 50)):
            for name, picture in pictures(kind, number):
                picture.save(Path(sys.argv[1], f"{kind.name}-{number}-{name}.png"))
    else:
        for (kind, wanted), (file, area) in IN_THE_DOCS.items():
            picture = dict(pictures(kind, 12))[wanted]
            picture.crop(area).save(CHECKOUT / "docs/images" / file, optimize=True)
