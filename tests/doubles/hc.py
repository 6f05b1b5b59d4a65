"""A double of `hc`, the core of the Herdr app, on real ptys and a real socket.

This process only listens. A holder that it starts owns the terminals and answers, so that the
socket's peer is not a terminal's parent. Unlike the real holder it ends with the core, as in a
reboot. Also unlike the real thing: no scrollback, joined rows, flow control or kitty keyboard.
"""

import argparse
import contextlib
import fcntl
import json
import os
import queue
import re
import secrets
import shutil
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

import psutil
from ptys import ALTERNATE, BRACKETED_PASTE, Pty

HOME, SESSION = Path.home(), os.environ.get("HC_SESSION") or "default"
STATE = Path(os.environ.get("XDG_STATE_HOME") or HOME / ".local/state") / "herdr-core" / SESSION
RUNTIME = Path(os.environ["XDG_RUNTIME_DIR"]) / "herdr-core"
SOCKET = Path(os.environ.get("HC_SOCKET") or RUNTIME / f"{SESSION}.sock")
HEADER, DATA, CLOSE, HEADLESS = struct.Struct("<IBI"), 0, 2, (200, 120)
ADDRESSES = [f"t{n}{c}" for ends in ([""], "0123456789bcdfghjkmnpqrstvwxyz")
             for n in range(1, 10) for c in ends]  # fmt: skip
CODES = {"parse_error": -32700, "invalid_request": -32600, "unknown_method": -32601,
         "invalid_params": -32602}  # fmt: skip
TYPES = {
    name: kind
    for kind, names in {
        str: "terminal text cwd name",
        int: "generation lines cols rows",
        bool: "framed all observe keep",
        list: "argv keys",
        dict: "env labels size",
    }.items()
    for name in names.split()
}
NULLABLE = {"generation", "cwd", "name", "size"}
KEYS = {"enter": "\r", "esc": "\x1b", "tab": "\t", "space": " ", "backspace": "\x7f",
        "up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D"}  # fmt: skip
STYLES = {"bold": 1, "dim": 2, "italics": 3, "underscore": 4, "reverse": 7}
BOX = {"name": "box", "target": "box", "id": "b0" * 16, "host": "box", "version": "0.1.15",
       "state": "connected"}  # fmt: skip
GENERATION = int(os.environ.pop("GENERATION", 1))
LOCK, terminals = threading.RLock(), {}


class Refusal(Exception):
    """Its arguments are the kind and the message."""


def log(**entry):
    with (HOME / "hc.log").open("ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")


def background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def now():
    return int(time.time() * 1000)


def save():
    with LOCK:
        saved = [[t.record, t.env, t.folder] for t in terminals.values()]
        (STATE / "terminals.tmp").write_text(json.dumps(saved))
        (STATE / "terminals.tmp").replace(STATE / "terminals.json")


def encoded(key):
    *modifiers, name = key.split("+")
    known = name in KEYS or re.fullmatch(r"[a-zA-Z0-9`\\\[\],=.';/!@#$%^&*()-]", name)
    if not known or set(modifiers) - {"ctrl", "alt", "shift"}:
        raise Refusal("invalid_params", f"unknown key {key!r}")
    text = KEYS.get(name, name)
    if name.isalpha() and len(name) == 1 and ("ctrl" in modifiers) != ("shift" in modifiers):
        text = chr(ord(name) & 31) if "ctrl" in modifiers else name.upper()
    return ("\x1b" * ("alt" in modifiers) + text).encode()


