"""A real desktop for a world: Xvfb, a session bus, the Xfce panel and dunst."""

import asyncio
import colorsys
import glob
import itertools
import json
import re
import socket
from collections import Counter

from dbus_fast import Message, MessageType, Variant
from dbus_fast.aio import MessageBus
from PIL import Image, ImageGrab

from support.world import OUTER, until

BUS = """<busconfig><type>session</type><listen>unix:path={0}</listen>
<servicedir>{0}.d</servicedir>
<policy context="default"><allow send_destination="*" eavesdrop="true"/>
<allow eavesdrop="true"/><allow own="*"/></policy></busconfig>"""

PANEL = """<channel name="xfce4-panel" version="1.0">
<property name="configver" type="int" value="2"/>
<property name="panels" type="array"><value type="int" value="1"/>
<property name="panel-1" type="empty"><property name="position" type="string" value="p=6;x=0;y=0"/>
<property name="length" type="uint" value="100"/><property name="size" type="uint" value="32"/>
<property name="position-locked" type="bool" value="true"/>
<property name="plugin-ids" type="array"><value type="int" value="1"/></property>
</property></property><property name="plugins" type="empty">
<property name="plugin-1" type="string" value="systray">
<property name="square-icons" type="bool" value="true"/></property></property></channel>"""

# dunst draws no buttons: it pipes the actions to `dmenu`, which here picks the wanted one.
DUNST = "[global]\nmarkup=full\noffset=0x40\ndmenu=/usr/bin/grep -m1 -f {0}/choice\n"
HUES = {"red": 0, "amber": 40, "green": 130, "blue": 215}
# No number comes twice: a tray that has outlived its display would dock in the next test's panel.
DISPLAYS = itertools.count(1000 + 1000 * int(OUTER.get("PYTEST_XDIST_WORKER", "gw0")[2:]))
WATCHER, DAEMON = "org.kde.StatusNotifierWatcher", "org.freedesktop.Notifications"


def main_hue(picture):
    """None where the picture is grey."""
    names, data = Counter(), picture.convert("RGB").tobytes()
    for start in range(0, len(data), 3):
        hue, saturation, value = colorsys.rgb_to_hsv(*(b / 255 for b in data[start : start + 3]))
        if saturation > 0.4 and value > 0.3:
            names[min(HUES, key=lambda n: abs((hue * 360 - HUES[n] + 180) % 360 - 180))] += 1
    return names.most_common(1)[0][0] if names.total() > 20 else None


