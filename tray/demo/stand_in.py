"""A stand-in for `claude`: its files and its screen, with no model and no network.

It runs as a script of its own, on the standard library alone. Orders come in on a socket in
~/stand-in (see `control.py`); every byte typed at it is logged beside that, and so is its state at
each Enter and at each key that reconnects.
"""

import codecs
import json
import os
import re
import select
import signal
import socket
import sys
import termios
import time
import tty
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

FOLDER = Path.home() / "stand-in"
HOME = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
RETRY = " — run /remote-control to reconnect"
NOTICES = {
    "dropped": "Transport closed: session not found on server (code 404)" + RETRY,
    "held": "another connection took over this session — this device is standing down",
    "locked": "disabled after repeated failures · restart to retry",
    "logged_out": "OAuth token refresh failed — run /login to re-authenticate",
    "failed": "Session creation failed (server 403)" + RETRY,
}
MODES = {
    "bypassPermissions": "bypass permissions",
    "acceptEdits": "accept edits",
    "plan": "plan mode",
    "default": "manual mode",
}
KEY = re.compile(r"\x1b\[200~(.*?)\x1b\[201~|\x1b\[(?!200~)[0-9;]*[A-Za-z~]|[^\x1b]|\x1b$", re.S)
CHORDS = {
    "\x1b[114;8u": "ctrl+alt+shift+r",
    "\x1b[114;15u": "ctrl+alt+super+r",
    "\x1b[13;5u": "ctrl+enter",
}


def bound(chord: str | None) -> str | None:
    try:
        blocks = json.loads((HOME / "keybindings.json").read_text())["bindings"]
    except (OSError, ValueError, KeyError):
        return None
    return next((b["bindings"][chord] for b in blocks[::-1] if chord in b["bindings"]), None)


def option(*names: str) -> str | None:
    given = (i for i, word in enumerate(sys.argv[:-1]) if word in names)
    return next((sys.argv[i + 1] for i in given), None)


def append(path: Path, record: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(record, separators=(",", ":")) + "\n")


def proc_start() -> str:
    if (stat := Path("/proc/self/stat")).exists():
        return stat.read_text().rpartition(")")[2].split()[19]
    import subprocess  # noqa: PLC0415 - it would slow every start on Linux

    command = ["/bin/ps", "-o", "lstart=", "-p", str(os.getpid())]
    return subprocess.check_output(command, env={"LC_ALL": "C", "TZ": "UTC"}).decode().strip()


