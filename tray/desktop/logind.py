"""What the system says of shutdown, logout, waking from sleep, and a change of network."""

import os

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


async def is_logging_out() -> bool:
    """Also after a logout that the tray has outlived, until the next login."""
    bus = await dbus.connect(BusType.SYSTEM)
    if bus is None:
        return False
    user = f"/org/freedesktop/login1/user/_{os.getuid()}"
    state = await dbus.property_of(bus, _LOGIND, user, f"{_LOGIND}.User", "State")
    dbus.close(bus)
    return bool(state == "closing")
