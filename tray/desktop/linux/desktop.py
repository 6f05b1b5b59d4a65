"""The Linux desktop: a panel and a notification daemon, either of which may come and go.

What the system says of shutdown, logout, waking from sleep, and a change of network.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import NamedTuple

from dbus_fast import BusType
from dbus_fast.aio import MessageBus

from tray.actions.offers import Request
from tray.alerts.messages import Message
from tray.base import desktop_session, processes
from tray.desktop import icon
from tray.desktop.commands import Appearance, Command, NewLogin, Next, PlainCommand, Press
from tray.desktop.linux import bus as dbus
from tray.desktop.linux import menu, xembed
from tray.desktop.linux.icon import StatusNotifierIcon
from tray.desktop.linux.menu import WATCHER, Panel
from tray.desktop.linux.notifications import DAEMON, Daemon, daemon_info
from tray.desktop.notifications import Delivery

_SYSTEMD = "org.freedesktop.systemd1"
_BUS_ADDRESS = "DBUS_SESSION_BUS_ADDRESS"
_PANEL_SECONDS = 30  # from the first sign of a new desktop
_LOOK_FOR_TRAY_SECONDS = 5
_EXTENSION_SECONDS = 10  # that GNOME may take to load it


_LOGIND = "org.freedesktop.login1"
_MANAGER = f"{_LOGIND}.Manager"
_RETRY_SECONDS = 60


class LinuxDesktop:
    def __init__(self, name: str, press: Press, say: Callable[[str], None]) -> None:
        self._name, self._press, self._say = name, press, say
        self._icon = StatusNotifierIcon(name, lambda: press(Next(self._icon.take_token())))
        self._fallback: xembed.XEmbedIcon | None = None
        self._daemon: Daemon | None = None
        self._bus: MessageBus | None = None
        self._appearance: Appearance | None = None
        self._registered = False
        self._changed = asyncio.Event()
        self._said = ""
        self._display = desktop_session.display_server_of(os.getpid())
        self._is_settled = False  # a panel has shown that there is no other environment to take on
        self._awaiting_since: float | None = None
        self._has_had_a_tray = False
        self._bare_since: float | None = None  # GNOME has run without a tray

    def show(self, appearance: Appearance) -> None:
        last, self._appearance = self._appearance, appearance
        panel = self._icon.dbusmenu.panel
        if last is None or last.icon_state != appearance.icon_state:
            self._icon.sizes = icon.pictures(appearance.icon_state, counts=menu.shows_counts(panel))
            self._icon.icon = self._icon.sizes[-1]
        self._icon.title = appearance.title
        entries = menu.arranged(appearance.menu, panel)
        self._icon.menu = icon.menu_of(entries, self._press_in_menu)
        self._icon.visible = True
        if self._fallback and (last is None or last[:2] != appearance[:2]):
            self._fallback.show(appearance)

    def _press_in_menu(self, command: Command) -> None:
        token = self._icon.take_token()
        self._press(
            command._replace(activation_token=token) if isinstance(command, Request) else command
        )

    async def send(self, key: str, message: Message) -> Delivery:
        if (daemon := self._daemon) is None or self._awaits_its_environment():
            return Delivery.REFUSED
        if desktop_session.login_variables_in(os.environ):
            await daemon.start_if_overdue()
        return await daemon.show(key, message)

    async def clear(self, key: str) -> None:
        if self._daemon:
            await self._daemon.clear(key)

    async def run(self) -> None:
        try:
            await asyncio.gather(
                dbus.stay_connected(BusType.SESSION, self._use),
                self._keep_shown(),
                follow_system(self._press),
            )
        finally:
            self._drop_fallback()

    async def is_between_logins(self) -> bool:
        user = await login_user()
        return user.is_logging_out or (user.has_a_desktop and self._awaits_its_environment())

    def _awaits_its_environment(self) -> bool:
        """Asked once a desktop is coming up. What is shown or started before its panel is amiss."""
        has_ended = self._display and not processes.by_key(self._display)
        if self._is_settled or (desktop_session.login_variables_in(os.environ) and not has_ended):
            return False
        self._awaiting_since = self._awaiting_since or time.monotonic()
        return time.monotonic() - self._awaiting_since < _PANEL_SECONDS

    async def _use(self, bus: MessageBus | None) -> None:
        if bus is self._bus and self._said:
            return
        if self._bus:
            with contextlib.suppress(Exception):
                self._icon.unexport(self._bus)
        self._bus, self._registered = bus, False
        if self._daemon:
            self._daemon.has_gone()
        self._daemon = Daemon(self._name, bus, self._press) if bus else None
        if bus:
            self._icon.export(bus)
            await dbus.on_new_owner(bus, WATCHER, self._panel_changed)
            await dbus.on_new_owner(bus, Panel.PLASMA.value, self._changed.set)
            await dbus.on_new_owner(bus, DAEMON, self._daemon_changed)
        self._changed.set()

    def _panel_changed(self) -> None:
        self._registered = self._is_settled = False
        self._awaiting_since = None
        if self._daemon:
            self._daemon.await_anew()
        self._changed.set()

    def _daemon_changed(self) -> None:
        if self._daemon:
            self._daemon.has_gone()
        self._changed.set()

    async def _keep_shown(self) -> None:
        await self._changed.wait()
        while True:
            self._changed.clear()
            if self._bus and not self._registered:
                self._registered = True  # first, so that a change during the call is not lost
                if variables := await _new_login(self._bus, is_first_look=not self._said):
                    self._press(NewLogin(variables))
                if not await self._icon.register(self._bus):
                    self._registered = False
                self._is_settled = self._registered and not variables
            await self._fit_the_panel()
            has_xembed = not self._registered and await asyncio.to_thread(xembed.tray_exists)
            if not has_xembed or (self._fallback and self._fallback.has_ended):
                self._drop_fallback()
            if has_xembed and self._fallback is None:
                self._start_fallback()
            self._report(has_daemon=bool(self._bus and await daemon_info(self._bus)))
            self._press(PlainCommand.DESKTOP_CHANGED)
            with contextlib.suppress(TimeoutError):
                pause = None if self._registered else _LOOK_FOR_TRAY_SECONDS
                async with asyncio.timeout(pause):
                    await self._changed.wait()

    async def _fit_the_panel(self) -> None:
        panel = await menu.panel_on(self._bus) if self._bus else Panel.OTHER
        if panel is not self._icon.dbusmenu.panel and self._appearance:
            self._icon.dbusmenu.panel = panel
            appearance, self._appearance = self._appearance, None
            self.show(appearance)
        if self._registered:
            self._has_had_a_tray = True  # GNOME also turns its extensions off while it is locked
            self._press(PlainCommand.TRAY_FOUND)
        elif panel is Panel.GNOME and not self._has_had_a_tray:
            self._bare_since = self._bare_since or time.monotonic()
            if time.monotonic() - self._bare_since >= _EXTENSION_SECONDS:
                self._press(PlainCommand.NO_TRAY_ON_GNOME)

    def _start_fallback(self) -> None:
        loop = asyncio.get_running_loop()

        def clicked() -> None:
            loop.call_soon_threadsafe(self._press, PlainCommand.SUMMARY)

        self._fallback = xembed.XEmbedIcon(self._name, clicked)
        if self._appearance:
            self._fallback.show(self._appearance)

    def _drop_fallback(self) -> None:
        if self._fallback:
            self._fallback.close()
        self._fallback = None

    def _report(self, has_daemon: bool) -> None:
        has_tray = self._registered or self._fallback is not None
        if not has_tray and not has_daemon:
            line = "No desktop (no tray, no notification daemon): watching in this terminal."
        elif not has_tray:
            line = "No system tray: watching and notifying without an icon until one appears."
        elif not has_daemon:
            line = "No notification daemon: the icon works, and alerts are printed here."
        elif self._fallback:
            line = "Only an XEmbed tray, which draws no menu: click the icon for a summary."
        else:
            line = "In the tray."
        if line != self._said:
            self._said = line
            self._say(line)


async def _new_login(bus: MessageBus, *, is_first_look: bool) -> dict[str, str] | None:
    """The variables of the panel's desktop, if the tray began before that, or without one."""
    own, panel = desktop_session.login_variables_in(os.environ), await dbus.pid_behind(bus, WATCHER)
    if panel is None or (own and is_first_look):
        return None
    # A compositor has no display in its own environment, and publishes it to systemd.
    published: list[str] = []
    if await dbus.pid_behind(bus, _SYSTEMD):
        where = _SYSTEMD, "/org/freedesktop/systemd1", f"{_SYSTEMD}.Manager"
        published = await dbus.property_of(bus, *where, "Environment") or []
    given = dict(entry.partition("=")[::2] for entry in published)
    given |= processes.environ(panel, desktop_session.LOGIN_VARIABLES)
    given[_BUS_ADDRESS] = os.environ.get(_BUS_ADDRESS, "")  # which has led us to the panel
    present = desktop_session.login_variables_in(given)
    return present if desktop_session.is_newer_login(present, own) else None


