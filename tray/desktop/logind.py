"""What the system says of shutdown, logout, waking from sleep, and a change of network."""

import os
from typing import NamedTuple

from dbus_fast import BusType
from dbus_fast.aio import MessageBus

from tray.desktop import bus as dbus
from tray.desktop.commands import Press, Simple

_LOGIND = "org.freedesktop.login1"
_MANAGER = f"{_LOGIND}.Manager"
_RETRY_SECONDS = 60


async def follow_system(press: Press) -> None:
    """No delay lock is taken: the ledger is current already, and a new boot id says the rest."""

    def shutdown(begins: bool) -> None:
        press(Simple.SHUTDOWN_BEGINS if begins else Simple.SHUTDOWN_CANCELLED)

    def sleep(begins: bool) -> None:
        if not begins:
            press(Simple.CHECK_NOW)

    async def use(bus: MessageBus | None) -> None:
        if bus:
            await dbus.listen(bus, _MANAGER, "PrepareForShutdown", shutdown)
            await dbus.listen(bus, _MANAGER, "PrepareForSleep", sleep)
            network = "org.freedesktop.NetworkManager"
            await dbus.listen(bus, network, "StateChanged", lambda *_: press(Simple.CHECK_NOW))

    await dbus.stay_connected(BusType.SYSTEM, use, _RETRY_SECONDS)


class User(NamedTuple):
    is_logging_out: bool = False  # also after a logout that the tray has outlived
    has_a_desktop: bool = False


async def user() -> User:
    bus = await dbus.connect(BusType.SYSTEM)
    if bus is None:
        return User()
    own = f"/org/freedesktop/login1/user/_{os.getuid()}", f"{_LOGIND}.User"
    state = await dbus.property_of(bus, _LOGIND, *own, "State")
    name, path = await dbus.property_of(bus, _LOGIND, *own, "Display") or ("", "")
    kind = name and await dbus.property_of(bus, _LOGIND, path, f"{_LOGIND}.Session", "Type")
    dbus.close(bus)
    return User(state == "closing", kind in ("x11", "wayland"))
