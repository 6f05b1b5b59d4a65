"""pystray's icon for macOS, mended. It may be touched only from the main thread."""

import io
from collections.abc import Callable
from typing import Any

import AppKit
import Foundation
from PIL import Image

from tray.desktop import icon
from tray.desktop.commands import Appearance, IconState, Press
from tray.model import Colour

_ICON_POINTS, _SIGN_POINTS = 18, 16
_RETINA = 2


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
        super().__init__(name, icon.pictures(IconState(Colour.GREY))[-1])

    def show(self, appearance: Appearance, press: Press) -> None:
        self.icon = icon.pictures(appearance.icon_state)[-1]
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