async def follow_system(press: Press) -> None:
    """No delay lock is taken: the ledger is current already, and a new boot id says the rest."""

    def shutdown(begins: bool) -> None:
        press(PlainCommand.SHUTDOWN_BEGINS if begins else PlainCommand.SHUTDOWN_CANCELLED)

    def sleep(begins: bool) -> None:
        if not begins:
            press(PlainCommand.CHECK_NOW)

    async def use(bus: MessageBus | None) -> None:
        if bus:
            await dbus.listen(bus, _MANAGER, "PrepareForShutdown", shutdown)
            await dbus.listen(bus, _MANAGER, "PrepareForSleep", sleep)
            network = "org.freedesktop.NetworkManager"
            await dbus.listen(
                bus, network, "StateChanged", lambda *_: press(PlainCommand.CHECK_NOW)
            )

    await dbus.stay_connected(BusType.SYSTEM, use, _RETRY_SECONDS)


class LoginUser(NamedTuple):
    is_logging_out: bool = False  # also after a logout that the tray has outlived
    has_a_desktop: bool = False


async def login_user() -> LoginUser:
    bus = await dbus.connect(BusType.SYSTEM)
    if bus is None:
        return LoginUser()
    own = f"/org/freedesktop/login1/user/_{os.getuid()}", f"{_LOGIND}.User"
    state = await dbus.property_of(bus, _LOGIND, *own, "State")
    name, path = await dbus.property_of(bus, _LOGIND, *own, "Display") or ("", "")
    kind = name and await dbus.property_of(bus, _LOGIND, path, f"{_LOGIND}.Session", "Type")
    dbus.close(bus)
    return LoginUser(state == "closing", kind in ("x11", "wayland"))
