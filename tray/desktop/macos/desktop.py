"""The macOS desktop, as the app's own thread sees it.

pystray's icon for macOS, mended. It may be touched only from the main thread.
"""

import asyncio
import io
from collections.abc import Callable
from typing import Any

import AppKit
import Foundation
from PIL import Image
from PyObjCTools import AppHelper

from tray.alerts.messages import Message
from tray.desktop import icon
from tray.desktop.commands import Appearance, Command, Glance, Press, Simple
from tray.desktop.macos.notifications import MacNotifier
from tray.desktop.notifications import Delivery
from tray.model import Colour

_ICON_POINTS, _SIGN_POINTS = 18, 16
_RETINA = 2


LOGOUT_SECONDS = 120  # a logout that has not ended the tray by then was called off


class ClaudeTrayTarget(Foundation.NSObject):  # type: ignore[misc]
    """What AppKit calls. Objective-C has one namespace for all classes, hence the name."""

    def pressed_(self, row: Any) -> None:
        row.representedObject()(None)


class MenuBar(icon.Icon):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        application = AppKit.NSApplication.sharedApplication()
        application.setActivationPolicy_(AppKit.NSApplicationActivationPolicyAccessory)  # no Dock
        # App Nap would put off the scans of a program that has no window.
        self._awake = Foundation.NSProcessInfo.processInfo().beginActivityWithOptions_reason_(
            Foundation.NSActivityUserInitiatedAllowingIdleSystemSleep, "Watching sessions"
        )
        self._target = ClaudeTrayTarget.alloc().init()
        super().__init__(name, icon.pictures(Glance(Colour.GREY))[-1])

    def show(self, appearance: Appearance, press: Press) -> None:
        self.icon = icon.pictures(appearance.glance)[-1]
        self.title = appearance.title
        self.menu = icon.menu_of(appearance.menu, press)
        self.visible = True

    def _assert_image(self) -> None:
        """pystray would scale it down to one pixel a point."""
        self._status_item.button().setImage_(_image(_png(self.icon), _ICON_POINTS))

    def _create_menu_item(self, descriptor: Any, callbacks: list[Any]) -> Any:
        """Each row holds its own command.

        pystray looks a click up by position in the newest menu, while an older one may be open.
        """
        row = super()._create_menu_item(descriptor, callbacks)
        if descriptor is icon.Menu.SEPARATOR:
            return row
        if not descriptor.submenu:
            row.setRepresentedObject_(descriptor)
            row.setTarget_(self._target)
            row.setAction_("pressed:")
        if sign := descriptor.entry.sign:
            row.setImage_(_image(icon.dot(sign, _SIGN_POINTS * _RETINA), _SIGN_POINTS))
        return row


def on_wake(call: Callable[[], None]) -> None:
    _observe(AppKit.NSWorkspaceDidWakeNotification, call)


def on_logout(call: Callable[[], None]) -> None:
    """A restart and a shutdown too. Nothing is said if it is then called off."""
    _observe(AppKit.NSWorkspaceWillPowerOffNotification, call)


def _observe(name: str, call: Callable[[], None]) -> None:
    centre = AppKit.NSWorkspace.sharedWorkspace().notificationCenter()
    centre.addObserverForName_object_queue_usingBlock_(name, None, None, lambda _: call())


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "png")
    return file.getvalue()


def _image(png: bytes, points: int) -> Any:
    data = Foundation.NSData.dataWithBytes_length_(png, len(png))
    image = AppKit.NSImage.alloc().initWithData_(data)
    image.setSize_((points, points))
    return image


class MacDesktop:
    def __init__(self, name: str, press: Press, say: Callable[[str], None], icon: MenuBar) -> None:
        self._press, self._say, self._icon = press, say, icon
        self._ways = MacNotifier(name, self._press_from_anywhere)
        self._logout: asyncio.TimerHandle | None = None

    def show(self, appearance: Appearance) -> None:
        self._loop = asyncio.get_running_loop()
        AppHelper.callAfter(self._icon.show, appearance, self._press_from_anywhere)

    async def run(self) -> None:
        AppHelper.callAfter(on_wake, lambda: self._press_from_anywhere(Simple.CHECK_NOW))
        AppHelper.callAfter(on_logout, lambda: self._on_the_loop(self._logout_begins))
        self._say("In the menu bar.")

    async def is_between_logins(self) -> bool:
        return self._logout is not None

    async def send(self, key: str, message: Message) -> Delivery:
        return await self._ways.send(key, message)

    async def clear(self, key: str) -> None:
        await self._ways.clear(key)

    def _press_from_anywhere(self, command: Command) -> None:
        self._on_the_loop(lambda: self._press(command))

    def _on_the_loop(self, work: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(work)

    def _logout_begins(self) -> None:
        if self._logout:
            self._logout.cancel()
        self._logout = self._loop.call_later(LOGOUT_SECONDS, self._logout_was_called_off)
        self._press(Simple.SHUTDOWN_BEGINS)

    def _logout_was_called_off(self) -> None:
        self._logout = None
        self._press(Simple.SHUTDOWN_CANCELLED)
