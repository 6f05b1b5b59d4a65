"""AppKit as PyObjC presents it, as far as pystray and claude-tray call it.

Written from Apple's and PyObjC's documentation. Like the real one, it dispatches a click by the
row's target and action, and leaves an open menu on screen when another is set.
"""

import io
import os
import queue
import signal
import sys
import threading
import traceback
from collections import defaultdict
from types import ModuleType

from PIL import Image


def module(name, **members):
    made = sys.modules[name] = ModuleType(name)
    vars(made).update(members)
    return made


class NSObject:
    @classmethod
    def alloc(cls):
        return cls.__new__(cls)

    def init(self):
        return self


class Visible(NSObject):
    """Has the getters and setters that it lists, and crashes when touched from another thread."""

    properties = ()

    def __getattr__(self, selector):
        if threading.current_thread() is not threading.main_thread():
            print(f"{selector} was called off the main thread", file=sys.stderr)
            os.abort()
        for name in self.properties:
            if selector == name:
                return lambda key=f"_{name}": vars(self).get(key)
            if selector == f"set{name[0].upper()}{name[1:]}_":
                return lambda value, key=f"_{name}": vars(self).update({key: value})
        raise AttributeError(f"{type(self).__name__} does not respond to {selector}")


class NSData(bytes):
    @classmethod
    def dataWithBytes_length_(cls, data, length):
        return cls(data[:length])


class NSImage(Visible):
    properties = ("size",)

    def initWithData_(self, data):
        self.picture = Image.open(io.BytesIO(data))
        self.setSize_(self.picture.size)
        return self


class NSMenuItem(Visible):
    properties = (
        *("title", "action", "target", "tag", "submenu"),
        *("state", "enabled", "image", "representedObject"),
    )

    @classmethod
    def separatorItem(cls):
        return cls.alloc().initWithTitle_action_keyEquivalent_("", None, "")

    def initWithTitle_action_keyEquivalent_(self, title, action, _key):
        self.setTitle_(title)
        self.setAction_(action)
        return self


class NSMenu(Visible):
    properties = ("autoenablesItems",)

    def initWithTitle_(self, _title):
        self.rows = []
        return self

    def addItem_(self, row):
        self.rows.append(row)

    def itemArray(self):
        return tuple(self.rows)

    def performActionForItemAtIndex_(self, index):
        row = self.rows[index]
        if row.enabled():
            action, target = row.action(), row.target()
            named = (m for m in vars(type(target)).values() if getattr(m, "named", "") == action)
            (next(named, None) or getattr(type(target), action.replace(":", "_")))(target, row)


def namedSelector(name):
    def naming(method):
        method.named = name
        return method

    return naming


class NSButton(Visible):
    properties = ("target", "action", "hidden", "toolTip", "image")


class NSStatusItem(Visible):
    properties = ("button", "menu")


class System:
    """Each of AppKit's single objects: the application, the status bar, the workspace."""

    def __init__(self):
        self.policy, self.item, self.activities = 0, None, []
        self._calls, self._observers, self._signals = queue.SimpleQueue(), defaultdict(list), {}

    def itself(self):
        return self

    sharedApplication = systemStatusBar = sharedWorkspace = notificationCenter = itself
    processInfo = itself

    def setActivationPolicy_(self, policy):
        self.policy = policy

    def beginActivityWithOptions_reason_(self, options, _reason):
        self.activities.append(options)

    def thickness(self):
        return 22.0

    def statusItemWithLength_(self, _length):
        self.item = NSStatusItem.alloc()
        self.item.setButton_(NSButton.alloc())
        return self.item

    def removeStatusItem_(self, _item):
        self.item = None

    def addObserverForName_object_queue_usingBlock_(self, name, _sender, _queue, block):
        self._observers[name].append(block)

    def post(self, name):
        return [block(name) for block in self._observers[name]]

    def run(self):
        self._is_stopping = False
        while not self._is_stopping:
            # A Mach signal wakes the real run loop. Python's handler, which stands in for it, runs
            # only when this thread wakes, and the kernel may give the signal to another thread.
            try:
                call, arguments = self._calls.get(timeout=0.1)
            except queue.Empty:
                continue
            try:
                call(*arguments)
            except Exception:
                traceback.print_exc()

    def stop_(self, _sender):
        self._is_stopping = True

    def postEvent_atStart_(self, _event, _at_start):
        self.callAfter(lambda: None)

    def terminate_(self, _sender):
        os._exit(0)

    def callAfter(self, call, *arguments):
        self._calls.put((call, arguments))

    def getsignal(self, number):
        return self._signals.get(number)

    def signal(self, number, handler):
        before, self._signals[number] = self.getsignal(number), handler
        signal.signal(number, lambda *_: self.callAfter(self._signals[number], int(number)))
        return before


def install():
    system = System()
    an_event = "otherEventWithType_location_modifierFlags_timestamp_windowNumber_context_"
    module(
        "AppKit",
        NSApplication=system,
        NSStatusBar=system,
        NSWorkspace=system,
        NSImage=NSImage,
        NSMenu=NSMenu,
        NSMenuItem=NSMenuItem,
        NSEvent=type("NSEvent", (), {f"{an_event}subtype_data1_data2_": lambda *_: None}),
        NSPoint=lambda x, y: (x, y),
        NSApplicationActivationPolicyAccessory=1,
        NSApplicationDefined=15,
        NSVariableStatusItemLength=-1,
        NSOnState=1,
        NSOffState=0,
        NSWorkspaceDidWakeNotification="NSWorkspaceDidWakeNotification",
        NSWorkspaceWillPowerOffNotification="NSWorkspaceWillPowerOffNotification",
    )
    module(
        "Foundation",
        NSObject=NSObject,
        NSData=NSData,
        NSProcessInfo=system,
        NSActivityUserInitiatedAllowingIdleSystemSleep=0xEFFFFF,
    )
    module("objc", namedSelector=namedSelector)
    module(
        "PyObjCTools",
        AppHelper=module("PyObjCTools.AppHelper", callAfter=system.callAfter),
        MachSignals=module(
            "PyObjCTools.MachSignals", signal=system.signal, getsignal=system.getsignal
        ),
    )
    return system
