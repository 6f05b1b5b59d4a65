"""This module shows the icon in the macOS menu bar, and subscribes to wake and logout events.

Everything here uses AppKit, and so must be called from the main thread.
"""

import io
from collections.abc import Callable
from typing import Any

import AppKit
import Foundation
from PIL import Image

from tray.desktop import icon
from tray.desktop.commands import Appearance, CommandHandler, Entry, IconState
from tray.model import Colour

_ICON_POINTS = 18
_SIGN_POINTS = 16
_PIXELS_PER_POINT = 2  # on a Retina display


class ClaudeTrayTarget(Foundation.NSObject):  # type: ignore[misc]
    """The object that AppKit calls when a menu row is clicked.

    The name has a prefix because Objective-C has one namespace for all classes.
    """

    def pressed_(self, row: Any) -> None:
        """Run the action of the pystray item that the row holds. The selector is `pressed:`."""
        item = row.representedObject()
        item(None)


class MenuBar(icon.Icon):  # type: ignore[misc]
    """pystray's macOS icon, with a sharp picture, signs on the rows, and reliable clicks."""

    def __init__(self, name: str) -> None:
        """Create a grey icon, keep this process out of the Dock, and turn App Nap off for it."""
        application = AppKit.NSApplication.sharedApplication()
        # An accessory app has no icon in the Dock.
        application.setActivationPolicy_(AppKit.NSApplicationActivationPolicyAccessory)
        # App Nap would delay the scans of a program that has no window.
        self._activity = Foundation.NSProcessInfo.processInfo().beginActivityWithOptions_reason_(
            Foundation.NSActivityUserInitiatedAllowingIdleSystemSleep, "Watching sessions"
        )
        self._appearance: Appearance | None = None
        self._target = ClaudeTrayTarget.alloc().init()
        super().__init__(name, icon.pictures(IconState(Colour.GREY))[-1])

    def show(self, appearance: Appearance, handle_command: CommandHandler) -> None:
        """Update the icon, its tooltip and the menu. A click in the menu calls `handle_command`."""
        previous = self._appearance
        self._appearance = appearance
        if previous is None or previous.icon_state != appearance.icon_state:
            self.icon = icon.pictures(appearance.icon_state)[-1]
        self.title = appearance.title
        if previous is None or previous.menu != appearance.menu:
            self.menu = icon.pystray_menu(appearance.menu, handle_command)
        self.visible = True

    def _assert_image(self) -> None:
        """Set the picture at full resolution. pystray would scale it to one pixel per point."""
        self._status_item.button().setImage_(_to_ns_image(_to_png(self.icon), _ICON_POINTS))

    def _create_menu_item(self, descriptor: Any, callbacks: list[Any]) -> Any:
        """Return the AppKit row for the pystray item `descriptor`, with its sign as the picture.

        The row holds its own item for a click to run. pystray would look the item up by position in
        the newest menu, which is the wrong item if an older menu is still open.
        """
        row = super()._create_menu_item(descriptor, callbacks)
        if descriptor is icon.Menu.SEPARATOR:
            return row
        if not descriptor.submenu:
            row.setRepresentedObject_(descriptor)
            row.setTarget_(self._target)
            row.setAction_("pressed:")
        entry: Entry = descriptor.entry
        if entry.sign:
            png = icon.sign_png(entry.sign, _SIGN_POINTS * _PIXELS_PER_POINT)
            row.setImage_(_to_ns_image(png, _SIGN_POINTS))
        return row


def on_wake(callback: Callable[[], None]) -> None:
    """Have `callback` called whenever the Mac wakes from sleep."""
    _subscribe(AppKit.NSWorkspaceDidWakeNotification, callback)


def on_logout(callback: Callable[[], None]) -> None:
    """Have `callback` called whenever a logout, a restart or a shutdown begins.

    macOS sends no event if it is then cancelled.
    """
    _subscribe(AppKit.NSWorkspaceWillPowerOffNotification, callback)


def _subscribe(event_name: str, callback: Callable[[], None]) -> None:
    """Have `callback` called at each NSWorkspace notification of this name."""
    centre = AppKit.NSWorkspace.sharedWorkspace().notificationCenter()
    centre.addObserverForName_object_queue_usingBlock_(event_name, None, None, lambda _: callback())


def _to_png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "png")
    return file.getvalue()


def _to_ns_image(png: bytes, points: int) -> Any:
    """Return the PNG as an NSImage that is drawn this many points wide and high."""
    data = Foundation.NSData.dataWithBytes_length_(png, len(png))
    image = AppKit.NSImage.alloc().initWithData_(data)
    image.setSize_((points, points))
    return image
