"""What the real Claude Code writes of prompts and commands, and what we make of that."""

import psutil
import pytest

from support.world import until
from tray import restore, scan
from tray.base.waiting import poll
from tray.claude import prompt_history

BYPASS = "--dangerously-skip-permissions"


def row_of(world, session_id):
    return next(row for row in world.json("sessions")["sessions"] if row["id"] == session_id)


def search(world, text):
    return [prompt["text"] for prompt in world.json("history", text)["prompts"]]


def replies(real, pane, count):
    def has_them():
        lines = real.written(real.file(pane)["sessionId"]).splitlines()
        said = sum('"type":"assistant"' in line and "Lab reply." in line for line in lines)
        return said >= count and real.file(pane)["status"] != "busy"

    until(has_them, pane.screen, 40)


def submit(pane, shown):
    pane.shows(shown)
    until(lambda: pane.keys("Enter") or poll(lambda: shown not in pane.screen(), 2), pane.screen)


def held_in_a_command(world, real, pane):
    """Returns what lets the command end."""
    started, go = world.root / "started", world.root / "go"
    (world.folder("app") / "hold").write_text(
        f"touch {started}; until [ -e {go} ]; do sleep 0.1; done; exit 7"
    )
    real.say(pane, "RUN sh hold")
    until(started.exists, pane.screen)
    return go.touch


def test_a_slash_command_and_a_queued_prompt_are_counted(world, real):
    (world.claude_home / "commands").mkdir()
    (world.claude_home / "commands/ship.md").write_text("Ship $ARGUMENTS")
    pane = real.start(BYPASS)
    real.say(pane, "/model sonnet")
    pane.shows("Set model")
    real.say(pane, "/ship the <b> parser")
    replies(real, pane, 1)
    release = held_in_a_command(world, real, pane)
    real.say(pane, "and the lexer")
    release()
    replies(real, pane, 2)

    row = row_of(world, real.file(pane)["sessionId"])

    assert (row["first_message"], row["turns"]) == ("/ship the <b> parser", 3)
    assert search(world, "<B> PARSER") == ["/ship the <b> parser"]
    assert search(world, "lexer") == ["and the lexer"]


def test_history_finds_a_long_paste_a_shell_command_and_a_prompt_that_died_in_the_queue(
    world, real
):
    pane = real.start(BYPASS)
    paste = "\n".join(f'row\t"{number}" café' for number in range(200))
    world.run("tmux", "load-buffer", "-", input=paste)
    pane.tmux("paste-buffer", "-p")
    submit(pane, "❯\xa0[Pasted text")
    replies(real, pane, 1)
    pane.type("!")
    pane.shows("!\xa0")
    pane.type("echo zebra")
    submit(pane, "!\xa0echo zebra")
    until(lambda: search(world, "zebra") and real.file(pane)["status"] == "idle", pane.screen)
    real.say(pane, "HOLD never SLOW 0")
    until(lambda: "HOLD never SLOW 0" in real.service.prompts, pane.screen)
    real.say(pane, "left waiting")
    session_id = real.file(pane)["sessionId"]
    until(lambda: "left waiting" in real.written(session_id), "the queue to be written")
    psutil.Process(real.file(pane)["pid"]).kill()
    real.service.released.add("never")

    assert search(world, '"150" CAFÉ\nrow\t"151"') == ["[Pasted text #1 +199 lines]"]
    assert search(world, "zebra") == ["!echo zebra"]
    assert search(world, "left waiting") == ["left waiting"]


@pytest.mark.parametrize(
    ("command", "code"), [("true", 0), ("exit 3", 3), ("grep z /dev/null", None)]
)
def test_a_command_has_its_own_exit_code_or_none(world, real, command, code):
    pane = real.start(BYPASS)
    real.say(pane, f"RUN {command}")
    replies(real, pane, 1)

    shown = world.json("show", pane.id)

    assert (shown["command"], shown["exit_code"]) == (command, code)


def test_a_command_that_is_sent_to_the_background_has_no_code_until_it_ends(world, real):
    pane = real.start(BYPASS)
    release = held_in_a_command(world, real, pane)
    pane.shows("to run in background")
    pane.keys("C-b")
    replies(real, pane, 1)

    assert world.json("show", pane.id)["exit_code"] is None
    release()
    until(lambda: world.json("show", pane.id)["exit_code"] == 7, pane.screen)
    assert row_of(world, real.file(pane)["sessionId"])["turns"] == 1


def test_its_history_shows_that_a_removed_transcript_had_messages(world, real):
    pane = real.start()
    scan()
    session_id = real.converse(pane)
    until(lambda: next(prompt_history(), None), "the history to be written")
    world.reboot()
    # Its own cleanup does not run within the time of a test.
    next(world.claude_home.glob(f"projects/*/{session_id}.jsonl")).unlink()

    (outcome,) = restore(apply=True)

    assert outcome.result == "refused" and "cleanupPeriodDays" in outcome.message
