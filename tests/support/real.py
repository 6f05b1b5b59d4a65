"""The real Claude Code in a world, signed in with placeholders to a loopback double."""

import json
import shlex
import subprocess
import time
import uuid

from support.service import ACCOUNT, ORGANIZATION, Service
from support.world import OUTER, leader_of, need, running, unavailable, until
from tray.base.waiting import poll


class Panel:
    """The editor's end of a session."""

    def __init__(self, process):
        self.process = process

    def say(self, text):
        self._write({"type": "user", "message": {"role": "user", "content": text}})

    def request(self, subtype, **fields):
        request = {"subtype": subtype, **fields}
        self._write(
            {"type": "control_request", "request_id": str(uuid.uuid4()), "request": request}
        )

    def _write(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()


class Real:
    def __init__(self, world):
        need("tmux", "openssl")
        if not (OUTER.get("TEST_SEALED") and OUTER.get("TEST_CLAUDE")):
            unavailable("the real Claude Code runs only under tests/run, with npm and namespaces")
        self.world, self.service = world, Service(world.root)
        self.install(OUTER["TEST_CLAUDE"])
        variables = {
            "HTTPS_PROXY": f"http://127.0.0.1:{self.service.server_port}",
            "NODE_EXTRA_CA_CERTS": str(self.service.certificate),
            "DISABLE_AUTOUPDATER": "1",
        }
        world.setenv(**variables)
        # A terminal that claude-tray starts does not inherit these, so its shells set them.
        exports = "".join(f"export {name}={value}\n" for name, value in variables.items())
        for start_up_file in (".profile", ".bashrc"):
            with (world.home / start_up_file).open("a") as file:
                file.write(exports)
        token = {"accessToken": "placeholder", "refreshToken": "placeholder"}
        token |= {"expiresAt": int(time.time() + 9e6) * 1000, "subscriptionType": "max"}
        token["scopes"] = ["user:inference", "user:profile", "user:sessions:claude_code"]
        state = {"hasCompletedOnboarding": True, "remoteDialogSeen": True}
        state["oauthAccount"] = {"accountUuid": ACCOUNT, "organizationUuid": ORGANIZATION}
        state["projects"] = {str(world.home / "work"): {"hasTrustDialogAccepted": True}}
        world.claude_home.mkdir(exist_ok=True)
        (world.claude_home / ".credentials.json").write_text(json.dumps({"claudeAiOauth": token}))
        (world.claude_home / "settings.json").write_text(
            '{"skipDangerousModePermissionPrompt":true}'
        )
        (world.home / ".claude.json").write_text(json.dumps(state))

    def install(self, program):
        """Make this program the `claude` on PATH."""
        (self.world.root / "bin/claude").unlink()
        (self.world.root / "bin/claude").symlink_to(program)

    def trust(self, folder):
        path = self.world.home / ".claude.json"
        state = json.loads(path.read_text())
        state["projects"][str(folder)] = {"hasTrustDialogAccepted": True}
        path.write_text(json.dumps(state))

    def file(self, pane):
        files = self.world.session_files().values()
        if not pane.id.startswith("%"):
            return next((f for f in files if leader_of(f["pid"]) == pane.pid), {})
        return next((f for f in files if f.get("tmux", "").endswith(f".{pane.id}")), {})

    def start(self, *flags, pane=None, under=""):
        pane = pane or self.world.shell()
        pane.say(f"{under} {shlex.join(['claude', *flags])}".strip())
        until(lambda: self.file(pane) and "❯\xa0" in pane.screen(), pane.screen, 60)
        if "--remote-control" in flags:
            until(lambda: self.connected(pane) and "/rc" in pane.screen(), "a connection", 60)
        return pane

    def say(self, pane, text):
        def has_left_the_box():
            if f"❯\xa0{text}" not in pane.screen() or (pid and not running(pid)):
                return True
            pane.say("")  # one that follows the text too closely is taken for a newline
            time.sleep(0.5)
            return False

        pid = self.file(pane).get("pid")
        pane.type(text)
        pane.shows(f"❯\xa0{text}")
        until(has_left_the_box, "the prompt to be sent")

    def call(self, pane, tool, **arguments):
        """Have the session call one tool. A paste, since a long line would wrap as it is typed."""
        name = f"call-{uuid.uuid4().hex}"
        self.world.tmux("set-buffer", "-b", name, f"TOOL {tool} {json.dumps(arguments)}")
        asked = len(self.service.prompts)
        pane.tmux("paste-buffer", "-dp", "-b", name)
        until(lambda: "❯\xa0TOOL" in pane.screen() or "[Pasted" in pane.screen(), pane.screen)

        def has_arrived():
            pane.keys("Enter")
            return poll(lambda: len(self.service.prompts) > asked, 5)

        until(has_arrived, pane.screen)

    def in_editor(self, *flags, entrypoint="claude-vscode"):
        """Start a session as VS Code's panel does."""
        streams = "--input-format stream-json --output-format stream-json --verbose"
        argv = ["claude", *streams.split(), "--permission-prompt-tool", "stdio", *flags]
        script = f"cd {self.world.folder('app')} && exec {shlex.join(argv)}"
        variables = {"CLAUDE_CODE_ENTRYPOINT": entrypoint}
        process = self.world.spawn("sh", "-c", script, env=variables, stdin=subprocess.PIPE)
        files = self.world.session_files
        until(lambda: process.pid in (one["pid"] for one in files().values()), process.output, 60)
        return Panel(process)

    def answer(self, pane, key, has_closed=None):
        """A new dialog ignores keys. They are spaced out, since a double Escape opens Rewind."""

        def is_taken():
            pane.keys(key)
            return poll(has_closed or (lambda: self.file(pane)["status"] != "waiting"), 4)

        until(is_taken, pane.screen)

    def converse(self, pane):
        """Give the session one turn, without which it cannot be resumed, and return its id."""
        self.say(pane, "hello")
        pane.shows("Lab reply.")
        session_id = self.file(pane)["sessionId"]
        pattern = f"projects/*/{session_id}.jsonl"
        transcript = until(lambda: next(self.world.claude_home.glob(pattern), None), "a transcript")
        until(lambda: "Lab reply." in transcript.read_text(), "the reply to be written")
        return session_id

    def written(self, session_id):
        paths = self.world.claude_home.glob(f"projects/*/{session_id}.jsonl")
        return "".join(path.read_text() for path in paths)

    def written_in(self, pane):
        """Whether a session file names the pane, whatever pid it gives."""
        files = self.world.claude_home.glob("sessions/*.json")
        return any(f'.{pane.id}"' in path.read_text() for path in files)

    @property
    def version(self):
        return tuple(map(int, self.world.run("claude", "--version").stdout.split()[0].split(".")))

    def connected(self, pane):
        return bool(self.file(pane).get("bridgeSessionId"))

    def drop(self, *panes, then="ok"):
        """Cut Remote Control until these panes have given up."""
        until(lambda: self.service.streams >= len(panes), "the event streams")
        self.service.mode = "http404"
        until(
            lambda: all(self.file(p).get("bridgeSessionId", 1) is None for p in panes),
            "the drop",
            60,
        )
        self.service.mode = then