class Terminal:
    def __init__(self, record, env, folder):
        self.record, self.env, self.folder, self.address = record, env, folder, record["address"]
        self.pty, self.viewers, self.typed, self.killed = None, {}, float("-inf"), False
        terminals[self.address] = self

    def start(self, argv, cwd):
        env = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        env |= {"TERM_PROGRAM": "ghostty", **self.env, "PWD": cwd, "HC_SCOPE": secrets.token_hex()}
        env |= {"HC_TERMINAL_ID": self.address, "HC_TERMINAL_SOCKET": str(SOCKET)}
        self.pty = Pty(argv, cwd, env, self.record["cols"], self.record["rows"])
        self.pty.listeners.append(self.broadcast)
        self.record |= {"argv": argv, "cwd": cwd, "pid": self.pty.pid, "reason": None}
        self.record |= {"signal": None, "title": ""}
        save()
        background(self.reap)

    def recover(self):
        folders = self.folder, self.record["cwd"], str(HOME)
        self.start([os.environ["SHELL"]], next(filter(os.path.isdir, folders)))

    def reap(self):
        code = self.pty.process.wait()
        how = {"exit_code": code, "signal": None} if code >= 0 else {"signal": -code}
        lost = code < 0 and self.record["keep"] and not self.killed
        self.end("killed" if self.killed else "signaled" if lost else "exited", lost, **how)
        if lost:
            time.sleep(1.5)
            if not self.killed:
                self.recover()

    def end(self, reason, lost, **how):
        with LOCK:
            self.record |= {"pid": None} if lost else {"state": "finished", "finished_ms": now()}
            self.record |= {"reason": reason, **how}
            self.record.pop("foreground", None)
            self.broadcast(json.dumps({"reason": reason, "exit_code": None} | how).encode(), CLOSE)
            self.viewers.clear()
            save()

    def watch(self):
        with LOCK, contextlib.suppress(psutil.Error, OSError):
            if self.record["reason"] is None and (pid := self.pty.foreground()):
                leader = psutil.Process(pid)
                seen = {"pid": pid, "name": leader.name(), "argv": leader.cmdline()}
                self.folder = leader.cwd()
                self.record["foreground"] = seen | {"cwd": self.folder}
                self.record["title"] = self.pty.screen.title

    def broadcast(self, data, kind=DATA):
        with LOCK:
            for connection, channel in self.viewers:
                connection.frame(channel, kind, data)

    def fit(self):
        """The viewer that was active last decides, unless it offers no size."""
        columns, rows = size = [HEADLESS, *filter(None, self.viewers.values())][-1]
        if all(size) and size != (self.record["cols"], self.record["rows"]):
            with self.pty.lock:
                screen = self.pty.screen
                # pyte would drop the top rows even when those below the cursor are empty.
                screen.lines = min(screen.lines, max(rows, screen.cursor.y + 1))
                screen.resize(rows, columns)
            termios.tcsetwinsize(self.pty.master, (rows, columns))
            self.record |= {"cols": columns, "rows": rows}
            log(resized=self.address, size=size)

    def paint(self):
        def styled(cell):
            codes = "".join(f"\x1b[{n}m" for name, n in STYLES.items() if getattr(cell, name, 0))
            return f"{codes}{cell.data}\x1b[0m" if codes else cell.data

        with self.pty.lock:
            screen = self.pty.screen
            cells = [screen.buffer[y] for y in range(screen.lines)]
            rows = ["".join(styled(row[x]) for x in range(screen.columns)) for row in cells]
            text = "\x1b[!p\x1b[?2004l\x1b[=0;1u\x1b[?1049l\x1b[H\x1b[2J"
            text += "\x1b[?1049h\x1b[!p" * (ALTERNATE in screen.mode)
            text += "\x1b[?2004h" * (BRACKETED_PASTE in screen.mode)
            text += "\x1b[?25l" * screen.cursor.hidden
            text += "\r\n".join(row.rstrip(" ") for row in rows).rstrip("\r\n")
            text += f"\x1b[{screen.cursor.y + 1};{screen.cursor.x + 1}H"
            text += f"\x1b]2;{screen.title}\x1b\\" * bool(screen.title)
        return f"{text}\x1b[?9001l".encode()

    def type(self, pieces, gap):
        while time.monotonic() < self.typed + int(os.environ.get("HC_QUIET_MS", 3000)) / 1000:
            time.sleep(0.05)
        for piece in pieces:
            self.pty.write(piece)
            time.sleep(gap)


def find(name, running=False):
    if "/" in name:
        raise Refusal("unavailable" if name.startswith("box/") else "machine_unknown", name)
    found = [t for t in terminals.values() if name in (t.address, t.record["name"])]
    if not found:
        raise Refusal("not_found", f"no terminal {name!r}")
    if running and found[-1].record["reason"]:
        raise Refusal("unavailable" if found[-1].record["state"] == "live" else "finished", name)
    return found[-1]


