"""The doubles of the Herdr app and of its core, as a user at the window would use them."""

import contextlib
import json
import shlex
import socket
import struct
import sys

from support.world import CHECKOUT, until

DOUBLES = CHECKOUT / "tests/doubles"
OURS = ("test", "app")  # the ids on requests that are not the product's


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": "test", "method": method, "params": params}).encode()


@contextlib.contextmanager
def connected(path):
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(20)
        link.connect(str(path))
        with link.makefile("rb") as file:
            yield link.sendall, file


def ask(path, line):
    with connected(path) as (send, file):
        send(line + b"\n")
        return json.loads(file.readline())


class Hc:
    def __init__(self, world):
        self.world, self.process, self.app = world, None, None
        self.socket, self.log = world.runtime / "herdr-core/default.sock", world.home / "hc.log"
        self.app_socket = world.home / ".config/herdr-app/herdr-app.sock"

    def start(self, *options, app=True):
        """Start the core, or kill it and start it again, which its programs do not survive."""
        self.close_app()
        if self.process:
            self.process.kill()
            self.process.wait()
        command = shlex.join([sys.executable, str(DOUBLES / "herdr_app.py")])
        self.world.program("herdr-app", f'exec {command} "$@"')
        self.process = self._spawn("listening", sys.executable, DOUBLES / "hc.py", *options)
        return self.open_app() if app else self

    def open_app(self):
        self.app = self._spawn("open", "herdr-app")
        return self

    def close_app(self):
        if self.app:
            self.app.kill()
            self.app.wait()

    def _spawn(self, word, *argv):
        process = self.world.spawn(*map(str, argv))
        until(lambda: word in process.output().split("\n"), lambda: f"{word!r}: {process.output()}")
        return process

    def call(self, method, **params):
        response = ask(self.socket, request(method, **params))
        assert "result" in response, response
        return response["result"]

    def shell(self, folder="app"):
        """A tab of the open app, with a shell that has drawn its prompt."""
        args = {"folder": str(self.world.folder(folder)), "focus": False}
        in_spaces = [t for t in self.terminals() if "herdr.space" in t["labels"]]
        message = {"do": "tab.new" if in_spaces else "space.new", "args": args, "caller": "test"}
        terminal = self.terminal(ask(self.app_socket, json.dumps(message).encode())["terminal"])
        until(terminal.screen, "the shell's prompt")
        return terminal

    def terminal(self, address):
        return Terminal(self, address)

    def terminals(self):
        """The records of this machine's live terminals."""
        return [t for t in self.call("terminal.list")["terminals"] if "/" not in t["address"]]

    def entries(self, kind):
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [entry for entry in map(json.loads, lines) if entry.get(kind)]

    def requests(self):
        """What the product asked of the core."""
        return [e["request"] for e in self.entries("request") if e["response"]["id"] not in OURS]

    def inputs(self):
        """What the product wrote on attach streams: an address and the text, for each write."""
        return [(e["input"], e["data"]) for e in self.entries("input") if e["id"] not in OURS]

    def commands(self):
        """What the product asked of the app."""
        return [e["app"] for e in self.entries("app") if e["app"].get("caller") != "test"]

    def focused(self):
        """The address that the app was last made to show, if any."""
        return next((entry["focused"] for entry in reversed(self.entries("focused"))), None)


class Terminal:
    def __init__(self, hc, address):
        self.hc, self.id = hc, address

    @property
    def record(self):
        return self.hc.call("terminal.get", terminal=self.id)

    @property
    def pid(self):
        return self.record["pid"]

    def screen(self):
        return self.hc.call("terminal.read", terminal=self.id)["text"]

    def shows(self, text):
        return until(lambda: text in self.screen(), lambda: f"{text!r} in\n{self.screen()}")

    def type(self, text):
        """As a person, for whose pause `terminal.keys` and `terminal.send` then wait."""
        attach = request("terminal.attach", terminal=self.id, cols=0, rows=0)
        with connected(self.hc.socket) as (send, file):
            send(request("hello", framed=True) + b"\n")
            file.readline()
            for channel, kind, data in [(0, 0, attach), (1, 0, text.encode()), (1, 2, b"")]:
                send(struct.pack("<IBI", channel, kind, len(data)) + data)
            kind = 0
            while kind != 2:  # the stream closes only after the text was written
                channel, kind, length = struct.unpack("<IBI", file.read(9))
                data = file.read(length)
                assert channel or "result" in json.loads(data), data

    def say(self, text):
        self.type(text)
        self.type("\r")
