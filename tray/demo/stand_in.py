"""This script stands in for `claude`: it has the files and the screen, but no model or network.

It runs by itself, on the standard library alone. The demo and the tests control it by orders (see
`StandIn.order`) and by these files in ~/stand-in:

    PID.sock      the socket for orders, which `demo.order_stand_in` sends
    PID.keys      a log of every byte that was typed
    PID.enters    a log of the state at each Enter
    PID.chords    a log of the state at each use of the reconnect key
    signed-in     the code that was given to `auth login`
    broken        if it exists, --resume fails
    service-down  if it exists, reconnecting fails

In the working folder, `.broken` makes --resume fail, and `.untrusted` brings up the trust dialog.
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
from typing import Any, NamedTuple

FOLDER = Path.home() / "stand-in"
HOME = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")  # the Claude home
VERSION = "2.1.358"
STDIN = 0
STDOUT = 1
READ_SIZE = 65536
FAILURES_BEFORE_LOCKOUT = 3
# A larger paste is shown as a placeholder.
MAX_PASTED_NEWLINES = 2
MAX_PASTED_CHARACTERS = 800

RETRY_HINT = " — run /remote-control to reconnect"
# A state of the link -> the notice that is shown when the link gets into it
NOTICES = {
    "dropped": "Transport closed: session not found on server (code 404)" + RETRY_HINT,
    "held": "another connection took over this session — this device is standing down",
    "locked": "disabled after repeated failures · restart to retry",
    "logged_out": "OAuth token refresh failed — run /login to re-authenticate",
    "failed": "Session creation failed (server 403)" + RETRY_HINT,
}
# Every other state of the link -> its badge in the footer
LINK_BADGES = {"up": "/rc active", "off": "", "turned_off": ""}
# A permission mode -> its name in the footer
MODE_LABELS = {
    "bypassPermissions": "bypass permissions",
    "acceptEdits": "accept edits",
    "plan": "plan mode",
    "default": "manual mode",
}

# One unit of input: a bracketed paste, an escape sequence, a character, or a lone Escape.
KEYSTROKE = re.compile(
    r"\x1b\[200~(?P<pasted>.*?)\x1b\[201~|\x1b\[(?!200~)[0-9;]*[A-Za-z~]|[^\x1b]|\x1b$", re.DOTALL
)
ENTER = "\r"
ESCAPE = "\x1b"
BACKSPACE = "\x7f"
UP = "\x1b[A"
DOWN = "\x1b[B"
CTRL_C = "\x03"
CTRL_D = "\x04"
CTRL_U = "\x15"
CTRL_Z = "\x1a"
# An escape sequence -> the name of its chord in keybindings.json
CHORDS = {
    "\x1b[114;8u": "ctrl+alt+shift+r",
    "\x1b[114;15u": "ctrl+alt+super+r",
    "\x1b[13;5u": "ctrl+enter",
}

BRACKETED_PASTE_ON = "\x1b[?2004h"
BRACKETED_PASTE_OFF = "\x1b[?2004l"
CURSOR_TO_TOP = "\x1b[H"
ERASE_ROW = "\x1b[2K"
ERASE_BELOW = "\x1b[J"


class Widget(NamedTuple):
    """The rows below the conversation, and the cursor's place in them, counted from 0."""

    rows: list[str]
    cursor_row: int
    cursor_column: int


