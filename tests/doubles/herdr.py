"""A double of the Herdr TUI's server, 0.9.5: its JSON socket, over real ptys, one pane to a tab.

It saves at once, where Herdr waits five seconds, and keeps no scrollback. It resumes no agent for
as long as ~/herdr.hold exists.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import socketserver
import threading
import time
import tomllib
from pathlib import Path

import psutil
import pyte
from ptys import BRACKETED_PASTE, Pty

HOME = Path.home()
CONFIG = Path(os.environ.get("XDG_CONFIG_HOME", HOME / ".config")) / "herdr"
VERSION, DIGITS, RESUME_DELAY = "0.9.5", "123456789ABCDEFGHJKMNPQRSTVWXYZ0", 0.75
KEYS = {"enter": "\r", "esc": "\x1b", "tab": "\t", "backspace": "\x7f", "ctrl+c": "\x03"}
RESET = "\x1b[0m"
# pyte has no faint text, which says more than bold does, so faint takes the place of bold.
pyte.graphics.TEXT[2] = pyte.graphics.TEXT.pop(1)
FLAGS = {"bold": 2, "italics": 3, "blink": 5, "reverse": 7, "strikethrough": 9, "underscore": 4}
PALETTE = {name: code - 30 for code, name in pyte.graphics.FG_ANSI.items()}
PALETTE |= {name: code - 82 for code, name in pyte.graphics.FG_AIXTERM.items()}
PARAMS = {  # those with a ? may be left out
    "ping": "",
    "session.snapshot": "",
    "workspace.list": "",
    "workspace.create": "cwd? label? env? focus?",
    "tab.list": "workspace_id?",
    "tab.create": "workspace_id? cwd? label? env? focus?",
    "layout.apply": "root workspace_id? tab_id? tab_label? focus?",
    "pane.list": "workspace_id?",
    "pane.get": "pane_id",
    "pane.focus": "pane_id",
    "pane.process_info": "pane_id?",
    "pane.read": "pane_id source format? lines? strip_ansi?",
    "pane.send_text": "pane_id text",
    "pane.send_keys": "pane_id keys",
    "pane.send_input": "pane_id text? keys?",
    "pane.move": "pane_id destination focus?",
    "pane.report_agent_session": "pane_id source agent agent_session_id? session_start_source?",
}
TYPES = {"env": dict, "root": dict, "destination": dict, "keys": list, "command": list}
TYPES |= {"focus": bool, "strip_ansi": bool, "lines": int}
NEVER_NULL = {"env", "focus", "format", "keys", "text"}


class Refusal(Exception):
    """An error's code and message."""


def require(condition, message, code="invalid_request"):
    if not condition:
        raise Refusal(code, f"invalid request: {message}" if code == "invalid_request" else message)
    return condition


def checked(given, fields):
    """The known fields. Herdr passes over any others."""
    require(type(given) is dict, "expected an object")
    known = {}
    for field in fields.split():
        name = field.rstrip("?")
        value = given.get(name)
        if value is not None or field == name or name in NEVER_NULL & given.keys():
            require(type(value) is TYPES.get(name, str), f"missing or mistyped field `{name}`")
            parts = value.values() if name == "env" else value if type(value) is list else ()
            require(all(type(part) is str for part in parts), f"`{name}` takes strings")
            known[name] = value
    return known


