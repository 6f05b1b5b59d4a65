"""A laptop and a host go on talking while one of the two still runs the last release."""

import base64
import json
import shlex
import sys

import pytest
from contract.release import (
    COMMANDS,
    FILES,
    OUTCOMES,
    STATUS,
    TIME,
    cut_to,
    install,
    misfits,
    recorded,
    write,
)

from support.world import TRAY, until

EXCHANGES = json.loads(recorded("exchanges.json"))
BEGIN, END = "<claude-tray>", "</claude-tray>"
HIDDEN_OPTIONS = {"reconnect": ["--automatic", "--pending", "--may-wait"]}  # only a tray sends them
# A released host: it logs what it is asked, and repeats the answer that it once gave.
SSH = """
import base64, json, sys, time
exchanges, words = json.load(open(sys.argv[1])), sys.argv[-1].split()
name = words[1]
def words_of(line):
    if " remote " in line:
        opened = json.loads(base64.urlsafe_b64decode(line.split()[-1] + "=="))
        return set(opened) - {"--host", "box", "--"}
if name == "remote":
    asked = json.loads(base64.urlsafe_b64decode(words[-1] + "=="))
    name = next(word for word in asked if word not in ("--host", "box"))
    if name not in exchanges:
        name = "button " + name.replace("attach", "show").title()
    wanted = words_of(sys.argv[-1])
    same = (key for key, one in exchanges.items() if words_of(one["line"]) == wanted)
    name = next(same, name)
    name = "refusal" if "nobody" in asked else name
with open(sys.argv[2], "a") as log:
    log.write(json.dumps([sys.argv[3:], sys.stdin.read() if name == "send" else ""]) + "\\n")
answer = exchanges[name]
if name in ("status", "watch"):  # or the laptop would take the host's clock to be far behind
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    answer["stdout"] = json.dumps(json.loads(answer["stdout"]) | {"at": now}) + "\\n"
print("Last login: never", answer["stdout"], sep="\\n", end="", flush=True)
print(answer["stderr"], end="", file=sys.stderr)
while name == "watch":
    time.sleep(1)
    print(answer["stdout"], end="", flush=True)
sys.exit(answer["status"])
"""


def opened(line):
    return json.loads(base64.urlsafe_b64decode(line.split()[-1] + "=="))


def aimed_at(name, target):
    """The command line that this button sent, for another session."""
    line = EXCHANGES[f"button {name}"]["line"]
    envelope = base64.urlsafe_b64encode(json.dumps([*opened(line)[:-1], target]).encode())
    return f"{line.rpartition(' ')[0]} {envelope.decode().rstrip('=')}"


def framed(text):
    first, *lines, last = text.splitlines()
    assert (first, last) == (BEGIN, END)
    return lines


def document(line):
    # A released laptop finds a document among a shell's noise by its first key.
    assert line.startswith('{"format"')
    return json.loads(line)


def answered(name):
    """What the released host said, as a laptop passes it on."""
    text = EXCHANGES[name]["stdout"].removeprefix(BEGIN).replace(END, "")
    text = text.replace('"host": "local"', '"host": "box"')
    return json.loads(text.replace('"name": "local"', '"name": "box"'))


def understood(words):
    """These arguments as a released host reads them: the command, its options, and the rest."""
    command, options, rest, words = "", {}, [], iter(words)
    for word in words:
        if word == "--":
            rest += words
        elif word.startswith("-"):
            name, has_value, value = word.partition("=")
            known = COMMANDS[command][1].split() + HIDDEN_OPTIONS.get(command, [])
            assert f"{name}=" in known or word in known, f"a released host has no {word}"
            options[name] = True if word in known else value if has_value else next(words)
        elif command:
            rest.append(word)
        else:
            command = word
    options.pop("--host", None)
    return command, options, rest


def call(line, given=""):
    return line.split()[:-1], understood(opened(line)), given


