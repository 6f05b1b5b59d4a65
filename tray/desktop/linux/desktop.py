"""This module connects the tray to a Linux desktop, whose parts may start and end at any time.

`LinuxDesktop` follows the panel and the notification daemon on the session bus. The functions
after it detect a new login, and get shutdown, logout, wake and network events from the system bus.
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
from tray.desktop.commands import (
    Appearance,
    Command,
    CommandHandler,
    NewLogin,
    PlainCommand,
    ShowNextSession,
)
from tray.desktop.linux import bus as dbus
from tray.desktop.linux import menu, xembed
from tray.desktop.linux.icon import StatusNotifierIcon
from tray.desktop.linux.menu import WATCHER_SERVICE, Panel
from tray.desktop.linux.notifications import NOTIFICATION_SERVICE, DaemonClient
from tray.desktop.notifications import Delivery

_SYSTEMD = "org.freedesktop.systemd1"
_LOGIND = "org.freedesktop.login1"
_LOGIND_MANAGER = f"{_LOGIND}.Manager"
_NETWORK_MANAGER = "org.freedesktop.NetworkManager"
_BUS_ADDRESS_VARIABLE = "DBUS_SESSION_BUS_ADDRESS"

_PANEL_WAIT_SECONDS = 30  # how long to wait for a panel after the first sign of a new desktop
_REGISTER_RETRY_SECONDS = 5
_GNOME_EXTENSION_SECONDS = 10  # how long GNOME may take to load its extension for tray icons
_SYSTEM_BUS_RETRY_SECONDS = 60


class LinuxDesktop:
    """The tray's icon, menu and notifications on Linux.

    The icon is a StatusNotifierItem, or an XEmbed icon where no panel accepts that.
    `handle_command` gets the commands, and `say` gets a status line whenever the desktop's
    abilities change.
    """

    def __init__(
        self, name: str, handle_command: CommandHandler, say: Callable[[str], None]
    ) -> None:
        self._name = name
        self._handle_command = handle_command
        self._say = say

        self._bus: MessageBus | None = None
        self._daemon: DaemonClient | None = None
        self._desktop_changed = asyncio.Event()
        self._status_line = ""  # the last line given to `say`; empty until the first check ends

        self._icon = StatusNotifierIcon(
            name, on_menu_click=self._on_menu_click, on_middle_click=self._on_middle_click
        )
        self._xembed_icon: xembed.XEmbedIcon | None = None
        self._appearance: Appearance | None = None
        self._is_registered = False  # a panel has accepted the StatusNotifierItem
        self._was_ever_registered = False
        self._gnome_without_tray_since: float | None = None

        self._display_server_key = desktop_session.display_server_of(os.getpid())  # a process key
        self._is_environment_confirmed = False  # the panel belongs to the tray's own login
        self._waiting_for_panel_since: float | None = None

    async def run(self) -> None:
        """Follow the desktop and the system, and keep the icon shown, until cancelled."""
        try:
            await asyncio.gather(
                dbus.stay_connected(BusType.SESSION, self._on_session_bus),
                self._keep_icon_shown(),
                _follow_system_events(self._handle_command),
            )
        finally:
            self._close_xembed_icon()

    def show(self, appearance: Appearance) -> None:
        """Update the icon, its tooltip and the menu."""
        previous = self._appearance
        self._appearance = appearance
        is_new_icon = previous is None or previous.icon_state != appearance.icon_state
        is_new_title = previous is None or previous.title != appearance.title

        panel = self._icon.dbusmenu.panel
        if is_new_icon:
            pictures = icon.pictures(appearance.icon_state, counts=menu.shows_counts(panel))
            self._icon.pictures = pictures
            self._icon.icon = pictures[-1]
        self._icon.title = appearance.title
        if previous is None or previous.menu is not appearance.menu:
            self._icon.dbusmenu.update(menu.arrange_for_panel(appearance.menu, panel))
        self._icon.visible = True

        if self._xembed_icon and (is_new_icon or is_new_title):
            self._xembed_icon.show(appearance)

    async def send(self, notification_id: str, message: Message) -> Delivery:
        """Show a notification, first starting a daemon if the desktop has not done so in time.

        Returns REFUSED if there is no bus, if no daemon accepts the notification, or while the tray
        waits for a new desktop's panel.
        """
        daemon = self._daemon
        if daemon is None or self._should_wait_for_panel():
            return Delivery.REFUSED
        if desktop_session.login_variables_in(os.environ):
            await daemon.start_if_overdue()
        return await daemon.show(notification_id, message)

    async def clear(self, notification_id: str) -> None:
        """Take a notification off the screen."""
        if self._daemon:
            await self._daemon.clear(notification_id)

    async def is_between_logins(self) -> bool:
        """Ask logind, and return True if the user is logging out or a new desktop has no panel yet.

        This can start the limited wait of `_should_wait_for_panel`, after which a missing panel no
        longer counts. Returns False if logind cannot be reached.
        """
        login = await _read_login_state()
        return login.is_logging_out or (login.has_desktop and self._should_wait_for_panel())

    def _should_wait_for_panel(self) -> bool:
        """Start or continue the wait for a new desktop's panel, and return True while it lasts.

        The tray waits if it has no desktop or its display server has ended, unless a panel has
        confirmed its login variables. Without those, a window or a notification could go to the
        wrong login. The wait runs out `_PANEL_WAIT_SECONDS` after the call that starts it, so call
        this only once there is a sign of a desktop. The call itself never blocks.
        """
        display_key = self._display_server_key
        has_display_ended = bool(display_key) and not processes.by_key(display_key)
        if self._is_environment_confirmed:
            return False
        if desktop_session.login_variables_in(os.environ) and not has_display_ended:
            return False

        if not self._waiting_for_panel_since:
            self._waiting_for_panel_since = time.monotonic()
        return time.monotonic() - self._waiting_for_panel_since < _PANEL_WAIT_SECONDS

    def _on_middle_click(self) -> None:
        """Tell the tray to show the next session that needs the user, with the click's token."""
        self._handle_command(ShowNextSession(self._icon.take_activation_token()))

    def _on_menu_click(self, command: Command) -> None:
        """Pass a row's command on to the tray. A request also gets the click's activation token."""
        token = self._icon.take_activation_token()
        if isinstance(command, Request):
            command = command._replace(activation_token=token)
        self._handle_command(command)

    async def _on_session_bus(self, bus: MessageBus | None) -> None:
        """Move the icon and the notifications to a new connection. None means there is no bus.

        The old connection's notifications are reported as vanished, and the desktop is checked
        again.
        """
        if bus is self._bus and self._status_line:
            return  # there is still no bus, and that has been reported

        if self._bus:
            with contextlib.suppress(Exception):
                self._icon.unexport(self._bus)
        self._bus = bus
        self._is_registered = False
        if self._daemon:
            self._daemon.reset()
        daemon = DaemonClient(self._name, bus, self._handle_command) if bus else None
        self._daemon = daemon

        if bus and daemon:
            self._icon.export(bus)
            await dbus.watch_service(bus, WATCHER_SERVICE, self._on_panel_changed)
            await dbus.watch_service(bus, Panel.PLASMA.value, self._desktop_changed.set)
            await dbus.watch_service(bus, NOTIFICATION_SERVICE, self._on_daemon_changed)
            daemon.forget_info()  # a replacement before that subscription would have gone unseen
        self._desktop_changed.set()

    def _on_panel_changed(self) -> None:
        """Have the icon registered and the login checked again, after a panel has started or ended.

        A new panel may mean a new login, so the waits for a panel and for a daemon start anew too.
        """
        self._is_registered = False
        self._is_environment_confirmed = False
        self._waiting_for_panel_since = None
        if self._daemon:
            self._daemon.postpone_start()
        self._desktop_changed.set()

    def _on_daemon_changed(self) -> None:
        """Report the old daemon's notifications as vanished, and have the desktop checked again."""
        if self._daemon:
            self._daemon.reset()
        self._desktop_changed.set()

    async def _keep_icon_shown(self) -> None:
        """Keep the icon in a panel, or else in an XEmbed tray, until cancelled.

        The desktop is checked after each change, and every few seconds while no panel has the icon.
        Each check also reports a changed status, and sends the tray DESKTOP_CHANGED.
        """
        await self._desktop_changed.wait()
        while True:
            self._desktop_changed.clear()
            await self._register_icon()
            await self._adapt_to_panel()
            await self._update_xembed_icon()
            await self._report_status()
            self._handle_command(PlainCommand.DESKTOP_CHANGED)

            # An XEmbed tray does not announce itself on the bus, so poll until a panel is found.
            seconds = None if self._is_registered else _REGISTER_RETRY_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._desktop_changed.wait()

    async def _register_icon(self) -> None:
        """Register the icon with the panel, unless that is done already or there is no bus.

        If the panel belongs to a newer login, the tray first gets a `NewLogin`. Otherwise a panel
        that accepts the icon confirms the tray's login variables.
        """
        bus = self._bus  # which can drop, and become None, during the calls below
        if not bus or self._is_registered:
            return
        # Set before the calls below, so that `_on_panel_changed` can reset it while they wait.
        self._is_registered = True
        variables = await _new_login_variables(bus, is_first_check=not self._status_line)
        if variables:
            self._handle_command(NewLogin(variables))
        if not await self._icon.register(bus):
            self._is_registered = False
        self._is_environment_confirmed = self._is_registered and not variables

    async def _adapt_to_panel(self) -> None:
        """Redraw if the kind of panel has changed, and tell the tray whether a panel has the icon.

        The tray gets TRAY_FOUND if one has. It gets NO_TRAY_ON_GNOME if GNOME has run for
        `_GNOME_EXTENSION_SECONDS`, and no panel has ever accepted the icon.
        """
        panel = await menu.detect_panel(self._bus) if self._bus else Panel.OTHER
        if panel is not self._icon.dbusmenu.panel and self._appearance:
            self._icon.dbusmenu.set_panel(panel)
            appearance = self._appearance
            self._appearance = None  # so that `show` redraws everything
            self.show(appearance)

        if self._is_registered:
            # No warning is given once a panel has accepted the icon, because GNOME also turns its
            # tray extension off whenever the screen is locked.
            self._was_ever_registered = True
            self._handle_command(PlainCommand.TRAY_FOUND)
        elif panel is Panel.GNOME and not self._was_ever_registered:
            if not self._gnome_without_tray_since:
                self._gnome_without_tray_since = time.monotonic()
            if time.monotonic() - self._gnome_without_tray_since >= _GNOME_EXTENSION_SECONDS:
                self._handle_command(PlainCommand.NO_TRAY_ON_GNOME)

    async def _update_xembed_icon(self) -> None:
        """Open, reopen or close the XEmbed icon, which is used only if there is no other tray."""
        is_needed = not self._is_registered and await asyncio.to_thread(xembed.tray_exists)
        if not is_needed or (self._xembed_icon and self._xembed_icon.has_ended):
            self._close_xembed_icon()
        if is_needed and self._xembed_icon is None:
            self._open_xembed_icon()

    def _open_xembed_icon(self) -> None:
        """Start an XEmbed icon with the current appearance. A click on it asks for a summary."""
        loop = asyncio.get_running_loop()

        def on_click() -> None:
            loop.call_soon_threadsafe(self._handle_command, PlainCommand.SUMMARY)

        self._xembed_icon = xembed.XEmbedIcon(self._name, on_click)
        if self._appearance:
            self._xembed_icon.show(self._appearance)

    def _close_xembed_icon(self) -> None:
        if self._xembed_icon:
            self._xembed_icon.close()
        self._xembed_icon = None

    async def _report_status(self) -> None:
        """Say whether the desktop has a tray and a notification daemon, if that has changed."""
        has_daemon = self._daemon is not None and await self._daemon.info() is not None
        has_tray = self._is_registered or self._xembed_icon is not None
        if not has_tray and not has_daemon:
            line = "No desktop was found, so there is no icon. Alerts are printed here."
        elif not has_tray:
            line = "No system tray was found. You get notifications, but no icon for now."
        elif not has_daemon:
            line = "No notification daemon was found. The icon works, and alerts are printed here."
        elif self._xembed_icon:
            line = "This panel's tray (XEmbed) cannot show the menu. Click the icon for a summary."
        else:
            line = "claude-tray is running. Its icon is in the system tray."

        if line != self._status_line:
            self._status_line = line
            self._say(line)


