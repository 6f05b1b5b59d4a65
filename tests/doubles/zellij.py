"""A double of zellij 0.44.3: a server over real ptys, and the actions that can name a pane.

The server restores the commands in ~/zellij.waiting as panes that wait for Enter. It has one
client, and logs every action to ~/zellij.log.
"""

import ctypes
import json
import os
import re
import shutil
import socket
import socketserver
import subprocess
import sys
import time
from pathlib import Path

from herdr import styled
from ptys import Pty

HOME = Path.home()


class Server(socketserver.UnixStreamServer):
    def __init__(self, path):
        super().__init__(path, Request)
        waiting = HOME / "zellij.waiting"
        commands = waiting.read_text().splitlines() if waiting.exists() else []
        self.panes = dict(enumerate(commands))  # a command waits, and a Pty runs
        self.name, self.opened = os.path.basename(path), len(self.panes)
        self.focused = self.open([os.environ["SHELL"]], HOME)

    def open(self, argv, cwd):
        number = self.opened
        self.opened += 1
        own = {"ZELLIJ": "0", "ZELLIJ_SESSION_NAME": self.name, "ZELLIJ_PANE_ID": str(number)}
        self.panes[number] = Pty(argv, cwd, os.environ | own)
        return number

    def act(self, words):
        """Return the output. Raises KeyError with the message of a failure."""
        match words:
            case ["new-tab", "--layout", path, *_]:
                line = re.search(r"pane command=.*", Path(path).read_text())[0]
                program, cwd, _name, *arguments = map(json.loads, re.findall(r'"[^"]*"', line))
                return str(self.open([program, *arguments], cwd))
            case ["dump-screen", "--pane-id", pane, "--ansi"]:
                pty = self.panes.get(int(pane))
                return "\n".join(styled(pty)) + "\x1b[m" if pty else ""
            case ["write", "--pane-id", pane, *numbers]:
                self.panes[int(pane)].write(bytes(map(int, numbers)))
            case ["focus-pane-id", pane]:
                if self.focused == int(pane):
                    raise KeyError("it is already focused")
                self.focused = int(pane)
            case ["close-pane", "--pane-id", pane]:
                del self.panes[int(pane)]
            case ["list-clients"]:
                return f"CLIENT_ID ZELLIJ_PANE_ID RUNNING_COMMAND\n1 terminal_{self.focused} N/A"
            case ["list-panes", "--all", "--json"]:
                return json.dumps([self.entry(number) for number in self.panes])
            case _:
                raise KeyError(f"the double does not know {words}")
        return ""

    def entry(self, number):
        is_held = isinstance(self.panes[number], str)
        command = self.panes[number] if is_held else None
        return {"id": number, "is_plugin": False, "is_held": is_held, "terminal_command": command}


class Request(socketserver.StreamRequestHandler):
    def handle(self):
        line = self.rfile.readline().decode()
        if not line:
            return
        with (HOME / "zellij.log").open("a") as log:
            log.write(line)
        try:
            answer = [0, self.server.act(json.loads(line))]
        except KeyError as error:
            answer = [2, str(error)]
        self.wfile.write(json.dumps(answer).encode())


def socket_of(session):
    folder = os.environ.get("ZELLIJ_SOCKET_DIR", f"{os.environ['XDG_RUNTIME_DIR']}/zellij")
    return Path(folder, "contract_version_1", session)


def start_server(path):
    """Its program is a deleted copy of Python, or claude-tray would take Python for the client."""
    path.parent.mkdir(parents=True, exist_ok=True)
    program = shutil.copy(sys.executable, HOME / "zellij-server")
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    argv = [sys.executable, __file__, "--server", path]
    subprocess.Popen(argv, executable=program, start_new_session=True, **quiet)
    while not path.exists():
        time.sleep(0.02)
    os.unlink(program)


def take_the_real_command_line(path):
    """Overwrite this process's, by which claude-tray knows a server."""
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    line = f"zellij\0--server\0{path}".encode().ljust(end - start, b"\0")
    ctypes.memmove(start, line, len(line))


def main():
    match sys.argv[1:]:
        case ["--server", path]:
            take_the_real_command_line(path)
            Server(path).serve_forever()
        case ["attach", "--create-background", "--", session]:
            start_server(socket_of(session))
        case [session, "action", *words]:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(str(socket_of(session.removeprefix("--session="))))
                connection.sendall(json.dumps(words).encode() + b"\n")
                status, text = json.load(connection.makefile())
            print(text, end="", file=sys.stderr if status else sys.stdout)
            sys.exit(status)


if __name__ == "__main__":
    main()