class TestAsAHost:
    @pytest.fixture
    def ask(self, world):
        install(world)
        return lambda line, given="": world.run("sh", "-c", line, input=given)

    def test_status_and_watch_speak_of_this_machine_only(self, world, ask):
        calls = world.program("ssh")
        write(world.home / ".config/claude-tray/hosts.json", recorded("hosts.json"))
        world.claude(name="api")
        watch = world.spawn("sh", "-c", EXCHANGES["watch"]["line"])
        status = ask(EXCHANGES["status"]["line"])
        # A released laptop drops the connection after 12 s of silence.
        until(lambda: watch.output().count("\n") >= 2, "a heartbeat", seconds=12)

        for line in (status.stdout, *watch.output().splitlines()[:2]):
            assert misfits(document(line), STATUS | {"at": TIME}) == []
            assert [session["name"] for session in document(line)["sessions"]] == ["api"]
        assert (status.returncode, calls()) == (0, "")

    def test_the_buttons_are_obeyed(self, world, ask):
        def press(name, target):
            done = ask(aimed_at(name, target))
            (line,) = framed(done.stdout)
            assert misfits(document(line), OUTCOMES) == []
            assert (framed(done.stderr), done.returncode) == ([], 0)
            assert [one["result"] for one in document(line)["outcomes"]] == ["done"], name

        world.configure('probe_url = ""')
        links = {"Reconnect": "dropped", "Reconnect automatically": "dropped"}
        links |= {"LastTry": "dropped", "TakeBack": "held", "Restart": "locked"}
        for name, link in links.items():
            world.claude(name=name, say="hello", link=link)
        crashed = world.claude(name="crashed", say="hello")
        keys = {one["name"]: one["key"] for one in world.json("status")["sessions"]}
        crashed.kill()

        for name in links:
            press(name, keys[name])
        press("Dismiss", crashed.id)
        press("Resume", crashed.id)

    def test_every_other_button_is_understood(self, world, ask):
        live = world.claude(say="hello")

        for name in (
            *("PendingReconnect", "CancelReconnect", "Continue", "KeepAsItIs"),
            *("RestartWithItsFlags", "ResumeAnyway", "ResumeInTmux"),
        ):
            answer = document(*framed(ask(aimed_at(name, live.id)).stdout))
            assert misfits(answer, OUTCOMES) == [] and answer["outcomes"], name

    def test_show_attaches_in_the_terminal_without_framing(self, world, ask):
        live = world.claude()
        world.shell()
        (session,) = world.json("status")["sessions"]

        terminal = world.in_terminal(*aimed_at("Show", session["key"]).split())

        until(lambda: world.tmux("list-clients", "-F", "#{pane_id}") == live.pane.id)
        assert BEGIN not in terminal.output()

    def test_typed_commands_run_here_whatever_host_they_name(self, world, ask):
        live = world.claude(name="api")

        sent = ask(EXCHANGES["send"]["line"], EXCHANGES["send"]["stdin"])
        read, refused = (ask(EXCHANGES[name]["line"]) for name in ("read", "refusal"))

        assert document(*framed(sent.stdout))["reply"] == "Stand-in reply."
        assert [enter["box"] for enter in live.enters()] == ["it's 日本語"]
        assert document(*framed(read.stdout))["id"] == live.id
        assert (refused.returncode, framed(refused.stdout)) == (1, [])
        assert "nobody" in framed(refused.stderr)[0]


