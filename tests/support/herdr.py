"""The double of the Herdr TUI, as a user and Herdr's own hook would drive it."""

import contextlib
import json
import socket
import sys
import time

from support.world import CHECKOUT, need, until

OURS = "test-support"  # the id that tells these requests from the product's


class Herdr:
    def __init__(self, world, session=None):
        self.world, self.process = world, None
        self.config = world.home / ".config/herdr"
        self.socket = (
            self.config / "sessions" / session if session else self.config
        ) / "herdr.sock"
        self.options = ["--session", session] if session else []

    def start(self, *options):
        need("setsid")
        argv = [sys.executable, CHECKOUT / "tests/doubles/herdr.py", *self.options, *options]
        self.process = self.world.spawn(*map(str, argv), start_new_session=True)
        until(self.listens, lambda: f"Herdr to listen\n{self.process.output()}")
        return self

    def listens(self):
        with contextlib.suppress(OSError):
            return self.call("ping")

    def call(self, method, **params):
        request = {"id": OURS, "method": method, "params": params}
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(20)
            connection.connect(str(self.socket))
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as answer:
                line = answer.readline()
        assert "result" in json.loads(line or "{}"), (line, self.process.output())
        return json.loads(line)["result"]

    def shell(self, folder="app"):
        """A new tab with a shell that has drawn its prompt."""
        opener = "tab.create" if self.panes() else "workspace.create"
        made = self.call(opener, cwd=str(self.world.folder(folder)))
        pane = Pane(self, made["root_pane"]["pane_id"])
        until(lambda: pane.screen().strip(), "the shell's prompt")
        return pane

    def pane(self, pane_id):
        return Pane(self, pane_id)

    def panes(self):
        return self.call("pane.list")["panes"]

    def focused(self):
        return next((pane["pane_id"] for pane in self.panes() if pane["focused"]), None)

    def requests(self, method=None):
        """What others have asked, in order."""
        lines = (self.world.home / "herdr.log").read_text().split("\n")[:-1]
        asked = [json.loads(line)["request"] for line in lines]
        return [each for each in asked if each["id"] != OURS and method in (None, each["method"])]

    def hold(self):
        """Keep its own resuming pending until `release`."""
        (self.world.home / "herdr.hold").touch()

    def release(self):
        (self.world.home / "herdr.hold").unlink()

    def never_resume(self):
        """Herdr's own setting, which it reads when it starts."""
        self.config.mkdir(parents=True, exist_ok=True)
        (self.config / "config.toml").write_text("[session]\nresume_agents_on_restore = false\n")


class Pane:
    def __init__(self, herdr, pane_id):
        self.herdr, self.id = herdr, pane_id

    def call(self, method, **params):
        return self.herdr.call(f"pane.{method}", pane_id=self.id, **params)

    @property
    def pid(self):
        return self.call("process_info")["process_info"]["shell_pid"]

    def screen(self):
        return self.call("read", source="visible")["read"]["text"]

    def shows(self, text):
        return until(lambda: text in self.screen(), lambda: f"{text!r} in\n{self.screen()}")

    def type(self, text):
        self.call("send_text", text=text)

    def say(self, text):
        self.type(text)
        self.type("\r")

    def move(self):
        """To a workspace of its own, after which its HERDR_PANE_ID is not the one listed."""
        moved = self.call("move", destination={"type": "new_workspace"})
        self.id = moved["move_result"]["pane"]["pane_id"]

    def report(self, session_id, start="startup"):
        """What Herdr's hook does when a session starts."""
        who = {"source": "herdr:claude", "agent": "claude", "seq": time.time_ns()}
        what = {"agent_session_id": session_id, "session_start_source": start}
        self.call("report_agent_session", **who, **what)