def present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def numeral(number):
    return numeral((number - 1) // 32) + DIGITS[(number - 1) % 32] if number else ""


def style(cell):
    codes = [code for flag, code in FLAGS.items() if getattr(cell, flag)]
    for layer, colour in ((38, cell.fg), (48, cell.bg)):
        if colour not in PALETTE:
            codes.append(f"{layer};2;" + ";".join(map(str, bytes.fromhex(colour))))
        elif colour != "default":
            codes.append(f"{layer};5;{PALETTE[colour]}")
    return "".join(f"\x1b[{code}m" for code in codes)


def styled(pty):
    with pty.lock:
        screen = pty.screen
        grid = [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]
    for cells in grid:
        while cells and cells[-1] == screen.default_char:
            cells.pop()
        row = last = ""
        for cell in cells:
            now = style(cell)
            row, last = row + (RESET + now if now != last else "") + cell.data, now
        yield row + (RESET if last else "")


class Pane:
    def __init__(self, cwd, label=None, session=None, space=None, number=None):
        self.cwd, self.label, self.session = cwd, label, session
        self.space, self.number = space, number
        self.terminal = f"term_{time.time_ns():x}"
        self.pty, self.agent, self.detected, self.aliases = None, None, False, []
        self.restore_error = None

    id = property(lambda self: f"{self.space}:p{numeral(self.number)}")
    tab = property(lambda self: f"{self.space}:t{numeral(self.number)}")

    def job(self):
        found = []
        with contextlib.suppress(OSError, psutil.Error):
            root, group = psutil.Process(self.pty.pid), self.pty.foreground()
            for process in (root, *root.children(recursive=True)):
                with contextlib.suppress(OSError, psutil.Error):
                    if os.getpgid(process.pid) == group and (argv := process.cmdline()):
                        about = process.as_dict(["pid", "name", "cwd"])
                        found.append(present(**about, argv=argv, cmdline=" ".join(argv)))
        return found

    def detect(self):
        """A session is forgotten only when its agent is seen to go."""
        job = self.job()
        running = any(Path(word).name == "claude" for each in job for word in each["argv"][:3])
        if self.detected and not running:
            self.agent = self.session = None
        self.agent, self.detected = "claude" if running else self.agent, running
        return job

    def info(self, focused):
        job = self.detect() if self.pty else []
        session = {"source": "herdr:claude", "agent": "claude", "kind": "id", "value": self.session}
        scroll = {"offset_from_bottom": 0, "max_offset_from_bottom": 0}
        return self.place() | present(
            terminal_id=self.terminal,
            focused=self is focused,
            cwd=self.cwd,
            restore_error=self.restore_error,
            foreground_cwd=job[0].get("cwd") if job else None,
            agent=self.agent,
            agent_status="idle" if self.agent else "unknown",
            agent_session=self.session and session,
            scroll=self.pty and scroll | {"viewport_rows": self.pty.screen.lines},
            revision=0,
        )

    def place(self):
        return {"pane_id": self.id, "workspace_id": self.space, "tab_id": self.tab}

    def frame(self):
        ids = {"workspace_id": self.space, "tab_id": self.tab, "focused_pane_id": self.id}
        return ids | {"zoomed": False}

    def layout(self):
        area = {"x": 26, "y": 1, "width": 101, "height": 30}  # a column more, for the scrollbar
        panes = [{"pane_id": self.id, "focused": True, "rect": area}]
        return self.frame() | {"area": area, "panes": panes, "splits": []}


class Herdr:
    def __init__(self, socket, state, protocol):
        self.socket, self.state, self.protocol = socket, state, protocol
        self.saved = state.read_text() if state.exists() else "[{}, [], null]"
        self.spaces, panes, focused = json.loads(self.saved)
        self.panes = [Pane(*pane) for pane in panes]
        self.focused = next((pane for pane in self.panes if pane.id == focused), None)
        self.last_space = max((space["serial"] for space in self.spaces.values()), default=0)
        self.resume_at, settings, taken = time.monotonic() + RESUME_DELAY, {}, set()
        with contextlib.suppress(OSError):
            settings = tomllib.loads((CONFIG / "config.toml").read_text()).get("session", {})
        for pane in self.panes:
            pane.session = None if pane.session in taken else pane.session
            if not os.path.isdir(pane.cwd):
                pane.restore_error = f"saved directory is unavailable: {pane.cwd}"
            elif pane.session and settings.get("resume_agents_on_restore", True):
                pane.agent = "claude"
                taken.add(pane.session)
            else:
                self.spawn(pane)

    def spawn(self, pane, argv=None, env=None):
        own = {f"HERDR_{name.upper()}": value for name, value in pane.place().items()}
        own |= {"HERDR_ENV": "1", "HERDR_SOCKET_PATH": str(self.socket), "HERDR_BIN_PATH": __file__}
        env = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | (env or {}) | own
        pane.cwd = pane.cwd if os.path.isdir(pane.cwd) else str(HOME)
        pane.pty = Pty(argv or [os.environ.get("SHELL", "/bin/sh")], pane.cwd, env)

    def tick(self):
        due = time.monotonic() >= self.resume_at and not (HOME / "herdr.hold").exists()
        for pane in list(self.panes):
            if not pane.pty:
                if due and not pane.restore_error:
                    self.spawn(pane)
                    pane.pty.write(f"claude --resume {shlex.quote(pane.session)}\r".encode())
            elif pane.pty.process.poll() is not None:
                self.remove(pane)
            else:
                with contextlib.suppress(psutil.Error):
                    pane.cwd = psutil.Process(pane.pty.pid).cwd() or pane.cwd
                if pane.session:
                    pane.detect()
        self.spaces = {name: space for name, space in self.spaces.items() if self.within(name)}
        panes = [(p.cwd, p.label, p.session, p.space, p.number) for p in self.panes]
        text = json.dumps([self.spaces, panes, self.focused and self.focused.id])
        if text != self.saved:
            self.state.with_suffix(".new").write_text(text)
            self.state.with_suffix(".new").replace(self.state)
            self.saved = text

    def answer(self, request):
        request_id = ""  # what Herdr answers with when it cannot parse a request
        try:
            method = checked(request, "id method")["method"]
            require(method in PARAMS, f"unknown variant `{method}`")
            params = checked(request.get("params"), PARAMS[method])
            request_id = request["id"]
            kind, result = getattr(self, method.replace(".", "_"))(**params)
            return {"id": request_id, "result": {"type": kind, **result}}
        except Refusal as refusal:
            code, message = refusal.args
            request_id = "" if code == "invalid_request" else request_id
            return {"id": request_id, "error": {"code": code, "message": message}}

    def find(self, pane_id, running=False):
        found = [p for p in self.panes if pane_id in (p.id, *p.aliases) and (p.pty or not running)]
        return require(found, f"pane {pane_id} not found", "pane_not_found")[0]

    def within(self, space):
        spaces = self.spaces if space is None else [self.space(space)]
        return [pane for name in spaces for pane in self.panes if pane.space == name]

    def space(self, name):
        name = self.focused and self.focused.space if name is None else name
        require(name in self.spaces, f"workspace {name} not found", "workspace_not_found")
        return name

    def new_space(self, label):
        self.last_space += 1
        name = f"w{numeral(self.last_space)}"
        self.spaces[name] = {"serial": self.last_space, "label": label, "opened": 0}
        return name

    def add(self, pane, space, focus):
        self.spaces[space]["opened"] += 1
        pane.space, pane.number = space, self.spaces[space]["opened"]
        self.panes.append(pane)
        self.focused = pane if focus or not self.focused else self.focused

    def remove(self, pane):
        self.panes.remove(pane)
        if pane is self.focused:
            self.focused = next(iter(self.within(pane.space) or self.panes), None)

    def open(self, space, cwd=None, label=None, env=None, focus=False, argv=None):
        require(all(key and "=" not in key for key in env or {}), "bad env key", "invalid_env")
        pane = Pane(cwd or (self.focused.cwd if self.focused else str(HOME)), label)
        self.add(pane, space, focus)
        self.spawn(pane, argv, env)
        return pane

    def tab_info(self, pane):
        label = pane.label or str(self.within(pane.space).index(pane) + 1)
        info = {"tab_id": pane.tab, "workspace_id": pane.space, "number": pane.number}
        info |= {"label": label, "focused": pane is self.focused, "pane_count": 1}
        return info | {"agent_status": "idle" if pane.agent else "unknown"}

    def space_info(self, name):
        panes = self.within(name)
        return {
            "workspace_id": name,
            "number": list(self.spaces).index(name) + 1,
            "label": self.spaces[name]["label"] or Path(panes[0].cwd).name,
            "focused": self.focused in panes,
            "pane_count": len(panes),
            "tab_count": len(panes),
            "active_tab_id": (self.focused if self.focused in panes else panes[0]).tab,
            "agent_status": "idle" if any(pane.agent for pane in panes) else "unknown",
        }

    def ping(self):
        able = {"live_handoff": True, "detached_server_daemon": True}
        return "pong", {"version": VERSION, "protocol": self.protocol, "capabilities": able}

    def session_snapshot(self):
        whole = self.workspace_list()[1] | self.tab_list()[1] | self.pane_list()[1]
        whole |= {"version": VERSION, "protocol": self.protocol}
        whole |= {"layouts": [pane.layout() for pane in self.within(None)]}
        agents = [pane for pane in whole["panes"] if "agent" in pane]
        whole |= {"agents": [present(**agent | {"scroll": None}) for agent in agents]}
        if self.focused:
            whole |= {f"focused_{name}": value for name, value in self.focused.place().items()}
        return "session_snapshot", {"snapshot": whole}

    def workspace_list(self):
        return "workspace_list", {"workspaces": [self.space_info(name) for name in self.spaces]}

    def workspace_create(self, label=None, **more):
        space = self.new_space(label)
        _, made = self.tab_create(space, **more)
        return "workspace_created", {"workspace": self.space_info(space), **made}

    def tab_list(self, workspace_id=None):
        return "tab_list", {"tabs": [self.tab_info(pane) for pane in self.within(workspace_id)]}

    def tab_create(self, workspace_id=None, **more):
        pane = self.open(self.space(workspace_id), **more)
        return "tab_created", {"tab": self.tab_info(pane), "root_pane": pane.info(self.focused)}

    def layout_apply(self, root, workspace_id=None, tab_id=None, tab_label=None, focus=False):
        root = checked(root, "type cwd? command? env?")
        require(root["type"] == "pane", "the double has no splits")
        argv, env = root.get("command"), root.get("env", {})
        old = next((pane for pane in self.panes if pane.tab == tab_id), None)
        if tab_id is not None:
            require(old, f"tab {tab_id} not found", "tab_not_found")
            require(workspace_id is None, "a tab and a workspace", "invalid_target")
            workspace_id, tab_label = old.space, tab_label or old.label
        space, path = self.space(workspace_id), env.get("PATH")
        require(argv != [], "an empty command", "invalid_layout")
        require(not argv or shutil.which(argv[0], path=path), "no program", "layout_apply_failed")
        pane = self.open(space, root.get("cwd"), tab_label, env, focus or old is self.focused, argv)
        if old:
            self.remove(old)
            if old.pty:
                old.pty.process.send_signal(signal.SIGHUP)
        node = present(type="pane", pane_id=pane.id, cwd=pane.cwd, command=argv)
        return "layout_apply", {"layout": pane.frame() | {"root": node}}

    def pane_list(self, workspace_id=None):
        return "pane_list", {"panes": [p.info(self.focused) for p in self.within(workspace_id)]}

    def pane_get(self, pane_id):
        return "pane_info", {"pane": self.find(pane_id).info(self.focused)}

    def pane_focus(self, pane_id):
        self.focused = self.find(pane_id)
        return self.pane_get(pane_id)

    def pane_process_info(self, pane_id=None):
        pane = self.find(self.focused and self.focused.id if pane_id is None else pane_id, True)
        info = {"pane_id": pane.id, "shell_pid": pane.pty.pid}
        if job := pane.job():
            info["foreground_process_group_id"] = pane.pty.foreground()
            info["foreground_processes"] = job
        return "pane_process_info", {"process_info": info}

    def pane_read(self, pane_id, source, format="text", lines=None, strip_ansi=True):
        require(source in ("visible", "recent", "recent_unwrapped", "detection"), "unknown source")
        require(format in ("text", "ansi") and (lines or 0) >= 0, "bad format or lines")
        pane = self.find(pane_id, running=True)
        if format == "ansi" and source != "detection":
            text = "\r\n".join(styled(pane.pty)).rstrip("\r\n")
        else:
            text = "\n".join(pane.pty.lines()).rstrip("\n")
            text += "\n" if text else ""
        rows = text.splitlines(keepends=True)
        cut = 0 if lines is None else max(len(rows) - lines, 0)
        read = {"source": source, "format": format, "text": "".join(rows[cut:]), "revision": 0}
        return "pane_read", {"read": pane.place() | read | {"truncated": cut > 0}}

    def pane_send_text(self, pane_id, text):
        self.find(pane_id, running=True).pty.write(text.encode())
        return "ok", {}

    def pane_send_input(self, pane_id, text="", keys=()):
        if BRACKETED_PASTE in self.find(pane_id, running=True).pty.screen.mode and text:
            text = f"\x1b[200~{text}\x1b[201~"
        for key in keys:
            text += require(KEYS.get(key.lower()), f"unsupported key {key}", "invalid_key")
        return self.pane_send_text(pane_id, text)

    pane_send_keys = pane_send_input

    def pane_move(self, pane_id, destination, focus=False):
        require(destination.get("type") == "new_workspace", "the double moves to new workspaces")
        pane, to = self.find(pane_id), checked(destination, "label? tab_label?")
        moved = {f"previous_{name}": value for name, value in pane.place().items()}
        self.remove(pane)
        pane.aliases, pane.label = [*pane.aliases, pane.id], to.get("tab_label")
        self.add(pane, self.new_space(to.get("label")), focus)
        moved |= {"changed": True, "pane": pane.info(self.focused), "focused_pane_id": pane.id}
        return "pane_move", {"move_result": moved | {"target_layout": pane.layout()}}

    def pane_report_agent_session(self, pane_id, source, agent, **report):
        pane = self.find(pane_id)
        replaces = report.get("session_start_source") in ("clear", "resume", "compact")
        if (source, agent) == ("herdr:claude", "claude") and (replaces or not pane.session):
            pane.session = report.get("agent_session_id") or pane.session
        return "ok", {}


class Connection(socketserver.StreamRequestHandler):
    timeout = 5

    def handle(self):
        """One request, and then it hangs up."""
        line = self.rfile.readline().decode()
        if not line.endswith("\n") or not line.strip():
            return
        request = line
        with contextlib.suppress(ValueError):
            request = json.loads(line)
        with self.server.lock, (HOME / "herdr.log").open("a") as log:
            self.server.herdr.tick()
            response = self.server.herdr.answer(request)
            self.server.herdr.tick()
            log.write(json.dumps({"request": request, "response": response}) + "\n")
        self.wfile.write(json.dumps(response, ensure_ascii=False).encode() + b"\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--protocol", type=int, default=22)
    parser.add_argument("--session")
    options, folder = parser.parse_args(), CONFIG
    if options.session:
        folder = CONFIG / "sessions" / options.session
        os.environ["HERDR_SESSION"] = options.session
    folder.mkdir(parents=True, exist_ok=True)
    socket = folder / "herdr.sock"
    socket.unlink(missing_ok=True)
    server = socketserver.ThreadingUnixStreamServer(str(socket), Connection)
    socket.chmod(0o600)
    server.lock = threading.Lock()
    server.herdr = Herdr(socket, folder / "session.json", options.protocol)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while True:
        with server.lock:
            server.herdr.tick()
        time.sleep(0.1)


if __name__ == "__main__":
    main()
