import re

from support.world import TRAY, until
from tray import scan


def test_up_with_trust_then_prompts_of_every_shape(world, real):
    (world.home / "new").mkdir()
    (world.home / "new/notes.txt").write_text("x")
    assert "--trust" in world.cli("up", "api", "--cwd", "~/new").stdout
    done = world.cli("up", "api", "--cwd", "~/new", "--trust")
    assert done.returncode == 0, done.stdout
    texts = [
        "hello 日本語",
        "two\nlines",
        "a\nb\nc\nd\ne",
        "wrap me " * 40 + "!",
        "word " * 5000 + "end",
        "path C:\\",
        "read @notes",
    ]

    for text in texts:
        sent = world.json("send", "api", "--wait", input=text)
        assert (sent["outcomes"][0]["result"], sent["reply"]) == ("done", "Lab reply."), sent

    assert all(text in got for text, got in zip(texts, real.service.prompts, strict=True))


def test_wait_returns_at_a_permission_dialog(world, real):
    world.cli("up", "api", "--cwd", world.folder("app"), "--", "--permission-mode", "default")

    sent = world.json("send", "api", "RUN touch approved", "--wait")

    assert sent["activity"] == "gate" and "touch approved" in sent["outcomes"][0]["message"]
    assert "it is waiting at a permission prompt" in world.cli("send", "api", "yes").stdout
    assert not (world.folder("app") / "approved").exists()


def test_wait_succeeds_only_after_a_reply(world, real):
    pane = real.start("--name", "api", "--permission-mode", "default")

    def send_and_wait(prompt):
        assert world.cli("send", "api", prompt).returncode == 0
        return world.spawn(TRAY, "wait", "api")

    for prompt, status in (("hello", 0), ("SLOW 3", 0), ("FAIL", 1)):
        assert send_and_wait(prompt).wait(60) == status
        assert real.file(pane)["status"] == "idle"
    for name, key, status in (("refused", "Escape", 1), ("approved", "Enter", 0)):
        waiting = send_and_wait(f"RUN touch {name}")
        until(lambda: "The session needs you" in waiting.output(), waiting.output)  # noqa: B023
        real.answer(pane, key)
        until(lambda: waiting.poll() is not None, lambda: waiting.output() + pane.screen())  # noqa: B023
        assert waiting.poll() == status, waiting.output()
    assert world.cli("send", "api", "LIMIT", "--wait").returncode == 1
    limited = world.cli("wait", "api", "--timeout", "6")
    assert "usage limit" in limited.stderr and "had not ended" in limited.stdout


def test_send_and_reconnect_with_enter_bound_to_a_new_line(world, real):
    world.bind({"enter": "chat:newline", "ctrl+k ctrl+s": "chat:submit"})
    pane = real.start("--remote-control", "--name", "api")
    real.drop(pane)

    assert world.json("send", "api", "hello", "--wait")["reply"] == "Lab reply."
    done = world.cli("reconnect", "--apply")

    assert "reconnected by pasting" in done.stdout, done.stdout + pane.screen()
    assert real.service.prompts == ["hello"]


def test_a_login_in_a_shell_mends_a_session_whose_login_had_expired(world, real):
    real.say(real.start("--name", "api"), "EXPIRE")
    until(lambda: scan().worst == "needs_login", "the verdict", 60)
    credentials = world.claude_home / ".credentials.json"

    until(lambda: credentials.touch() or scan().worst == "local_only")

    assert world.json("send", "api", "hello", "--wait")["reply"] == "Lab reply."


def test_restart_with_force_at_the_trust_prompt(world, real):
    pane = world.shell()
    pane.say("mkdir ~/new && cd ~/new && claude --name api --permission-mode plan")
    until(lambda: scan().worst == "needs_trust", "the verdict", 60)
    first = scan().sessions[0].pid

    done = world.cli("restart", "--apply", "--force", "api")

    (again,) = scan().sessions
    assert done.returncode == 0 and "it is waiting for you" in done.stdout, done.stdout
    assert (again.pane, again.verdict) == (pane.id, "needs_trust") and again.pid != first
    assert again.observation.invocation.value("--permission-mode") == "plan"


def test_a_prompt_for_a_session_that_has_exited_reaches_no_other(world, real):
    real.start("--name", "payments", "--session-id", "db41e2a0-5c1f-4d57-9a53-0c6f1b7e2d11")
    pane = real.start("--name", "db")
    real.converse(pane)
    world.cli("status")
    real.say(pane, "/exit")
    until(lambda: not real.file(pane), "the exit")

    done = world.cli("send", "db", "drop the staging tables")

    assert done.returncode == 1 and len(real.service.prompts) == 1


def test_an_unnamed_session_its_last_words_and_a_limit_read_plainly(world, real):
    pane = real.start(pane=world.shell(folder="shop"))
    real.converse(pane)
    finished = until(lambda: next((s for s in scan().sessions if s.turn == "finished"), None))
    assert (finished.title, finished.last_words) == ("shop", "Lab reply.")

    real.say(pane, "LIMIT")

    hint = r"shop \(work:0\): It has to wait until \d+(:\d\d)? [ap]m, and then goes on by itself\."
    until(
        lambda: re.search(hint, world.cli("status").stdout), lambda: world.cli("status").stdout, 60
    )
