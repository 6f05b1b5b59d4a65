"""A throw-away home with its own tmux servers, stand-in sessions and claude-tray."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import psutil
import pytest
from doubles import macos_system

from tray.demo import demo
from tray.ledger.record import ledger_table
from tray.store.database import Store

OUTER = dict(os.environ)
TRAY = str(Path(sys.executable).with_name("claude-tray"))
CHORD, RECONNECT, KEY = "ctrl+alt+shift+r", "command:remote-control", b"\x1b[114;8u"
CHECKOUT = Path(__file__).parents[2]
ON_A_MAC = sys.platform == "darwin"
AS_ON_A_MAC = ON_A_MAC or macos_system.is_on()
# Only the folders that hold the tools, so that no `claude` of the user's can be reached by name.
TOOLS = ":".join(
    dict.fromkeys([os.path.dirname(shutil.which("tmux") or "/usr/bin/tmux"), "/usr/bin", "/bin"])
)


def until(condition, what="the condition", seconds=20):
    """Poll until `condition` returns something true, and return that. `what` may be a function."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"waited {seconds} s for {what() if callable(what) else what}"
        )
        time.sleep(0.03)
    return result


def recipe(beginning):
    """The line of the manual that begins so, with those that are indented below it."""
    manual = (CHECKOUT / "docs/recipes.md").read_text()
    return re.search(rf"^{re.escape(beginning)}.*(\n .*)*", manual, re.M)[0]


def unavailable(why):
    (pytest.fail if OUTER.get("CI") else pytest.skip)(why)


def need(*programs):
    path = f"{TOOLS}:/usr/sbin"
    if missing := [program for program in programs if not shutil.which(program, path=path)]:
        unavailable(f"not installed: {', '.join(missing)}")


def running(pid):
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def is_stopped_or_gone(process):
    with contextlib.suppress(psutil.Error):
        return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    return True


def depth_of(process):
    """How many ancestors the process has."""
    with contextlib.suppress(psutil.Error):
        return len(process.parents())
    return 0


def leader_of(pid):
    """The process that its terminal began with."""
    with contextlib.suppress(OSError):
        return os.getsid(pid)


def offspring(pid, is_it):
    """Its descendants of some kind. One that ends while it is asked about is none."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess, SystemError):
            found += [process] if is_it(process) else []
    return found


@contextlib.contextmanager
def entered_world():
    """A new world, whose environment is this process's for as long as it lasts."""
    # In /tmp itself: the path of a socket may hold only about a hundred bytes.
    root, outer = Path(tempfile.mkdtemp(prefix="ct", dir="/tmp")).resolve(), dict(os.environ)
    world = World(root)
    os.environ.clear()
    os.environ.update(world.env)
    try:
        yield world
    finally:
        world.kill_everything()
        os.environ.clear()
        os.environ.update(outer)
        shutil.rmtree(root, ignore_errors=True)


