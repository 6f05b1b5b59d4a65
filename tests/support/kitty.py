"""The real kitty on a display of its own, driven as a user at its window would."""

import contextlib
import json
import socket

from support.world import need, until

SETTINGS = "allow_remote_control socket-only\nlisten_on unix:${XDG_RUNTIME_DIR}/kitty\n"
LOOKS = "remember_window_size no\ninitial_window_width 100c\ninitial_window_height 30c\n"


class Kitty:
    """The world needs a display."""

    def __init__(self, world, settings=SETTINGS):
        need("kitty")
        self.world, self.process, self.socket = world, None, None
        path = world.home / ".config/kitty/kitty.conf"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{settings}\n{LOOKS}cursor_blink_interval 0\n")

    def start(self, *command, name="{runtime}/kitty-{pid}"):
        self.process = self.world.spawn("kitty", *command)
        self.socket = name.format(runtime=self.world.runtime, pid=self.process.pid)
        until(self.windows, self.process.output, 60)
        return self

    def call(self, command, **payload):
        is_answered = command != "send-text"
        message = {"cmd": command, "version": [0, 26, 0], "no_response": not is_answered}
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(60)
            link.connect(self.socket.replace("@", "\0"))
            link.sendall(
                b"\x1bP@kitty-cmd%s\x1b\\" % json.dumps(message | {"payload": payload}).encode()
            )
            answer = b""
            while is_answered and not answer.endswith(b"\x1b\\"):
                answer += link.recv(2**16) or b"hung up\x1b\\"
        return json.loads(answer[12:-2]).get("data") if is_answered else None

    def tabs(self):
        with contextlib.suppress(OSError):
            return [tab for top in json.loads(self.call("ls")) for tab in top["tabs"]]
        return []

    def windows(self):
        return [
            Window(self, one["id"], one["pid"]) for tab in self.tabs() for one in tab["windows"]
        ]

    def focused(self):
        return next(str(tab["windows"][0]["id"]) for tab in self.tabs() if tab["is_focused"])

    def shell(self, folder="app"):
        made = self.call("launch", type="tab", cwd=str(self.world.folder(folder)))
        window = next(one for one in self.windows() if one.id == made)
        until(lambda: window.screen().strip(), "the shell's prompt")
        return window


class Window:
    def __init__(self, kitty, number, pid):
        self.kitty, self.id, self.pid = kitty, str(number), pid

    def screen(self):
        return self.kitty.call("get-text", match=f"id:{self.id}") or ""

    def shows(self, text):
        return until(lambda: text in self.screen(), lambda: f"{text!r} in\n{self.screen()}", 60)

    def type(self, text):
        self.kitty.call("send-text", match=f"id:{self.id}", data=f"text:{text}")

    def say(self, text):
        self.type(f"{text}\r")
