"""The tray on a mock of a Mac's desktop, and its user."""

import contextlib
import json
import shlex
import sys

from doubles.macos_desktop import Remote

from support.world import CHECKOUT, until

_COMMAND = (sys.executable, "-m", "doubles.macos_desktop")


def with_the_doubles(world):
    folders = world.env.get("PYTHONPATH"), str(CHECKOUT / "tests")
    return {"PYTHONPATH": ":".join(filter(None, folders))}


class Mac:
    def __init__(self, world):
        self.world, self._screen = world, world.folder("screen")
        self.python, self.answer = "bare", "allowed"
        self.scripted = world.program("osascript")

    def _variables(self):
        return with_the_doubles(self.world) | {"MAC_PYTHON": self.python, "MAC_ANSWER": self.answer}

    def start_tray(self):
        """Returns its user."""
        address = f"{self.world.runtime}/mac{len(self.world.spawned)}"
        variables = self._variables() | {"MAC_SOCKET": address}
        self.tray = self.world.spawn(*_COMMAND, "run", env=variables)
        until(lambda: "in the menu bar" in self.tray.output(), self.tray.output)
        Remote.register("user")
        remote = Remote(address, b"")
        remote.connect()
        user = remote.user()
        until(lambda: "Options" in user.rows(), "the first scan")
        return user

    def quit(self, user):
        with contextlib.suppress(EOFError, ConnectionError):  # it may end before it answers
            user.click("Quit")
        return self.tray.wait(20)

    def json(self, *arguments):
        done = self.world.run(*_COMMAND, *arguments, "--json", env=self._variables())
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    def install_alerter(self):
        command = [sys.executable, "-I", f"{CHECKOUT}/tests/doubles/alerter.py", str(self._screen)]
        self.world.program("alerter", f'exec {shlex.join(command)} "$@"')

    def alerts(self):
        """Those of alerter that are on screen."""
        shown = []
        for file in self._screen.glob("*.json"):
            with contextlib.suppress(FileNotFoundError):
                shown.append(json.loads(file.read_text()) | {"pipe": file.with_suffix(".pipe")})
        return shown

    def answer_alert(self, kind, value=None):
        (alert,) = until(self.alerts, "a notification")
        alert["pipe"].write_text(json.dumps({"activationType": kind, "activationValue": value}))