class Methods:
    """One connection's calls. Like the real core, they ignore a parameter that they do not know."""

    def hello(self, generation=None, framed=False, **_):
        ours = GENERATION
        if generation not in (None, ours):
            raise Refusal("unsupported_generation", f"generation {generation} is not spoken here")
        core = json.loads((STATE / "core.json").read_text())
        features = ["framed", "attach", "events", "status", "shell"]
        about = {"generation": ours, "version": "0.1.15" if ours == 1 else f"{ours}.0.0"}
        return about | {"core": core, "framed": framed, "methods": [*METHODS], "features": features}

    def terminal_list(self, all=False, labels=None, **_):
        records = [t.record for t in terminals.values()]
        live = [r for r in records if r["state"] == "live"]
        records += [r | {"address": "box/t3", "name": None} for r in live[:1]]
        records = [r for r in records if (labels or {}).items() <= r["labels"].items()]
        shown = [r for r in records if all or r["state"] == "live"]
        return {"terminals": shown, "hidden_finished": len(records) - len(shown), "machines": [BOX]}

    def terminal_get(self, terminal, **_):
        return find(terminal).record

    def terminal_read(self, terminal, lines=0, **_):
        pty = find(terminal).pty
        text = "\n".join(pty.lines() if pty else []).rstrip("\n")
        return {"text": text, "complete": bool(pty), "how": "history" if lines else "screen"}

    def terminal_attach(self, terminal, cols, rows, observe=False, **_):
        if not self.framed:
            raise Refusal("needs_framed", "say hello with framed first")
        target, channel = find(terminal, running=True), len(self.channels) + 1
        self.channels[channel] = target
        target.viewers[self, channel] = None if observe else (cols, rows)
        target.fit()
        extras = {"resize_notifications": False, "automatic_input": False}
        return {"channel": channel, "terminal": target.record} | extras

    def terminal_keys(self, terminal, keys, **_):
        find(terminal, running=True).type([encoded(key) for key in keys], 0.03)
        return {"status": None, "turn": 0}

    def terminal_send(self, terminal, text, **_):
        target = find(terminal, running=True)
        if BRACKETED_PASTE in target.pty.screen.mode:
            text = f"\x1b[200~{text}\x1b[201~"
        target.type([text.encode(), b"\r"], 0.2)
        return {"status": None, "turn": 0, "started": None}

    def terminal_run(
        self, argv=(), cwd=None, env=None, name=None, labels=None, keep=False, size=None, **_
    ):
        argv, cwd, env = [*argv] or [os.environ["SHELL"]], cwd or str(HOME), env or {}
        if name is not None and not re.fullmatch(r"[a-z0-9._-]{1,32}", name):
            raise Refusal("invalid_params", f"bad name {name!r}")
        if name and (name, "live") in [
            (t.record["name"], t.record["state"]) for t in terminals.values()
        ]:
            raise Refusal("name_taken", name)
        if not (os.path.isdir(cwd) and shutil.which(argv[0], path=env.get("PATH"))):
            raise Refusal("spawn_failed", os.strerror(2))
        record = dict.fromkeys(["exit_code", "finished_ms", "status", "status_ms", "parent"])
        record |= {"address": ADDRESSES[len(terminals)], "name": name, "labels": labels or {}}
        record |= {"keep": keep, "state": "live", "created_ms": now(), "screen": "exact", "turn": 0}
        record |= {"identity": "ghostty", "reported": False, "notify": True, "rm": False}
        record |= size or {"cols": HEADLESS[0], "rows": HEADLESS[1]}
        Terminal(record, env, cwd).start(argv, cwd)
        return record

    def terminal_kill(self, terminal, **_):
        target = find(terminal)
        target.killed = True
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGKILL):
            if target.record["reason"] is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(target.pty.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    target.pty.process.wait(1)
        if target.record["state"] == "live":
            target.end("killed", lost=False)
        return target.record


METHODS = {name.replace("_", "."): f for name, f in vars(Methods).items() if name[0] != "_"}
SLOW = {"terminal.keys", "terminal.send", "terminal.kill"}


def call(connection, request):
    if not isinstance(request, dict) or not isinstance(request.get("method"), str):
        raise Refusal("invalid_request", "no method")
    if not (method := METHODS.get(request["method"])):
        raise Refusal("unknown_method", f"unknown method {request['method']!r}")
    params = {} if request.get("params") is None else request["params"]
    try:
        for name in params.keys() & TYPES.keys():
            value = params[name]
            if type(value) is not TYPES[name] and not (value is None and name in NULLABLE):
                raise TypeError(f"wrong type for {name}")
            inner = value.values() if name in ("env", "labels") else value
            if name in ("env", "labels", "argv", "keys") and {*map(type, inner)} - {str}:
                raise TypeError(f"{name} holds only strings")
        return method(connection, **params)
    except (TypeError, AttributeError) as error:
        raise Refusal("invalid_params", str(error)) from None


class Connection:
    def __init__(self, link):
        self.link, self.framed, self.channels, self.outbox = link, False, {}, queue.SimpleQueue()
        self.last_id = None
        background(self.read)
        background(self.write)

    def frame(self, channel, kind, data):
        for at in range(0, len(data) or 1, 16384 if channel else len(data)):
            piece = data[at : at + 16384] if channel else data
            self.outbox.put(HEADER.pack(channel, kind, len(piece)) + piece)

    def write(self):
        with self.link, contextlib.suppress(OSError):
            while data := self.outbox.get():
                self.link.sendall(data)

    def read(self):
        with self.link.makefile("rb") as file, contextlib.suppress(OSError):
            while not self.framed and (line := file.readline()):
                if line.strip():
                    self.answer(line)
            while self.framed and len(header := file.read(HEADER.size)) == HEADER.size:
                channel, kind, length = HEADER.unpack(header)
                self.take(channel, kind, file.read(length))
        for channel in self.channels:
            self.take(channel, CLOSE, b"")
        self.outbox.put(None)

    def take(self, channel, kind, data):
        if (channel, kind) == (0, DATA):
            return self.answer(data)
        with LOCK:
            target, key = self.channels.get(channel), (self, channel)
            viewers = target.viewers if target else {}
            if channel and kind == CLOSE:
                if key in viewers:
                    del viewers[key]
                    target.fit()
                return self.frame(channel, CLOSE, b"")
            if kind != DATA or not viewers.get(key):
                return None
            target.viewers[key], target.typed = target.viewers.pop(key), time.monotonic()
            target.fit()
        log(input=target.address, data=data.decode(errors="replace"), id=self.last_id)
        return target.pty.write(data)

    def answer(self, message):
        try:
            request = json.loads(message)
        except ValueError:
            request = None
        fields = request if isinstance(request, dict) else {"id": None}
        self.last_id, method = fields.get("id"), str(fields.get("method"))
        # Held until the first paint is queued, so that no output overtakes it.
        with contextlib.nullcontext() if method in SLOW else LOCK:
            try:
                if request is None:
                    raise Refusal("parse_error", "not JSON")
                body = {"result": call(self, request)}
            except Refusal as refusal:
                kind, text = refusal.args
                error = {"code": CODES.get(kind, -32000), "message": text}
                body = {"error": error | {"data": {"kind": kind, "hint": ""}}}
            response, result = {"jsonrpc": "2.0", "id": self.last_id} | body, body.get("result", {})
            log(request=request, response=response)
            if "id" in fields and self.framed:
                self.frame(0, DATA, json.dumps(response).encode())
            elif "id" in fields:
                self.outbox.put(json.dumps(response).encode() + b"\n")
            self.framed |= result.get("framed", False)
            if channel := result.get("channel"):
                self.frame(channel, DATA, self.channels[channel].paint())


def hold():
    def accept():
        while True:
            Connection(listener.accept()[0])

    def watch():
        while not time.sleep(0.5):
            for terminal in [*terminals.values()]:
                terminal.watch()
            save()

    del os.environ["PYTHONPATH"]
    listener, saved = (
        socket.socket(fileno=int(os.environ.pop("LISTENER"))),
        STATE / "terminals.json",
    )
    for terminal in [
        Terminal(*t) for t in json.loads(saved.read_text() if saved.exists() else "[]")
    ]:
        if terminal.record["state"] == "live":
            terminal.end("stopped_by_restart", lost=terminal.record["keep"])
        if terminal.record["state"] == "live":
            terminal.recover()
    background(accept)
    background(watch)
    print("listening", flush=True)
    sys.stdin.read()  # until the core has gone
    os._exit(0)


def serve():
    parser = argparse.ArgumentParser()
    parser.add_argument("--protocol", default="1", help="the generation that it speaks")
    parser.add_argument("--reset", action="store_true", help="wipe its state first")
    options = parser.parse_args()
    for folder in (STATE, SOCKET.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = os.open(STATE / "core.lock", os.O_CREAT | os.O_WRONLY | os.O_TRUNC)
    fcntl.flock(lock, fcntl.LOCK_EX)  # the last holder may still be ending
    os.write(lock, bytes(SOCKET))
    if options.reset or not (STATE / "core.json").exists():
        (STATE / "terminals.json").unlink(missing_ok=True)
        (STATE / "core.json").write_text(json.dumps({"id": secrets.token_hex(16), "name": "here"}))
    SOCKET.unlink(missing_ok=True)
    listener = socket.create_server(str(SOCKET), family=socket.AF_UNIX)
    # Python under the real name, and this script under that of the verb, give the real argv.
    for name, target in {"herdr-core": sys.executable, "hold": __file__}.items():
        (STATE / name).unlink(missing_ok=True)
        (STATE / name).symlink_to(Path(target).resolve())
    own = SOCKET.with_suffix(f".holder.{secrets.token_hex(4)}.sock")
    env = {"PYTHONPATH": os.pathsep.join(sys.path), "LISTENER": str(listener.fileno())}
    holder = subprocess.Popen(
        [STATE / "herdr-core", "hold", "--socket", own],
        cwd=STATE,
        env=os.environ | env | {"GENERATION": options.protocol},
        stdin=subprocess.PIPE,
        pass_fds=[lock, listener.fileno()],
        start_new_session=True,
    )
    holder.wait()


if __name__ == "__main__":
    hold() if sys.argv[0] == "hold" else serve()
