"""macOS's Notification Centre as rubicon-objc presents it, as far as desktop-notifier calls it.

Written from Apple's documentation. It answers in another thread, and refuses by passing an error.
"""

import platform
import threading
from types import SimpleNamespace as Record

from doubles.appkit import NSObject, module

BODY = "com.apple.UNNotificationDefaultActionIdentifier"
_NOT_ALLOWED = Record(domain="UNErrorDomain", code=1, localizedDescription="Not allowed")


class NSSet(NSObject, tuple):
    def allObjects(self):
        return self

    def setByAddingObject(self, one):
        return NSSet((*self, one))


class Centre:
    def __init__(self, answer):
        """The user's answer: allowed, denied or unanswered.

        A failing one allows, and refuses. A slow one shows a notification, and confirms that only
        once the user has responded.
        """
        self.answer, self.delivered, self.delegate = answer, {}, None
        self._categories, self._asking, self._unconfirmed = NSSet(), [], []

    def currentNotificationCenter(self):
        return self

    def decide(self, answer):
        self.answer = answer
        while self._asking:
            self.requestAuthorizationWithOptions(0, self._asking.pop())

    def requestAuthorizationWithOptions(self, _options, completionHandler):
        if self.answer == "unanswered":
            self._asking.append(completionHandler)
        else:
            _later(completionHandler, self.answer != "denied", None)

    def setNotificationCategories(self, categories):
        self._categories = categories

    def getNotificationCategoriesWithCompletionHandler(self, handler):
        _later(handler, self._categories)

    def addNotificationRequest(self, request, withCompletionHandler):
        if self.answer == "slow":
            self._unconfirmed.append(withCompletionHandler)
            self.delivered[request.identifier] = request
        elif self.answer == "allowed":
            self.delivered[request.identifier] = request
            _later(withCompletionHandler, None)
        else:
            _later(withCompletionHandler, _NOT_ALLOWED)

    def removeDeliveredNotificationsWithIdentifiers(self, identifiers):
        for identifier in identifiers:
            self.delivered.pop(identifier, None)

    def buttons_of(self, request):
        wanted = request.content.categoryIdentifier
        return next(one.actions for one in self._categories if one.identifier == wanted)

    def respond(self, identifier, action):
        shown = Record(request=self.delivered.pop(identifier))
        self.delegate.userNotificationCenter_didReceiveNotificationResponse_withCompletionHandler_(
            self, Record(notification=shown, actionIdentifier=action), lambda: None
        )
        while self._unconfirmed:
            _later(self._unconfirmed.pop(), None)


def _later(handler, *arguments):
    threading.Thread(target=handler, args=arguments).start()


def _made_by(selector):
    return Record(**{selector: lambda identifier, **rest: Record(identifier=identifier, **rest)})


def install(python, answer):
    """`python` is bare, as uv's; an unsigned app; or a signed one, as python.org's."""
    centre = Centre(answer)
    bundle = Record(bundleIdentifier=None if python == "bare" else "org.python.python", bundleURL=0)
    classes = {
        "NSBundle": Record(mainBundle=bundle),
        "NSSet": NSSet,
        "UNUserNotificationCenter": centre,
        "UNMutableNotificationContent": NSObject,
        "UNNotificationRequest": _made_by("requestWithIdentifier"),
        "UNNotificationAction": _made_by("actionWithIdentifier"),
        "UNNotificationCategory": _made_by("categoryWithIdentifier"),
    }
    security = Record(
        SecStaticCodeCreateWithPath=lambda *_: 0,
        SecStaticCodeCheckValidity=lambda *_: 0 if python == "signed" else -67062,
    )
    module("rubicon")
    module(
        "rubicon.objc",
        NSObject=NSObject,
        ObjCClass=lambda name: classes.get(name, NSObject),
        objc_method=lambda method: method,
        py_from_ns=lambda value: value,
    )
    module("rubicon.objc.runtime", load_library=lambda _: security, objc_block=None, objc_id=None)
    platform.system, platform.mac_ver = lambda: "Darwin", lambda: ("15.2", ("", "", ""), "arm64")
    return centre