def _is_listening(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def start_bus(world, name, services=()):
    path = world.runtime / name
    path.unlink(missing_ok=True)
    path.with_suffix(".d").mkdir(exist_ok=True)
    for file in (f"{service}.service" for service in services):
        (path.with_suffix(".d") / file).symlink_to(f"/usr/share/dbus-1/services/{file}")
    (world.runtime / f"{name}.conf").write_text(BUS.format(path))
    bus = world.spawn("dbus-daemon", f"--config-file={path}.conf")
    until(lambda: _is_listening(path), "the bus")
    return bus


class Desktop:
    def __init__(self, world, size="900x700"):
        self.world, self.size = world, size

    def start(self):
        self.start_display()
        self.start_bus()
        self.start_panel()
        self.start_daemon()
        return self

    def start_display(self):
        """With no socket file, since every seal shares /tmp/.X11-unix."""
        name, ready = f":{next(DISPLAYS)}", self.world.runtime / "display"
        options = f"-displayfd 1 -nolisten unix -noreset -screen 0 {self.size}x24"
        self.display = self.world.spawn("sh", "-c", f"exec Xvfb {name} {options} >{ready}")
        until(lambda: ready.exists() and ready.read_text().strip(), "the display")
        self.world.setenv(DISPLAY=name, NO_AT_BRIDGE="1")

    def start_bus(self, services=()):
        self.world.setenv(DBUS_SESSION_BUS_ADDRESS=f"unix:path={self.world.runtime}/bus")
        self.bus = start_bus(self.world, "bus", services)

    def start_panel(self):
        settings = self.world.home / ".config/xfce4/xfconf/xfce-perchannel-xml"
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "xfce4-panel.xml").write_text(PANEL)
        if not self.is_served("org.xfce.Xfconf"):
            self.serve("org.xfce.Xfconf", *glob.glob("/usr/lib/*/xfce4/xfconf/xfconfd"))
        self.panel = self.serve(WATCHER, "xfce4-panel", "-d", "--sm-client-disable")

    def start_daemon(self):
        (self.world.runtime / "dunstrc").write_text(DUNST.format(self.world.runtime))
        self.daemon = self.serve(DAEMON, "dunst", "-conf", f"{self.world.runtime}/dunstrc")

    def start_sway(self):
        """In place of `start`: headless sway with waybar."""
        world, root = self.world, self.world.root
        self.start_bus()
        (root / "sway").write_text("xwayland disable\nswaybg_command -\n")
        bar = {"modules-left": ["tray", "clock"], "height": 32, "spacing": 12}
        (root / "bar").write_text(json.dumps(bar | {"tray": {"icon-size": 28}}))
        (root / "style").write_text("window { background: #222; color: #ddd; }")
        headless = {"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman"}
        world.spawn("sway", "-c", root / "sway", env=headless)
        display = until(lambda: next(world.runtime.glob("wayland-?"), None), "sway")
        world.setenv(WAYLAND_DISPLAY=display.name, NO_AT_BRIDGE="1")
        self.serve(WATCHER, "waybar", "-c", root / "bar", "-s", root / "style")

    def serve(self, name, *argv):
        process = self.world.spawn(*argv)
        until(lambda: self.is_served(name), name)
        return process

    def is_served(self, name):
        return self.call(
            "org.freedesktop.DBus", "/", "org.freedesktop.DBus.NameHasOwner", "s", name
        )[0]

    def call(self, name, path, method, signature="", *body):
        async def ask():
            bus = await MessageBus(self.world.env["DBUS_SESSION_BUS_ADDRESS"]).connect()
            interface, _, member = method.rpartition(".")
            message = Message(name, path, interface, member, signature=signature, body=list(body))
            try:
                async with asyncio.timeout(10):
                    reply = await bus.call(message)
            finally:
                bus.disconnect()
            return reply.body if reply.message_type is MessageType.METHOD_RETURN else None

        return asyncio.run(ask())

    def screenshot(self, box=None):
        if "WAYLAND_DISPLAY" in self.world.env:
            self.world.run("grim", "-t", "ppm", path := self.world.root / "screen.ppm")
            with Image.open(path) as whole:
                return whole.crop(box)
        return self.grab_display(box)

    def grab_display(self, box):
        return ImageGrab.grab(box, xdisplay=self.world.env["DISPLAY"])

    def colour(self):
        """The icon's main hue as it is on screen."""
        return main_hue(self.screenshot((0, 0, 32, 32)))

    def turns(self, colour, seconds=20):
        def what():
            top = [path[0] for path in self.menu() if len(path) == 1] if self.item() else "none"
            return f"a {colour} icon. It is {self.colour()}, and its menu: {top}"

        until(lambda: self.colour() == colour, what, seconds)

    def item(self):
        get = "org.freedesktop.DBus.Properties.Get"
        reply = self.call(
            WATCHER, "/StatusNotifierWatcher", get, "ss", WATCHER, "RegisteredStatusNotifierItems"
        )
        return reply and reply[0].value and re.split("[@/]", reply[0].value[0])[0]

    def menu(self):
        """Every entry, as its path of labels -> its id and properties."""

        def walk(node, path):
            for child in node[2]:
                number, properties, _ = child.value
                values = {name: variant.value for name, variant in properties.items()}
                if "label" in values:
                    yield (*path, values["label"]), {"id": number, **values}
                    yield from walk(child.value, (*path, values["label"]))

        layout = self.call(
            until(self.item), "/MenuBar", "com.canonical.dbusmenu.GetLayout", "iias", 0, -1, []
        )
        return dict(walk(layout[1], ()))

    def entry(self, *beginnings, enabled=False):
        """At the top level, or in one of its submenus."""

        def is_it(path):
            return len(path) == len(beginnings) and all(map(str.startswith, path, beginnings))

        found = (entry for path, entry in self.menu().items() if is_it(path) or is_it(path[1:]))
        return next((entry for entry in found if entry["enabled"] or not enabled), None)

    def click(self, *beginnings):
        entry = until(lambda: self.entry(*beginnings, enabled=True), f"the entry {beginnings}")
        self.click_id(entry["id"])

    def click_id(self, number):
        event = number, "clicked", Variant("i", 0), 0
        self.call(self.item(), "/MenuBar", "com.canonical.dbusmenu.Event", "isvu", *event)

    def shown(self):
        return int(self.world.run("dunstctl", "count", "displayed").stdout)

    def listen(self):
        """Start recording notifications. Returns a function that lists them."""
        rule = "interface='org.freedesktop.Notifications',member='Notify'"
        monitor = self.world.spawn("dbus-monitor", rule)
        until(lambda: "NameLost" in monitor.output(), "the monitor")
        return lambda: monitor.output().split("member=Notify\n")[1:]

    def reconnect_from_the_notification(self, seconds=20):
        """The main job, once a session has dropped: red, a notification, a press, and green."""
        self.turns("red", seconds)
        until(self.shown, "the notification", seconds)
        self.press("Reconnect")
        self.turns("green")

    def click_body(self):
        self.world.run("dunstctl", "action")

    def press(self, label):
        (self.world.runtime / "choice").write_text(f"#{label} (\n")
        self.world.run("dunstctl", "context")
