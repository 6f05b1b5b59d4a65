"""The same tests, on this machine and over ssh."""

import json
import stat

import psutil
import pytest

from support.world import until


def prompts(claude):
    records = map(json.loads, claude.transcript.read_text().splitlines())
    return [record["message"]["content"] for record in records if record["type"] == "user"]


def test_read_prints_the_screen(at):
    at.there.claude(name="api", box="half a thought")

    assert "half a thought" in at.cli("read", "api").stdout
    assert at.cli("read", "nobody").returncode == 1


def test_prompts_arrive_whole(at):
    claude = at.there.claude(name="api")
    texts = [
        "it's $(x) #{y} `z`; 日本語",
        "two\nlines",
        "a\n\nb\nc\nd",
        "wrap me " * 40 + "!",
        "x" * 200_000,
    ]

    assert at.cli("send", "--", "api", "--not-a-flag").returncode == 0
    for text in texts:
        done = at.cli("send", "api", input=text.replace("\n", "\r\n") + "\n")
        assert done.returncode == 0, done.stdout

    assert prompts(claude) == ["--not-a-flag", *texts]
    assert "wrap me" not in json.dumps(at.json("log"))


def test_every_other_state_is_refused_by_name(at):
    states = {
        "busy": {"status": "busy"},
        "gate": {"question": "Go?"},
        "unauth": {"link": "logged_out"},
        "unknown": {"box": "draft"},
    }
    why = {
        "busy": "it is working",
        "gate": "it is waiting at a permission prompt",
        "unauth": "it is logged out",
        "unknown": "the prompt holds unsent text",
    }
    for name, state in states.items():
        claude = at.there.claude(name=name, **state)

        done = at.cli("send", name, "hello")

        assert done.returncode == 1 and f"was not sent the prompt: {why[name]}" in done.stdout
        assert claude.keys_received() == b""


def test_text_that_is_no_prompt_is_refused(at):
    claude = at.there.claude(name="api")

    for text in ("!rm x", " /exit", "exit", "a\x1b[201~\rb", "  "):
        assert at.cli("send", "api", text).returncode == 2

    assert claude.keys_received() == b""


def test_wait_returns_when_the_turn_ends_or_needs_a_human(at):
    at.there.claude(name="api"), at.there.claude(name="slow")

    ended = at.json("send", "api", "WORK 1.5", "--wait")
    asking = at.json("send", "api", "RUN make", "--wait")
    overdue = at.cli("send", "slow", "WORK 500", "--wait", "--timeout", "0.5")

    assert (ended["activity"], ended["reply"]) == ("ready", "Stand-in reply.")
    assert asking["activity"] == "gate" and "Run: make" in asking["outcomes"][0]["message"]
    assert overdue.returncode == 1 and "had not ended" in overdue.stdout


def test_up_creates_leaves_be_and_relaunches(at):
    folder = at.there.folder("it's here")

    def up():
        (outcome,) = at.json("up", "api", "--cwd", folder, "--", "--model", "a b")["outcomes"]
        return outcome

    created = up()
    claude = at.there.find(created["id"])
    assert (created["result"], claude.arguments) == ("done", ["--name", "api", "--model", "a b"])
    assert up()["result"] == "skipped" and len(at.there.stand_ins()) == 1

    claude.set(say="hello").kill()
    claude.pane.shows("Killed")
    assert (up()["id"], at.there.find(claude.id).pane.id) == (claude.id, claude.pane.id)


def test_up_accepts_the_trust_prompt_only_when_told_to(at):
    (at.there.folder("new") / ".untrusted").touch()

    refused = at.cli("up", "api", "--cwd", "~/work/new")
    claude = at.there.only_stand_in(None)
    assert refused.returncode == 1 and "--trust" in refused.stdout
    assert claude.keys_received() == b""

    assert at.cli("up", "api", "--cwd", "~/work/new", "--trust").returncode == 0
    assert claude.keys_received() == b"\x1b[B\r"


def test_up_answers_no_other_dialog(at):
    claude = at.there.claude(name="api", question="Trust this folder?")

    at.cli("up", "api", "--trust")

    assert claude.keys_received() == b""


def test_restart_keeps_the_conversation_and_needs_force_when_busy(at):
    claude = at.there.claude("--verbose", name="api", say="WORK 500")

    assert at.cli("restart", "api", "--apply").returncode == 1
    assert at.cli("restart", "api", "--apply", "--force").returncode == 0

    assert at.there.find(claude.id).arguments == ["--resume", claude.id, "--verbose"]


def test_attach_takes_over_the_terminal(at):
    claude = at.there.claude(name="api")
    at.there.shell()

    at.in_terminal("attach", "api")

    until(lambda: at.there.tmux("list-clients", "-F", "#{pane_id}") == claude.pane.id)


@pytest.mark.parametrize(("code", "said"), [(b"abc\r", "Logged in."), (b"\r", "did not work")])
def test_reauth_runs_the_login_and_checks_it(at, code, said):
    terminal = at.in_terminal("reauth")
    until(lambda: "Paste code here" in terminal.output(), terminal.output)

    terminal.stdin.write(code)

    assert terminal.wait(30) == (said != "Logged in.") and said in terminal.output()


def test_a_long_lived_token_is_private_and_reaches_only_the_session(at):
    token = "placeholder-typed-token"
    terminal = at.in_terminal("reauth", "--setup-token")
    until(lambda: "Paste the token" in terminal.output(), terminal.output)
    terminal.stdin.write(f"{token}\r".encode())
    assert terminal.wait(30) == 0 and token not in terminal.output()

    (outcome,) = at.json("up", "api", "--cwd", "~")["outcomes"]

    process = psutil.Process(at.there.find(outcome["id"]).pid)
    assert process.environ()["CLAUDE_CODE_OAUTH_TOKEN"] == token
    assert token not in str(
        (process.cmdline(), process.parent().cmdline(), process.parent().environ())
    )
    (holder,) = (
        p for p in at.there.home.rglob("*") if p.is_file() and token.encode() in p.read_bytes()
    )
    assert stat.S_IMODE(holder.stat().st_mode) == 0o600


def test_no_token_where_remote_control_is_in_use(at):
    at.there.claude("--remote-control")

    done = at.cli("reauth", "--setup-token")

    assert done.returncode == 1 and "would break Remote Control" in done.stderr