async def _new_login_variables(bus: MessageBus, *, is_first_check: bool) -> dict[str, str] | None:
    """Return the login variables of the panel's desktop, if they should replace the tray's.

    They should if the tray was started in another login, or without a desktop. Returns None
    otherwise, or if there is no panel. With is_first_check=True, which means that the tray has just
    started, a tray that has a desktop always gets None.
    """
    tray_variables = desktop_session.login_variables_in(os.environ)
    panel_pid = await dbus.service_pid(bus, WATCHER_SERVICE)
    if panel_pid is None or (tray_variables and is_first_check):
        return None

    # The panel may be the compositor, which sets its display variables only for systemd and for
    # its children. So start with systemd's variables, and lay the panel's own over them.
    environment = await _systemd_environment(bus)
    environment |= processes.environ(panel_pid, desktop_session.LOGIN_VARIABLES)
    # Keep the tray's bus address, since it is known to reach the panel.
    environment[_BUS_ADDRESS_VARIABLE] = os.environ.get(_BUS_ADDRESS_VARIABLE, "")

    panel_variables = desktop_session.login_variables_in(environment)
    if desktop_session.is_newer_login(panel_variables, tray_variables):
        return panel_variables
    return None


async def _systemd_environment(bus: MessageBus) -> dict[str, str]:
    """Return the environment of the user's systemd. It is empty if that cannot be read."""
    if not await dbus.service_pid(bus, _SYSTEMD):
        return {}
    assignments = await dbus.get_property(
        bus,
        _SYSTEMD,
        "Environment",
        path="/org/freedesktop/systemd1",
        interface=f"{_SYSTEMD}.Manager",
    )
    environment = {}
    for assignment in assignments or []:
        name, _, value = assignment.partition("=")
        environment[name] = value
    return environment