class StandIn:
    """One imitated session. An order can set any attribute, so their names are an interface."""

    def __init__(self) -> None:
        """Set up the session from the command line, connect if it asks to, and start any prompt.

        Those steps write to the transcript. Exits if --resume finds no transcript, or if a
        `broken` file makes it fail.
        """
        # The session, as its file describes it
        self.id = flag_value("--resume") or flag_value("--session-id") or str(uuid.uuid4())
        self.name = flag_value("--name", "-n") or Path.cwd().name
        self.named_by = "user"
        self.entrypoint = "cli"
        self.version = VERSION
        self.is_server = sys.argv[1:2] == ["remote-control"]
        self.status = "idle"
        self.link = "off"  # a key of LINK_BADGES or NOTICES
        self.failures = 0  # failed attempts to reconnect, in a row
        self.started = int(time.time() * 1000)
        self.proc_start = process_start()

        # The screen
        self.said = ["● This is a stand-in for Claude Code."]  # the lines of the conversation
        self.box = ""  # the text in the input box
        self.folded = ""  # the large paste that the placeholder in the box stands for
        self.completion = "/remote-control"  # what the menu offers once that command is typed
        self.question = ""  # the question of the open dialog, if any
        self.trusted = not Path(".untrusted").exists()  # if False, the trust dialog is open
        self.choice = 0  # the index of the dialog's selected option
        self.mode = flag_value("--permission-mode")
        if "--dangerously-skip-permissions" in sys.argv:
            self.mode = "bypassPermissions"

        # How it reacts
        self.on_paste: dict[str, Any] = {}  # an order to carry out after each paste
        self.on_reconnect: dict[str, Any] = {}  # an order to carry out in place of reconnecting
        self.deaf = False  # if True, the reconnect key is logged and does nothing
        self.answer_with = "Stand-in reply."
        self.turn_ends = 0.0  # the monotonic time at which a busy turn ends, or 0
        self.seconds_to_exit = 0.0  # after its session file has gone, as when hooks run

        self.file = HOME / f"sessions/{os.getpid()}.json"
        self.transcript = transcript_path(self.id)
        is_broken = (FOLDER / "broken").exists() or Path(".broken").exists()
        if flag_value("--resume") and (is_broken or not self.transcript.exists()):
            sys.exit(f"No conversation found with session ID: {self.id}")
        if "--remote-control" in sys.argv or self.is_server:
            self.order({"link": "up"})
        if first_prompt := flag_value("--"):
            self.start_turn(first_prompt)

    # The main loop

    def run(self) -> None:
        """Take over the terminal, and handle keystrokes, orders and turns until the process exits.

        The session file and the screen are brought up to date after each of them.
        """
        self.original_terminal_mode = termios.tcgetattr(STDIN)
        tty.setraw(STDIN)
        orders = socket.socket(socket.AF_UNIX)
        orders.bind(str(FOLDER / f"{os.getpid()}.sock"))
        orders.listen()
        signal.signal(signal.SIGWINCH, lambda *_: self.draw())
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self.leave())
        key_log = (FOLDER / f"{os.getpid()}.keys").open("wb", buffering=0)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        unhandled = ""
        sender: socket.socket | None = None

        while True:
            self.write_session_file()
            self.draw()
            if sender:  # closing tells the sender of an order that it has taken effect
                sender.close()
                sender = None

            timeout = max(self.turn_ends - time.monotonic(), 0) if self.turn_ends else None
            ready, _, _ = select.select([STDIN, orders.fileno()], [], [], timeout)
            if not ready:
                self.finish_turn()
            elif STDIN in ready:
                data = self.read_input()
                key_log.write(data)
                unhandled = self.handle_input(unhandled + decoder.decode(data))
            else:
                sender, _ = orders.accept()
                self.order(json.loads(sender.recv(READ_SIZE) or b"{}"))

    def order(self, order: dict[str, Any]) -> None:
        """Set the attribute that each entry of an order names. Some entries do more:

        crash: die by SIGKILL, leaving the session file behind.
        die: exit cleanly, printing this text.
        records: append these events to the transcript, taking the `type` out of each dict.
        say: start a turn with this prompt.
        link: also report the link's new state, in the transcript and by any notice on the screen.
        """
        if order.get("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        if "die" in order:
            self.leave(order["die"])
        self.answer_with = order.get("answer_with", self.answer_with)  # `say` needs it first
        for record in order.get("records", ()):
            kind = record.pop("type")
            self.append_to_transcript(kind, **record)
        if "say" in order:
            self.start_turn(order["say"])
        vars(self).update(order)

        link = order.get("link")
        if link in NOTICES:
            notice = f"Remote Control disconnected — {NOTICES[link]}"
            self.said.append(f"∷ {notice}")
            self.append_to_transcript("system", subtype="informational", content=notice)
        elif link in ("up", "turned_off") and not self.is_server:
            bridge_id = "cse_standin" if link == "up" else ""
            self.append_to_transcript("bridge-session", bridgeSessionId=bridge_id)

    # Files

    def append_to_transcript(self, kind: str, **fields: Any) -> None:
        """Append an event of type `kind`, with `fields`, the time, session id and folder."""
        common = {
            "type": kind,
            "timestamp": datetime.now(UTC).isoformat(),
            "sessionId": self.id,
            "cwd": os.getcwd(),
        }
        append_json_line(self.transcript, common | fields)

    def write_session_file(self) -> None:
        """Write the session file if it has changed. Server mode and the trust dialog have none."""
        if self.is_server or not self.trusted:
            return
        session = {
            "pid": os.getpid(),
            "sessionId": self.id,
            "cwd": os.getcwd(),
            "name": self.name,
            "startedAt": self.started,
            "status": "waiting" if self.question else self.status,
            "version": self.version,
            "kind": "interactive",
            "entrypoint": self.entrypoint,
            "nameSource": self.named_by,
        }
        if self.question:
            session["waitingFor"] = "permission prompt"
        session["procStart"] = self.proc_start
        if self.link != "off":
            session["bridgeSessionId"] = "session_standin" if self.link == "up" else None

        text = json.dumps(session)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        if not self.file.exists() or self.file.read_text() != text:
            self.file.write_text(text)

    def log_state(self, extension: str) -> None:
        """Append the dialog, box, link and status, as they are now, to ~/stand-in/PID.EXTENSION."""
        state = {
            "dialog": self.is_at_dialog(),
            "box": self.box,
            "link": self.link,
            "status": self.status,
        }
        append_json_line(FOLDER / f"{os.getpid()}.{extension}", state)

    # The screen

    def is_at_dialog(self) -> bool:
        """Return True if a question or the trust dialog is open."""
        return bool(self.question) or not self.trusted

    def draw(self) -> None:
        """Redraw the screen: the last lines of the conversation, and the widget below them."""
        width, height = os.get_terminal_size()
        conversation = [line[:width] for line in self.said[-4:]] + [""]
        if self.is_server:
            widget = Widget(["·✔︎· Connected · stand-in", ""], cursor_row=1, cursor_column=0)
        elif self.is_at_dialog():
            widget = self.render_dialog(width)
        else:
            widget = self.render_input_box(width)

        rows = conversation + widget.rows
        scrolled_off = max(len(rows) - height, 0)
        output = BRACKETED_PASTE_ON + CURSOR_TO_TOP
        output += "\r\n".join(ERASE_ROW + row for row in rows[scrolled_off:])
        if len(rows) < height:
            output += "\r\n" + ERASE_BELOW
        cursor_row = len(conversation) + widget.cursor_row - scrolled_off
        output += f"\x1b[{cursor_row + 1};{widget.cursor_column + 1}H"  # move the cursor there
        os.write(STDOUT, output.encode())

    def render_dialog(self, width: int) -> Widget:
        """Return the open question or the trust dialog, with the cursor on the selected option."""
        options = ["1. Yes", "2. No"] if self.trusted else ["No, exit", "Yes, I trust this folder"]
        rows = ["─" * width, f" {self.question or 'Trust this folder?'}", ""]
        cursor_row = len(rows) + self.choice
        for index, option in enumerate(options):
            pointer = "❯" if index == self.choice else " "
            rows.append(f" {pointer} {option}")
        rows += ["", " enter to confirm · esc to cancel"]
        return Widget(rows, cursor_row, cursor_column=1)

    def render_input_box(self, width: int) -> Widget:
        """Return the input box with its spinner and footer, and the cursor after the text."""
        rule = "─" * width
        typed = wrap(self.box.replace("\t", "    "), max(width - 3, 1))
        rows = ["✻ Working… (1s)", ""] if self.status == "busy" else []
        rows += [rule, f"❯\xa0{typed[0]}"]
        rows += [f"  {line}" for line in typed[1:]]
        cursor_row = len(rows) - 1
        rows += [rule, self.render_footer(width)]
        return Widget(rows, cursor_row, cursor_column=2 + len(typed[-1]))

    def render_footer(self, width: int) -> str:
        """Return the row below the box: the mode and the link's badge.

        While the box holds just `/remote-control`, the row is the command menu instead.
        """
        if self.box == "/remote-control":
            return f"  ❯ {self.completion}    A command"
        mode = f"  ⏵⏵ {MODE_LABELS[self.mode]} on" if self.mode in MODE_LABELS else ""
        badge = LINK_BADGES.get(self.link, "/rc failed")
        return mode + badge.rjust(width - 2 - len(mode))

    # The keyboard

    def read_input(self) -> bytes:
        """Wait for typed bytes and return them, or exit the process if the terminal has closed."""
        try:
            data = os.read(STDIN, READ_SIZE)
        except OSError:
            data = b""
        if not data:
            self.leave()
        return data

    def handle_input(self, text: str) -> str:
        """Handle each whole keystroke or paste in the text, and return the incomplete rest."""
        while match := KEYSTROKE.match(text):
            text = text[match.end() :]
            if match["pasted"] is not None:
                self.handle_paste(match["pasted"])
            else:
                self.handle_keystroke(match.group())
        return text

    def handle_paste(self, pasted: str) -> None:
        """Add a paste to the box unless a dialog is open, and then carry out the `on_paste` order.

        A large paste shows as a placeholder, and its text is kept in `folded`.
        """
        newlines = pasted.count("\n")
        shown = pasted
        if newlines > MAX_PASTED_NEWLINES or len(pasted) > MAX_PASTED_CHARACTERS:
            self.folded = pasted
            shown = f"[Pasted text #1 +{newlines} lines]" if newlines else "[Pasted text #1]"
        if not self.is_at_dialog():
            self.box += shown
        self.order(self.on_paste)

    def handle_keystroke(self, keystroke: str) -> None:
        """React to one keystroke as Claude Code would, following keybindings.json."""
        at_dialog = self.is_at_dialog()
        if keystroke == ENTER and not at_dialog and action_bound_to("enter") == "chat:newline":
            self.box += "\n"
        elif keystroke == ENTER or action_bound_to(CHORDS.get(keystroke)) == "chat:submit":
            self.log_state("enters")
            if at_dialog:
                self.confirm_dialog()
            else:
                self.submit()
        elif action_bound_to(CHORDS.get(keystroke)) == "command:remote-control":
            self.log_state("chords")
            if not (at_dialog or self.deaf):
                self.reconnect()
        elif keystroke == CTRL_Z:
            self.suspend()
        elif keystroke == CTRL_C and self.is_server:
            self.leave("Environment preserved.")
        elif keystroke == CTRL_D:
            self.leave()
        elif at_dialog:
            self.navigate_dialog(keystroke)
        elif keystroke == BACKSPACE:
            self.box = self.box[:-1]
        elif keystroke == CTRL_U:
            self.box = ""
        elif keystroke.isprintable():
            self.box += keystroke

    def navigate_dialog(self, keystroke: str) -> None:
        """Select an option with the arrow keys, or cancel a question with Escape."""
        if keystroke == UP:
            self.choice = 0
        elif keystroke == DOWN:
            self.choice = 1
        elif keystroke == ESCAPE:
            self.question = ""

    def confirm_dialog(self) -> None:
        """Close the dialog, or exit if "No, exit" is selected in the trust dialog."""
        if not self.trusted and self.choice == 0:
            self.leave()
        self.trusted = True
        self.question = ""
        self.choice = 0

    # Commands and turns

    def submit(self) -> None:
        """Empty the box, add its text to history.jsonl, and run it as a command or a prompt.

        The commands are /exit, /clear, /login and /remote-control. Any other text starts a turn.
        """
        text = re.sub(r"\[Pasted text #1.*?\]", lambda _: self.folded, self.box).strip()
        self.box = ""
        entry = {
            "display": text,
            "timestamp": int(time.time() * 1000),
            "project": os.getcwd(),
            "sessionId": self.id,
        }
        append_json_line(HOME / "history.jsonl", entry)

        if text == "/exit":
            self.leave()
        elif text == "/clear":
            self.id = str(uuid.uuid4())
            self.transcript = self.transcript.with_stem(self.id)
        elif text == "/login":
            content = "<local-command-stdout>Login successful</local-command-stdout>"
            self.append_to_transcript("system", subtype="local_command", content=content)
            self.order({"link": "up"})
        elif text == "/remote-control":
            self.reconnect()
        elif text:
            self.start_turn(text)

    def reconnect(self) -> None:
        """Run /remote-control: connect, fail, lock out, or open a dialog if the link is up.

        It fails while ~/stand-in/service-down exists, and locks out after three failures in a row.
        If `on_reconnect` is set, that order is carried out instead.
        """
        if self.status != "busy":  # mid-turn, Claude Code writes no event for the command
            command = {"command": "remote-control", "args": ""}
            self.append_to_transcript(
                "system", subtype="local_command", content="", commandRun=command
            )
        if self.on_reconnect:
            self.order(self.on_reconnect)
        elif self.link == "up":
            self.question = "Remote Control is on. Continue?"
        elif self.failures >= FAILURES_BEFORE_LOCKOUT or self.link == "locked":
            self.order({"link": "locked"})
        elif (FOLDER / "service-down").exists():
            self.order({"link": "failed", "failures": self.failures + 1})
        else:
            self.order({"link": "up", "failures": 0})

    def start_turn(self, prompt: str) -> None:
        """Add a prompt to the transcript and the screen, and react to it without waiting.

        "RUN command" asks for permission to run the command, and "WORK n" stays busy for n seconds.
        Any other prompt gets its reply at once.
        """
        self.append_to_transcript("user", message={"role": "user", "content": prompt})
        first_line = prompt.partition("\n")[0]
        self.said.append(f"❯ {first_line}")
        if prompt.startswith("RUN "):
            command = prompt.removeprefix("RUN ")
            call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": command}}
            self.append_to_transcript("assistant", message={"role": "assistant", "content": [call]})
            self.question = f"Run {command}?"
        elif prompt.startswith("WORK "):
            self.turn_ends = time.monotonic() + float(prompt.removeprefix("WORK "))
            self.status = "busy"
        else:
            self.finish_turn()

    def finish_turn(self) -> None:
        """Add the reply `answer_with` to the transcript and the screen, and become idle."""
        content = [{"type": "text", "text": self.answer_with}]
        self.append_to_transcript("assistant", message={"role": "assistant", "content": content})
        self.status = "idle"
        self.turn_ends = 0
        self.said.append(f"● {self.answer_with.splitlines()[-1]}")

    # Suspending and exiting

    def suspend(self) -> None:
        """Stop this process group as Ctrl+Z does, and take the terminal back once it continues."""
        self.restore_terminal("Claude Code is suspended.")
        os.killpg(0, signal.SIGTSTP)
        tty.setraw(STDIN)

    def leave(self, farewell: str = "") -> None:
        """Remove the session file, print `farewell`, and exit. This never returns."""
        self.file.unlink(missing_ok=True)
        self.restore_terminal(farewell)
        time.sleep(self.seconds_to_exit)
        os._exit(0)

    def restore_terminal(self, farewell: str) -> None:
        """Take the terminal out of raw mode, and print `farewell` below the screen."""
        try:
            termios.tcsetattr(STDIN, termios.TCSADRAIN, self.original_terminal_mode)
            os.write(STDOUT, f"{BRACKETED_PASTE_OFF}\n\n\n{farewell}\n".encode())
        except (OSError, termios.error):
            pass  # the pane is gone


def flag_value(*names: str) -> str | None:
    """Return the word after the first of these flags on the command line, or None."""
    for index, word in enumerate(sys.argv[:-1]):
        if word in names:
            return sys.argv[index + 1]
    return None


def action_bound_to(chord: str | None) -> str | None:
    """Return the action that keybindings.json binds to a chord such as "ctrl+enter", or None.

    The last binding wins, whatever its context. An unreadable file binds nothing.
    """
    try:
        blocks = json.loads((HOME / "keybindings.json").read_text())["bindings"]
    except (OSError, ValueError, KeyError):
        return None
    for block in reversed(blocks):
        if chord in block["bindings"]:
            action: str | None = block["bindings"][chord]
            return action
    return None


def transcript_path(session_id: str) -> Path:
    """Return the path of a conversation's transcript, in whichever project has it.

    If none has, this is the path that it would get in the working folder's project.
    """
    project = re.sub(r"[^A-Za-z0-9]", "-", os.getcwd())[:200]
    new_path = HOME / f"projects/{project}/{session_id}.jsonl"
    return next(HOME.glob(f"projects/*/{session_id}.jsonl"), new_path)


def process_start() -> str:
    """Return this process's start in the form that Claude Code writes to its session file.

    That is the clock ticks in /proc on Linux, and the date that `ps` prints on macOS.
    """
    stat = Path("/proc/self/stat")
    if stat.exists():
        fields_after_name = stat.read_text().rpartition(")")[2].split()
        return fields_after_name[19]  # `starttime` in proc(5)
    import subprocess  # noqa: PLC0415 - importing it would slow every start on Linux

    command = ["/bin/ps", "-o", "lstart=", "-p", str(os.getpid())]
    return subprocess.check_output(command, env={"LC_ALL": "C", "TZ": "UTC"}).decode().strip()


def append_json_line(path: Path, record: dict[str, Any]) -> None:
    """Append a dict to a file as one line of JSON, creating the file and its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(record, separators=(",", ":")) + "\n")


def wrap(text: str, width: int) -> list[str]:
    """Cut each line of the text into rows of `width` characters. An empty line is one row."""
    rows = []
    for line in text.split("\n"):
        for start in range(0, max(len(line), 1), width):
            rows.append(line[start : start + width])
    return rows


def main() -> None:
    """Imitate `--version`, `auth login`, `auth status` or `setup-token`, or else run a session."""
    FOLDER.mkdir(exist_ok=True)
    arguments = sys.argv[1:]
    signed_in = FOLDER / "signed-in"
    if arguments == ["--version"]:
        print(f"{VERSION} (Claude Code)")
    elif arguments == ["auth", "login"]:
        signed_in.write_text(input("Paste code here: "))
    elif arguments[:2] == ["auth", "status"]:
        has_code = signed_in.exists() and signed_in.read_text() != ""
        print(json.dumps({"loggedIn": has_code or "CLAUDE_CODE_OAUTH_TOKEN" in os.environ}))
    elif arguments == ["setup-token"]:
        print("Your token: placeholder-long-lived-token")
    else:
        StandIn().run()


if __name__ == "__main__":
    main()
