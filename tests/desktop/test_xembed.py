"""The icon on a panel that has only an XEmbed tray."""

import collections
import signal
import sys
import threading

import pytest
from PIL import Image
from Xlib.protocol.display import Display

from support.desktop import Desktop
from support.world import need, until
from tray.desktop.commands import Appearance, IconState
from tray.desktop.linux.xembed import XEmbedIcon, tray_exists
from tray.model import Colour

SAVE_THE_SCREEN = "import sys; from PIL import ImageGrab; ImageGrab.grab().save(sys.argv[1])"


class XEmbedDesktop(Desktop):
    def grab_display(self, box):
        """Take the screenshot in another process, since the icon may run in this one.

        pystray locks the X server while it docks. Pillow would wait for the server and keep
        Python's lock, so the icon's thread could never unlock it.
        """
        path = self.world.root / "screen.ppm"
        self.world.run(sys.executable, "-c", SAVE_THE_SCREEN, path, check=True)
        with Image.open(path) as whole:
            return whole.crop(box)


@pytest.fixture
def desktop(world):
    need("Xvfb", "dbus-daemon", "trayer", "dunst", "xdotool")
    desktop = XEmbedDesktop(world)
    desktop.start_display()
    desktop.start_bus()
    desktop.start_daemon()
    desktop.panel = start_trayer(world)
    return desktop


def start_trayer(world):
    trayer = world.spawn("trayer", "--edge", "top", "--align", "left", "--height", "30")
    until(tray_exists, "trayer")
    return trayer


def appearance(colour):
    return Appearance(IconState(colour), title="1 session", menu=())


def test_stock_pystray_serves_an_xembed_tray(world, desktop):
    claude, sent = world.claude(name="日本語"), desktop.listen()
    tray = world.start_tray()
    desktop.turns("green")

    world.run(*["xdotool", "mousemove", "12", "12", "click", "1"])
    until(lambda: "1 session, all well" in "".join(sent()), "the summary")
    claude.set(link="dropped")
    desktop.turns("red")
    tray.terminate()
    assert tray.wait(20) == 0


def test_no_two_threads_share_a_connection(monkeypatch, desktop):
    # If they do, python-xlib now and then waits for ever, and the icon freezes.
    threads_of = collections.defaultdict(set)
    send_and_recv = Display.send_and_recv

    def recorded(connection, *args, **kwargs):
        threads_of[connection].add(threading.current_thread())
        return send_and_recv(connection, *args, **kwargs)

    monkeypatch.setattr(Display, "send_and_recv", recorded)

    icon = XEmbedIcon("claude-tray", on_click=lambda: None)
    icon.show(appearance(Colour.GREEN))
    desktop.turns("green")
    icon.show(appearance(Colour.RED))
    desktop.turns("red")
    icon.close()
    desktop.turns(None)

    assert {len(threads) for threads in threads_of.values()} == {1}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["quit", "killed"])
def test_the_icon_returns_to_a_restarted_tray(world, desktop, how):
    world.claude()
    tray = world.start_tray()
    desktop.turns("green")

    desktop.panel.send_signal(how)
    until(lambda: not tray_exists(), "the old tray to go")
    desktop.turns(None)
    start_trayer(world)

    desktop.turns("green")
    assert "Traceback" not in tray.output()