class World:
    def __init__(self, root):
        self.root, self.home, self.runtime = root, root / "home", root / "run"
        self.claude_home, self.state = self.home / ".claude", self.home / ".local/state/claude-tray"
        self.settings = self.home / ".config/claude-tray"
        if AS_ON_A_MAC:
            self.state = self.settings = self.home / "Library/Application Support/claude-tray"
        self.env = demo.prepare_home(root, TOOLS) | {
            "SHELL": shutil.which("bash"),
            "LANG": "en_US.UTF-8" if ON_A_MAC else "C.UTF-8",
            "TERM": "xterm-256color",
            "XDG_RUNTIME_DIR": str(self.runtime),
            "TMPDIR": str(self.runtime),
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.runtime}/system-bus",
            "PYTHONUNBUFFERED": "1",
        }
        self.spawned, self.sockets = [], set()
        if AS_ON_A_MAC:  # no test opens a window on the real desktop
            self.program("osascript", "true"), self.program("open", "true")
        if ON_A_MAC:  # nor writes to the real Keychain, whatever it puts in the settings
            self.configure("")
        if macos_system.BOOTED in OUTER:
            self._on_the_mock_of_a_mac()

    def _on_the_mock_of_a_mac(self):
        self.env |= {name: OUTER[name] for name in (macos_system.BOOTED, "PYTHONPATH")}
        script = self.root / "lib/claude"
        stand_in = str(script.readlink())
        script.unlink()
        script.write_text(
            f"import os, sys; sys.path.append({str(CHECKOUT / 'tests')!r})\n"
            f"os.environ[{macos_system.BOOTED!r}] = {OUTER[macos_system.BOOTED]!r}\n"
            f"from doubles import macos_system; macos_system.run_isolated({stand_in!r})\n"
        )

    def setenv(self, **variables):
        self.env |= variables
        os.environ.update(variables)

    def configure(self, text):
        path = self.settings / "config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        # On a Mac there is no seal, which keeps the keyring and the network away.
        off = {"keyring": "false", "probe_url": '""'} if ON_A_MAC else {}
        path.write_text("".join(f"{k} = {v}\n" for k, v in off.items() if k not in text) + text)
        return path

    def bind(self, keys=None, context="Chat"):
        """Key bindings that every session has loaded long since. By default, the one of `setup`."""
        path, keys = self.claude_home / "keybindings.json", keys or {CHORD: RECONNECT}
        self.claude_home.mkdir(exist_ok=True)
        path.write_text(json.dumps({"bindings": [{"context": context, "bindings": keys}]}))
        os.utime(path, (time.time() - 60,) * 2)

    def viewer(self, pane):
        """Someone attached to the pane. Returns what types for them."""
        pane.tmux("select-window")
        terminal = self.in_terminal("tmux", "-u", "attach", "-t", pane.id)
        until(lambda: pane.get("window_active_clients") == "1", "the client")
        return terminal.stdin.write

    def viewed(self):
        """The pane of each tmux client."""
        return self.tmux("list-clients", "-F", "#{pane_id}").split()

    def run(self, *argv, input="", env=None, **more):
        options = {"capture_output": True, "text": True, "timeout": 120, "cwd": self.home} | more
        return subprocess.run(argv, env=self.env | (env or {}), input=input, **options)

    def spawn(self, *argv, env=None, **more):
        log = self.root / f"spawned-{len(self.spawned)}.log"
        with log.open("w") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | more
            process = subprocess.Popen(argv, env=self.env | (env or {}), cwd=self.home, **options)
        process.output = log.read_text
        self.spawned.append(process)
        return process

    def cli(self, *arguments, **more):
        done = self.run(TRAY, *map(str, arguments), **more)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, command, *arguments, **more):
        done = self.cli(command, "--json", *arguments, **more)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def run_hook(self, claude, under=()):
        """As Claude Code does when that session starts."""
        event = json.dumps({"session_id": claude.id, "source": "startup"})
        self.run(*under, TRAY, "hook", input=event, env={"CLAUDE_PID": str(claude.pid)})

    def start_tray(self, **more):
        tray = self.spawn(TRAY, "run", **more)
        until(tray.output, "the tray's first line")
        return tray

    def tmux(self, *arguments, socket=None):
        need("tmux")
        self.sockets |= {socket} if socket and "/" in socket else set()
        server = ["-S" if "/" in socket else "-L", socket] if socket else []
        return self.run("tmux", "-u", *server, *arguments).stdout.rstrip("\n")

    def folder(self, name):
        (self.home / "work" / name).mkdir(parents=True, exist_ok=True)
        return self.home / "work" / name

    def pane(self, session="work", *command, folder="app", socket=None, size=(100, 30)):
        """Open a tmux session, or one more window in it."""
        opener = ["new-session", "-s", session, "-x", str(size[0]), "-y", str(size[1])]
        if session in self.tmux("list-sessions", "-F", "#S", socket=socket).split("\n"):
            opener = ["new-window", "-t", f"={session}:"]
        where = ["-dP", "-F", "#{pane_id}", "-c", str(self.folder(folder)).replace("#", "##")]
        return Pane(self, self.tmux(*opener, *where, *command, socket=socket), socket)

    def shell(self, *arguments, **where):
        """A pane with a shell that has drawn its prompt."""
        pane = self.pane(*arguments, **where)
        until(lambda: pane.screen().strip() and pane.get("cursor_x") != "0", "the shell's prompt")
        return pane

    def claude(self, *flags, pane=None, prefix=(), session="work", folder="app", **state):
        """Start a stand-in at a shell, as a user would, and put it in the given state."""
        pane = pane or self.shell(session, folder=folder)
        before = self.stand_ins()
        pane.say(shlex.join([*prefix, "claude", *flags]))
        (pid,) = until(lambda: self.stand_ins() - before, "the stand-in")
        claude = Claude(self, pid, pane).set(**state)
        if not isinstance(pane, Pane):  # only tmux has read what was drawn once it has answered
            pane.shows(state.get("question") or state.get("box") or "───")
        return claude

    def outside_tmux(self, **state):
        before, (self.terminal, inner) = self.stand_ins(), os.openpty()
        termios.tcsetwinsize(inner, (30, 100))
        self.spawn("claude", stdin=inner, stdout=inner, start_new_session=True)
        os.close(inner)
        (pid,) = until(lambda: self.stand_ins() - before, "the stand-in")
        return Claude(self, pid, None).set(**state)

    def only_stand_in(self, pane):
        (pid,) = until(self.stand_ins, "the stand-in")
        return Claude(self, pid, pane)

    def program(self, name, script='printf "%s\\n" "$@" >>"$0.log"'):
        """Put a script on PATH. Returns a function that reads what it has logged."""
        path = self.root / "bin" / name
        path.unlink(missing_ok=True)  # it may be a link to the real thing
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o700)
        log = path.with_name(f"{name}.log")
        return lambda: log.read_text() if log.exists() else ""

    def in_terminal(self, *argv):
        """Start a program on a terminal of its own."""
        before, log = len(self.spawned), self.root / f"terminal-{len(self.spawned)}.log"
        command = "stty cols 100 rows 30; exec " + shlex.join(map(str, argv))
        options = ["-qF", log, "sh", "-c", command] if ON_A_MAC else ["-qfec", command, log]
        self.spawn("script", *options, stdin=subprocess.PIPE, bufsize=0)
        return self.spawned[before]

    def ledger(self):
        """The stored records, without a scan."""
        return ledger_table(Store()).read()

    @contextlib.contextmanager
    def frozen(self, pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def stand_ins(self):
        return {int(path.stem) for path in self.home.glob("stand-in/*.keys")}

    def session_files(self):
        """Those of living processes, by conversation."""
        found = {}
        for path in self.home.glob(".claude*/sessions/*.json"):
            with contextlib.suppress(OSError, ValueError):
                file = json.loads(path.read_text())
                found |= {file["sessionId"]: file} if running(file["pid"]) else {}
        return found

    def find(self, session_id, socket=None):
        """The stand-in that now runs this conversation.

        During a restart the old process may end while it is asked about. Then wait for the next.
        """

        def look():
            file = self.session_files().get(session_id)
            if file is None:
                return None
            try:
                pane_id = psutil.Process(file["pid"]).environ()["TMUX_PANE"]
            except (psutil.Error, KeyError):  # a process that is ending may have no variables
                return None
            return Claude(self, file["pid"], Pane(self, pane_id, socket))

        return until(look, "the session, in a tmux pane")

    def runner_of(self, session_id):
        """The same, in any terminal."""
        file = until(lambda: self.session_files().get(session_id), "the session")
        return self.stand_in(file["pid"])

    def stand_in(self, pid):
        return Claude(self, pid, None)

    def is_home_of(self, process):
        return process.pid != os.getpid() and process.environ().get("HOME") == str(self.home)

    def processes(self):
        """All that this world started: what it spawned, its tmux servers, and their offspring."""
        roots = [process.pid for process in self.spawned if process.poll() is None]
        for socket in {*map(str, self.runtime.glob("tmux-*/*")), *self.sockets}:
            with contextlib.suppress(subprocess.TimeoutExpired):
                pid = self.run("tmux", "-S", socket, "display", "-p", "#{pid}", timeout=5).stdout
                roots += [int(pid)] if pid.strip() else []
        for process in psutil.process_iter():  # such as the daemon behind `claude --bg`
            with contextlib.suppress(psutil.Error, SystemError):
                is_ours = (ON_A_MAC or OUTER.get("TEST_SEALED")) and process.ppid() == 1
                roots += [process.pid] if is_ours and self.is_home_of(process) else []
        found = set()
        for pid in roots:
            with contextlib.suppress(psutil.Error):
                found |= {psutil.Process(pid), *psutil.Process(pid).children(recursive=True)}
        return found

    def kill_everything(self, number=signal.SIGKILL):
        """Signal everything at once, as a power cut or a shutdown does.

        Parents stop first and continue last. A shell that saw its job stopped would take the
        terminal back, and the job would stop again on SIGTTIN or SIGTTOU instead of ending.
        """
        victims = sorted(self.processes(), key=depth_of)
        for process in victims:
            with contextlib.suppress(psutil.Error):
                process.suspend()
            if number != signal.SIGKILL:
                until(lambda one=process: is_stopped_or_gone(one), f"{process} to stop")
        for step in (number, signal.SIGCONT):
            for process in reversed(victims):
                with contextlib.suppress(psutil.Error):
                    process.send_signal(step)

        def survivors():
            return [process for process in victims if running(process.pid)]

        until(lambda: not survivors(), lambda: f"everything to end. Still there: {survivors()}")
        for process in self.spawned:
            process.wait()

    def reboot(self, number=signal.SIGKILL):
        self.kill_everything(number)
        shutil.rmtree(self.runtime)
        self.runtime.mkdir(mode=0o700)


class Pane:
    def __init__(self, world, pane_id, socket=None):
        assert pane_id.startswith("%")
        self.world, self.id, self.socket = world, pane_id, socket

    def tmux(self, command, *arguments):
        return self.world.tmux(command, "-t", self.id, *arguments, socket=self.socket)

    def get(self, variable):
        return self.tmux("display", "-p", f"#{{{variable}}}")

    @property
    def position(self):
        return self.tmux("display", "-p", "#S:#I.#P")

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def shows(self, text):
        return until(lambda: text in self.screen(), lambda: f"{text!r} in\n{self.screen()}")

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.keys("-l", text)

    def say(self, text):
        self.type(text)
        self.keys("Enter")


class Claude:
    """A stand-in session."""

    def __init__(self, world, pid, pane):
        self.world, self.pid, self.pane = world, pid, pane
        self._id = None

    def set(self, **state):
        demo.order_stand_in(self.world.home, self.pid, **state)
        if self.pane:
            self.pane.screen()  # a round trip, after which tmux has read what was drawn
        self._id = self.file.get("sessionId", self._id)
        return self

    @property
    def path(self):
        found = self.world.home.glob(f".claude*/sessions/{self.pid}.json")
        return next(found, self.world.claude_home / f"sessions/{self.pid}.json")

    @property
    def file(self):
        for _ in range(50):
            try:
                return json.loads(self.path.read_text())
            except ValueError:
                time.sleep(0.01)
            except OSError:
                break
        return {}

    @property
    def id(self):
        return self.file.get("sessionId", self._id)

    @property
    def connected(self):
        return bool(self.file.get("bridgeSessionId"))

    @property
    def arguments(self):
        return psutil.Process(self.pid).cmdline()[3:]

    @property
    def transcript(self):
        return next(self.world.home.glob(f".claude*/projects/*/{self.id}.jsonl"))

    def keys_received(self):
        return (self.world.home / f"stand-in/{self.pid}.keys").read_bytes()

    def enters(self):
        return self._states_at("enters")

    def chords(self):
        return self._states_at("chords")

    def _states_at(self, keys):
        path = self.world.home / f"stand-in/{self.pid}.{keys}"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def kill(self, number=signal.SIGKILL):
        os.kill(self.pid, number)
        self.gone()

    def gone(self):
        until(lambda: not running(self.pid), "the session to end")

    def exit(self):
        self.pane.say("/exit")
        self.gone()

    def suspend(self):
        self.pane.keys("C-z")
        until(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED, "it to stop")


def records_of_a_call(tool, given, details=None, call_id="call-1"):
    """What a transcript holds of a tool call, and of its result if there are `details`."""
    call = {"type": "tool_use", "id": call_id, "name": tool, "input": given}
    records = [{"type": "assistant", "message": {"content": [call], "stop_reason": "tool_use"}}]
    if details is not None:
        result = {"type": "tool_result", "tool_use_id": call_id, "content": "Done."}
        records.append({"type": "user", "message": {"content": [result]}, "toolUseResult": details})
    return records


def background_shell(description="the test suite", task="b1"):
    """The state of a stand-in that has replied, and has left a command running."""
    given = {"command": "make test", "description": description}
    records = records_of_a_call("Bash", given, {"backgroundTaskId": task}, f"call-{task}")
    reply = {"type": "assistant", "message": {"content": "It is running."}}
    return {"records": [*records, reply], "status": "shell"}