async def _follow_system_events(handle_command: CommandHandler) -> None:
    """Send the tray commands for the system's events, until cancelled.

    A wake or a network change sends CHECK_NOW, and a shutdown SHUTDOWN_BEGINS or
    SHUTDOWN_CANCELLED. No inhibitor lock is taken to delay a shutdown: the ledger is always up to
    date, and a new boot id shows the reboot afterwards.
    """

    def on_shutdown(is_beginning: bool) -> None:
        handle_command(
            PlainCommand.SHUTDOWN_BEGINS if is_beginning else PlainCommand.SHUTDOWN_CANCELLED
        )

    def on_sleep(is_beginning: bool) -> None:
        if not is_beginning:
            handle_command(PlainCommand.CHECK_NOW)

    def on_network_change(*_arguments: object) -> None:
        handle_command(PlainCommand.CHECK_NOW)

    async def subscribe(bus: MessageBus | None) -> None:
        if bus:
            await dbus.listen(bus, _LOGIND_MANAGER, "PrepareForShutdown", handler=on_shutdown)
            await dbus.listen(bus, _LOGIND_MANAGER, "PrepareForSleep", handler=on_sleep)
            await dbus.listen(bus, _NETWORK_MANAGER, "StateChanged", handler=on_network_change)

    await dbus.stay_connected(BusType.SYSTEM, subscribe, _SYSTEM_BUS_RETRY_SECONDS)


class _LoginState(NamedTuple):
    """The state of this user's login, according to logind."""

    is_logging_out: bool = False  # stays True after a logout that the tray has outlived
    has_desktop: bool = False


async def _read_login_state() -> _LoginState:
    """Ask logind whether this user is logging out, and has an X11 or Wayland login.

    Both fields are False if logind cannot be reached.
    """
    bus = await dbus.connect(BusType.SYSTEM)
    if bus is None:
        return _LoginState()

    user_path = f"/org/freedesktop/login1/user/_{os.getuid()}"
    interface = f"{_LOGIND}.User"
    state = await dbus.get_property(bus, _LOGIND, "State", path=user_path, interface=interface)
    display = await dbus.get_property(bus, _LOGIND, "Display", path=user_path, interface=interface)

    login_id, login_path = display or ("", "")
    login_type = None
    if login_id:
        login_type = await dbus.get_property(
            bus, _LOGIND, "Type", path=login_path, interface=f"{_LOGIND}.Session"
        )
    dbus.close(bus)
    return _LoginState(
        is_logging_out=state == "closing", has_desktop=login_type in ("x11", "wayland")
    )
