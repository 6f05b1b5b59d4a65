"""A keyring for a world: GNOME's own, or the Keychain on the mock of a Mac."""

import contextlib
import json
import sys

from doubles import macos_system

from support.desktop import Desktop
from support.world import need, until

SERVICE = "org.freedesktop.secrets"
# In a process of its own, with the world's bus. Its argument says what to do.
_CLIENT = """
import json, sys, secretstorage
collection = secretstorage.Collection(secretstorage.dbus_init())
if sys.argv[1] == "lock":
    collection.lock()
elif sys.argv[1] == "empty":
    [item.delete() for item in collection.get_all_items()]
else:
    print(json.dumps([item.get_secret().decode() for item in collection.get_all_items()]))
"""


class GnomeKeyring:
    """Unlocked, as after a login. Its file outlives a reboot, after which it is started again."""

    def __init__(self, world):
        need("dbus-daemon", "gnome-keyring-daemon")
        self.world, self._bus = world, Desktop(world)

    def start(self):
        self._bus.start_bus()
        return self.unlock()

    def unlock(self):
        if self._bus.is_served(SERVICE):
            self.stop()
        daemon = "exec gnome-keyring-daemon --foreground --unlock --components=secrets"
        (password := self.world.root / "keyring-password").write_text("placeholder")
        self.daemon = self._bus.serve(SERVICE, "sh", "-c", f"{daemon} <{password}")
        until(lambda: self._client("read").returncode == 0, "the keyring to unlock")
        return self

    def stop(self):
        self.daemon.kill()
        until(lambda: not self._bus.is_served(SERVICE), "the keyring to stop")

    def lock(self):
        self._client("lock").check_returncode()

    def empty(self):
        self._client("empty").check_returncode()

    def hanging(self):
        return self.world.frozen(self.daemon.pid)

    def text(self):
        """All that it holds. An item can be replaced just as it is read."""
        read = until(lambda: self._client("read").stdout, "the keyring's items")
        return "".join(json.loads(read))

    def watch_for_prompts(self):
        """Returns a function that counts the requests to unlock or create a keyring."""
        monitor = self.world.spawn("dbus-monitor", "interface='org.freedesktop.Secret.Service'")
        until(lambda: "NameLost" in monitor.output(), "the monitor")
        asking = ("member=Unlock", "member=CreateCollection")
        return lambda: sum(map(monitor.output().count, asking))

    def _client(self, what):
        return self.world.run(sys.executable, "-c", _CLIENT, what)


class MockKeychain:
    def start(self):
        return self.unlock()

    def unlock(self):
        macos_system.change(keychain="unlocked")
        return self

    def lock(self):
        macos_system.change(keychain="locked")

    def empty(self):
        macos_system.write_keychain({})

    @contextlib.contextmanager
    def hanging(self):
        macos_system.change(keychain="hanging")
        yield
        self.unlock()

    def text(self):
        return "".join(macos_system.read_keychain().values())

    def watch_for_prompts(self):
        return lambda: macos_system.facts().get("prompts", 0)