class StandIn:
    def __init__(self) -> None:
        self.id = option("--resume") or option("--session-id") or str(uuid.uuid4())
        self.name = option("--name", "-n") or Path.cwd().name
        self.named_by, self.entrypoint = "user", "cli"
        self.is_server = sys.argv[1:2] == ["remote-control"]
        self.trusted, self.choice = not Path(".untrusted").exists(), 0
        self.link, self.status, self.box, self.folded = "off", "idle", "", ""
        self.question, self.said, self.failures = "", ["● This is a stand-in for Claude Code."], 0
        self.on_paste: dict[str, Any] = {}
        self.on_reconnect: dict[str, Any] = {}
        self.completion = "/remote-control"
        bypasses = "--dangerously-skip-permissions" in sys.argv
        self.mode = "bypassPermissions" if bypasses else option("--permission-mode")
        self.turn_ends, self.deaf, self.answer_with = 0.0, False, "Stand-in reply."
        self.started, self.proc_start = int(time.time() * 1000), proc_start()
        self.file = HOME / f"sessions/{os.getpid()}.json"
        slug = re.sub(r"[^A-Za-z0-9]", "-", os.getcwd())
        new = HOME / f"projects/{slug[:200]}/{self.id}.jsonl"
        self.transcript = next(HOME.glob(f"projects/*/{self.id}.jsonl"), new)
        is_broken = (FOLDER / "broken").exists() or Path(".broken").exists()
        if option("--resume") and (is_broken or not self.transcript.exists()):
            sys.exit(f"No conversation found with session ID: {self.id}")
        if "--remote-control" in sys.argv or self.is_server:
            self.order({"link": "up"})
        if first_prompt := option("--"):
            self.prompt(first_prompt)

    def record(self, kind: str, **fields: Any) -> None:
        at = datetime.now(UTC).isoformat()
        common = {"type": kind, "timestamp": at, "sessionId": self.id, "cwd": os.getcwd()}
        append(self.transcript, common | fields)

    def order(self, order: dict[str, Any]) -> None:
        """Set attributes; `link`, `records`, `say` and `crash` have their side effects."""
        if order.get("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        if "die" in order:
            self.leave(order["die"])
        self.answer_with = order.get("answer_with", self.answer_with)
        for record in order.get("records", ()):
            self.record(record.pop("type"), **record)
        if "say" in order:
            self.prompt(order["say"])
        vars(self).update(order)
        link = order.get("link")
        if link in NOTICES:
            self.said.append(f"∷ Remote Control disconnected — {NOTICES[link]}")
            self.record("system", subtype="informational", content=self.said[-1][2:])
        elif link in ("up", "turned_off") and not self.is_server:
            self.record("bridge-session", bridgeSessionId="cse_standin" if link == "up" else "")

    def publish(self) -> None:
        if self.is_server or not self.trusted:
            return
        status = "waiting" if self.question else self.status
        session = {"pid": os.getpid(), "sessionId": self.id, "cwd": os.getcwd(), "name": self.name}
        session |= {"startedAt": self.started, "status": status, "version": "2.1.358"}
        session |= {
            "kind": "interactive",
            "entrypoint": self.entrypoint,
            "nameSource": self.named_by,
        }
        session |= {"waitingFor": "permission prompt"} if self.question else {}
        session["procStart"] = self.proc_start
        if self.link != "off":
            session["bridgeSessionId"] = "session_standin" if self.link == "up" else None
        text = json.dumps(session)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        if not self.file.exists() or self.file.read_text() != text:
            self.file.write_text(text)

    def draw(self) -> None:
        width, height = os.get_terminal_size()
        rule, rows = "─" * width, [line[:width] for line in self.said[-4:]] + [""]
        if self.is_server:
            rows += ["·✔︎· Connected · stand-in", ""]
            cursor = len(rows) - 1, 0
        elif self.question or not self.trusted:
            options = (
                ["1. Yes", "2. No"] if self.trusted else ["No, exit", "Yes, I trust this folder"]
            )
            rows += [rule, f" {self.question or 'Trust this folder?'}", ""]
            cursor = len(rows) + self.choice, 1
            rows += [f" {'❯' if n == self.choice else ' '} {o}" for n, o in enumerate(options)]
            rows += ["", " enter to confirm · esc to cancel"]
        else:
            lines, step = self.box.replace("\t", "    ").split("\n"), max(width - 3, 1)
            typed = [ln[at : at + step] for ln in lines for at in range(0, len(ln) or 1, step)]
            rows += ["✻ Working… (1s)", ""] if self.status == "busy" else []
            rows += [rule, f"❯\xa0{typed[0]}", *(f"  {line}" for line in typed[1:])]
            cursor = len(rows) - 1, 2 + len(typed[-1])
            pill = {"up": "/rc active", "off": "", "turned_off": ""}.get(self.link, "/rc failed")
            menu = f"  ❯ {self.completion}    A command"
            mode = f"  ⏵⏵ {MODES[self.mode]} on" if self.mode in MODES else ""
            footer = mode + pill.rjust(width - 2 - len(mode))
            rows += [rule, menu if self.box == "/remote-control" else footer]
        hidden = max(len(rows) - height, 0)
        text = "\r\n".join(f"\x1b[2K{row}" for row in rows[hidden:])
        below = "\r\n\x1b[J" if len(rows) < height else ""
        place = f"\x1b[{cursor[0] - hidden + 1};{cursor[1] + 1}H"
        os.write(1, f"\x1b[?2004h\x1b[H{text}{below}{place}".encode())

    def key(self, key: str, pasted: str | None) -> None:
        at_dialog = bool(self.question) or not self.trusted
        state = {"dialog": at_dialog, "box": self.box, "link": self.link, "status": self.status}
        if pasted is not None:
            if pasted.count("\n") > 2 or len(pasted) > 800:
                lines = pasted.count("\n")
                self.folded, pasted = pasted, f"[Pasted text #1{f' +{lines} lines' * bool(lines)}]"
            self.box += "" if at_dialog else pasted
            self.order(self.on_paste)
        elif key == "\r" and not at_dialog and bound("enter") == "chat:newline":
            self.box += "\n"
        elif key == "\r" or bound(CHORDS.get(key)) == "chat:submit":
            append(FOLDER / f"{os.getpid()}.enters", state)
            self.answer() if at_dialog else self.submit()
        elif bound(CHORDS.get(key)) == "command:remote-control":
            append(FOLDER / f"{os.getpid()}.chords", state)
            if not (at_dialog or self.deaf):
                self.reconnect()
        elif key == "\x1a":
            self.suspend()
        elif key == "\x03" and self.is_server:
            self.leave("Environment preserved.")
        elif key == "\x04":
            self.leave()
        elif at_dialog:
            self.choice = {"\x1b[B": 1, "\x1b[A": 0}.get(key, self.choice)
            self.question = "" if key == "\x1b" else self.question
        elif key in ("\x7f", "\x15"):
            self.box = self.box[:-1] if key == "\x7f" else ""
        elif key.isprintable():
            self.box += key

    def answer(self) -> None:
        if not self.trusted and not self.choice:
            self.leave()
        self.trusted, self.question, self.choice = True, "", 0

    def submit(self) -> None:
        text = re.sub(r"\[Pasted text #1.*?\]", lambda _: self.folded, self.box).strip()
        self.box = ""
        entry = {"display": text, "timestamp": int(time.time() * 1000), "project": os.getcwd()}
        append(HOME / "history.jsonl", entry | {"sessionId": self.id})
        if text == "/exit":
            self.leave()
        elif text == "/clear":
            self.id = str(uuid.uuid4())
            self.transcript = self.transcript.with_stem(self.id)
        elif text == "/login":
            content = "<local-command-stdout>Login successful</local-command-stdout>"
            self.record("system", subtype="local_command", content=content)
            self.order({"link": "up"})
        elif text == "/remote-control":
            self.reconnect()
        elif text:
            self.prompt(text)

    def reconnect(self) -> None:
        ran = {"command": "remote-control", "args": ""}
        if self.status != "busy":
            self.record("system", subtype="local_command", content="", commandRun=ran)
        if self.on_reconnect:
            self.order(self.on_reconnect)
        elif self.link == "up":
            self.question = "Remote Control is on. Continue?"
        elif self.failures >= 3 or self.link == "locked":
            self.order({"link": "locked"})
        elif (FOLDER / "service-down").exists():
            self.order({"link": "failed", "failures": self.failures + 1})
        else:
            self.order({"link": "up", "failures": 0})

    def prompt(self, text: str) -> None:
        self.record("user", message={"role": "user", "content": text})
        self.said.append("❯ " + text.partition("\n")[0])
        if text.startswith("RUN "):
            call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": text[4:]}}
            self.record("assistant", message={"role": "assistant", "content": [call]})
            self.question = f"Run {text[4:]}?"
        elif text.startswith("WORK "):
            self.status, self.turn_ends = "busy", time.monotonic() + float(text[5:])
        else:
            self.reply()

    def reply(self) -> None:
        content = [{"type": "text", "text": self.answer_with}]
        self.record("assistant", message={"role": "assistant", "content": content})
        self.status, self.turn_ends = "idle", 0
        self.said.append(f"● {self.answer_with.splitlines()[-1]}")

    def suspend(self) -> None:
        self.restore_terminal("Claude Code is suspended.")
        os.killpg(0, signal.SIGTSTP)
        tty.setraw(0)

    def restore_terminal(self, farewell: str) -> None:
        try:
            termios.tcsetattr(0, termios.TCSADRAIN, self.cooked)
            os.write(1, f"\x1b[?2004l\n\n\n{farewell}\n".encode())
        except (OSError, termios.error):
            pass  # the pane is gone

    def leave(self, farewell: str = "") -> None:
        self.file.unlink(missing_ok=True)
        self.restore_terminal(farewell)
        os._exit(0)

    def run(self) -> None:
        self.cooked = termios.tcgetattr(0)
        tty.setraw(0)
        orders = socket.socket(socket.AF_UNIX)
        orders.bind(str(FOLDER / f"{os.getpid()}.sock"))
        orders.listen()
        signal.signal(signal.SIGWINCH, lambda *_: self.draw())
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self.leave())
        keys = (FOLDER / f"{os.getpid()}.keys").open("wb", buffering=0)
        decoder, unread = codecs.getincrementaldecoder("utf-8")("replace"), ""
        asker: socket.socket | None = None
        while True:
            self.publish()
            self.draw()
            if asker:
                asker.close()
            pause = max(self.turn_ends - time.monotonic(), 0) if self.turn_ends else None
            ready, asker = select.select([0, orders.fileno()], [], [], pause)[0], None
            if not ready:
                self.reply()
            elif 0 in ready:
                try:
                    data = os.read(0, 65536)
                except OSError:
                    data = b""
                keys.write(data) if data else self.leave()
                unread += decoder.decode(data)
                while found := KEY.match(unread):
                    unread = unread[found.end() :]
                    self.key(found[0], found[1])
            else:
                asker = orders.accept()[0]
                self.order(json.loads(asker.recv(65536) or b"{}"))


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    words, signed_in = sys.argv[1:], FOLDER / "signed-in"
    if words == ["--version"]:
        print("2.1.358 (Claude Code)")
    elif words == ["auth", "login"]:
        signed_in.write_text(input("Paste code here: "))
    elif words[:2] == ["auth", "status"]:
        has_code = signed_in.exists() and signed_in.read_text() != ""
        print(json.dumps({"loggedIn": has_code or "CLAUDE_CODE_OAUTH_TOKEN" in os.environ}))
    elif words == ["setup-token"]:
        print("Your token: placeholder-long-lived-token")
    else:
        StandIn().run()


if __name__ == "__main__":
    main()
