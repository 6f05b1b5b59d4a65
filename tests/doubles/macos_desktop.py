"""Runs claude-tray on a mock of a Mac's desktop: python -m doubles.macos_desktop ARGUMENT...

The macOS modules of pystray and desktop-notifier are the real ones, and `macos_system` lies below.
A test is the user, by way of the socket in MAC_SOCKET.
"""

import os
import sys
import threading
from concurrent.futures import Future
from multiprocessing.managers import BaseManager

from doubles import appkit, notification_centre


class Remote(BaseManager):
    pass


def on_the_main_thread(method):
    def call(self, *arguments):
        def work():
            try:
                done.set_result(method(self, *arguments))
            except Exception as error:
                done.set_exception(error)

        done = Future()
        self._system.callAfter(work)
        return done.result(30)

    return call


class User:
    def __init__(self, system, centre):
        self._system, self._centre, self._open = system, centre, None

    @on_the_main_thread
    def icon(self):
        button = self._system.item.button()
        return button.image() and {"title": button.toolTip(), **_described(button.image())}

    @on_the_main_thread
    def rows(self):
        """Of the top level, each with its picture."""
        rows = self._system.item.menu().itemArray() if self._system.item.menu() else ()
        return {row.title(): row.image() and _described(row.image()) for row in rows}

    @on_the_main_thread
    def open_menu(self):
        self._open = self._system.item.menu()

    @on_the_main_thread
    def click(self, *path):
        """In the menu that is open. Each step is the beginning of a row."""
        below, self._open = self._open or self._system.item.menu(), None
        for step in path:
            menu, titles = below, [row.title() for row in below.itemArray()]
            index = next(n for n, title in enumerate(titles) if title.startswith(step))
            below = menu.itemArray()[index].submenu()
        menu.performActionForItemAtIndex_(index)

    @on_the_main_thread
    def post(self, name):
        return len(self._system.post(name))

    def is_in_the_dock(self):
        return self._system.policy == 0

    def may_nap(self):
        return not self._system.activities

    def notifications(self):
        return {
            one.content.title: [button.title for button in self._centre.buttons_of(one)]
            for one in list(self._centre.delivered.values())
        }

    @on_the_main_thread
    def press(self, label):
        """Of the only notification. None is its body."""
        (request,) = self._centre.delivered.values()
        named = (one.identifier for one in self._centre.buttons_of(request) if one.title == label)
        self._centre.respond(request.identifier, next(named) if label else notification_centre.BODY)

    def decide(self, answer):
        self._centre.decide(answer)


def _described(image):
    return {"points": image.size(), "picture": image.picture.convert("RGBA")}


def _become_a_mac():
    """For the desktop too, which `macos_system` leaves out. These ask what they really run on."""
    import urllib.request  # noqa: F401
    import zoneinfo  # noqa: F401

    import watchdog.observers  # noqa: F401

    sys.platform = "darwin"


if __name__ == "__main__":
    centre = notification_centre.install(os.environ["MAC_PYTHON"], os.environ["MAC_ANSWER"])
    user = User(appkit.install(), centre)
    if address := os.environ.get("MAC_SOCKET"):
        Remote.register("user", lambda: user)
        server = Remote(address, b"").get_server()
        threading.Thread(target=server.serve_forever, daemon=True).start()
    _become_a_mac()

    from tray.__main__ import main

    main()