class TestAsALaptop:
    @pytest.fixture
    def sent(self, world):
        """Returns each `remote` call so far. Any other must be one that a released host knows."""
        script, log = write(world.root / "ssh.py", SSH), write(world.root / "ssh.log", "")
        words = map(str, [sys.executable, "-IS", script, FILES / "exchanges.json", log])
        world.program("ssh", f'exec {shlex.join(words)} "$@"')
        hosts = {"format": 1, "hosts": [{"name": "box", "target": "me@box.invalid"}]}
        write(world.home / ".config/claude-tray/hosts.json", json.dumps(hosts))

        def calls():
            found = []
            for (*_, target, line), given in map(json.loads, log.read_text().splitlines()):
                assert target == "me@box.invalid"
                if line not in (EXCHANGES["status"]["line"], EXCHANGES["watch"]["line"]):
                    found.append(call(line, given))
            return found

        return calls

    def test_status_and_watch_are_read(self, world, sent):
        watch = world.spawn(TRAY, "watch", "--json", "--host", "box")
        until(lambda: '"api"' in watch.output() and watch.output().endswith("\n"), watch.output)
        watched = json.loads(watch.output().splitlines()[-1])

        for name, now in {
            "status": world.json("status", "--host", "box"),
            "watch": watched,
        }.items():
            expected = answered(name)
            del expected["sessions"][0]["hint"]  # which the laptop words for itself
            del expected["at"]
            assert cut_to(now, expected) == expected
        assert sent() == []

    @pytest.mark.parametrize(
        ("name", "line"),
        [
            *((name, f"{name} api") for name in ("explain", "read", "show")),
            *((name, name) for name in ("sessions", "history", "log", "setup")),
            ("send", 'send --wait --timeout 9 api "it\'s 日本語"'),
            ("wait", "wait --timeout 9 api"),
            ("button Continue", "continue --apply {target}"),
            ("button ResumeAnyway", "resume --apply --force {target}"),
            ("button ResumeInTmux", "resume --apply --in-tmux {target}"),
            ("button RestartWithItsFlags", "restart --apply --with-its-flags {target}"),
            ("up", "up api --cwd ~ --trust -- --model 'a b'"),
            ("button LastTry", "reconnect --apply --force --may-wait {target}"),
            ("button Restart", "restart --apply {target}"),
            ("button Resume", "resume --apply {target}"),
            ("button Dismiss", "dismiss {target}"),
        ],
    )
    def test_a_command_is_sent_as_it_was_and_its_answer_is_read(self, world, sent, name, line):
        old = EXCHANGES[name]
        command, *words = shlex.split(line.format(target=opened(old["line"])[-1]))

        done = world.cli("--host", "box", command, "--json", *words)

        assert sent() == [call(old["line"], old["stdin"])]
        assert cut_to(json.loads(done.stdout), answered(name)) == answered(name)
        assert done.returncode == old["status"]

    def test_a_refusal_is_passed_on_without_its_frame(self, world, sent):
        done = world.cli("read", "nobody", "--host", "box")

        assert (done.returncode, done.stdout) == (1, "")
        assert done.stderr.splitlines() == framed(EXCHANGES["refusal"]["stderr"])

    def test_attach_opens_a_terminal_on_the_host(self, world, sent):
        world.configure('terminal = ["env"]')

        assert world.cli("attach", "api", "--host", "box").returncode == 0
        assert until(sent) == [call(EXCHANGES["button Show"]["line"])]

    def test_the_tray_reconnects_and_resumes_there(self, world, sent):
        world.configure('auto_reconnect = true\nresume = "auto"\nprobe_url = ""')
        names = ("button Reconnect automatically", "button Resume")
        expected = [call(EXCHANGES[name]["line"]) for name in names]

        tray = world.start_tray()

        until(lambda: all(one in sent() for one in expected), sent)
        until(lambda: "resumed" in tray.output().lower(), tray.output)
        assert [one for one in sent() if one not in expected] == []

    def test_hosts_are_added_listed_and_removed(self, world, sent):
        assert world.cli("hosts", "remove", "box").returncode == 0
        added = json.loads(world.cli("hosts", "add", "box", "me@box.invalid", "--json").stdout)
        box = {"name": "box", "target": "me@box.invalid", "command": "claude-tray", "state": "up"}

        for found, row in ((added, box), (world.json("hosts"), box | {"sessions": 1})):
            assert cut_to(found, {"format": 1, "hosts": [row]}) == {"format": 1, "hosts": [row]}
        assert sent() == []

    def test_the_released_list_of_hosts_is_read(self, world, sent):
        text = recorded("hosts.json")
        write(world.home / ".config/claude-tray/hosts.json", text)
        rows = [row | {"state": "up"} for row in json.loads(text)["hosts"]]

        assert cut_to(world.json("hosts")["hosts"], rows) == rows
        assert f"{rows[1]['command']} status " in (world.root / "ssh.log").read_text()
