"""What the running notification daemon says of itself."""

from typing import NamedTuple

from dbus_fast.aio import MessageBus

from tray.desktop import bus as dbus

DAEMON = "org.freedesktop.Notifications"
# dunst closes at a left click, and Xfce's daemon takes no click on the body.
_GESTURES = {"dunst": "Click with the middle button", "Xfce Notify Daemon": None}
# These put every notification but a critical one away after some seconds, whatever it asks for.
_KEEP_ONLY_CRITICAL = ("quickshell", "omarchy", "notify-osd")


class Server(NamedTuple):
    name: str
    capabilities: list[str]

    @property
    def keeps_only_critical(self) -> bool:
        return any(name in self.name.lower() for name in _KEEP_ONLY_CRITICAL)

    @property
    def gesture(self) -> str | None:
        """What clicks a notification's body."""
        return _GESTURES.get(self.name, "Click") if "actions" in self.capabilities else None


async def server_on(bus: MessageBus) -> Server | None:
    able = await dbus.call(bus, DAEMON, "GetCapabilities")
    about = able and await dbus.call(bus, DAEMON, "GetServerInformation")
    return Server(about.body[0], able.body[0]) if able and about else None
