"""The task, the question and the background work, as they are read from a transcript."""

import errno
import json
import time
from datetime import UTC, datetime

import pytest

from support.world import records_of_a_call
from tray.base import files
from tray.claude.session_files import parse_session_file
from tray.claude.transcripts import questions
from tray.claude.transcripts.background_work import WorkReader
from tray.claude.transcripts.conversation import (
    ConversationReader,
    TaskReader,
    TurnSource,
    last_turn_start,
)
from tray.claude.transcripts.state import TranscriptState, TranscriptStateReader

NOON = time.mktime((2026, 12, 1, 12, 0, 0, 0, 0, -1))


@pytest.fixture
def path(world):
    return world.root / "conversation.jsonl"


def write(path, *records, at=NOON):
    path.parent.mkdir(parents=True, exist_ok=True)
    stamp = {"timestamp": datetime.fromtimestamp(at, UTC).isoformat()}
    with path.open("a") as file:
        file.writelines(json.dumps(stamp | one, separators=(",", ":")) + "\n" for one in records)


def prompt(text, **fields):
    return {"type": "user", "message": {"content": text}, **fields}


def report(task, status, summary=""):
    fields = f"<task-id>{task}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>"
    content = f"<task-notification>\n{fields}\n</task-notification>"
    return {"type": "queue-operation", "operation": "enqueue", "content": content}


def shell(task, description="the tests"):
    given = {"command": "make", "description": description}
    return records_of_a_call("Bash", given, {"backgroundTaskId": task}, f"call-{task}")


def asked(path):
    return questions.likeliest_question(
        questions.QuestionReader().read(path, "/src/shop"), None
    ).text


def test_the_task_is_the_first_prompt_until_there_is_a_title(path):
    reader = TaskReader(path)
    assert reader.read() is None
    write(path, prompt("<command-name>/model</command-name>"))
    write(path, prompt("<ide_selection>x</ide_selection>Log in with\nPASSWORD=x"), prompt("More"))
    assert reader.read() == "Log in with PASSWORD=***"

    write(path, {"type": "ai-title", "aiTitle": "Fix the login"})

    assert reader.read() == TaskReader(path).read() == "Fix the login"


@pytest.mark.parametrize(
    ("tool", "given", "question"),
    [
        ("Bash", {"command": "rm -r a\nls", "description": "Tidy up."}, "Tidy up: rm -r a ls"),
        ("Bash", {"command": "GH_TOKEN=x gh repo delete"}, "Run: GH_TOKEN=*** gh repo delete"),
        ("Write", {"file_path": "/src/shop/app/a.py", "content": "x?"}, "Write app/a.py"),
        ("Edit", {"file_path": "/etc/hosts"}, "Edit /etc/hosts"),
        ("ExitPlanMode", {"plan": "# Plan: Port it\n1. Do"}, "Approve the plan: Port it"),
        ("ExitPlanMode", {"plan": "# Plan\n\nPort it"}, "Approve the plan: Port it"),
        ("ExitPlanMode", {}, "Approve the plan"),
        ("AskUserQuestion", {"questions": [{"question": "A?"}, {"question": "B?"}]}, "A? B?"),
        ("mcp__db__query", {"sql": "DROP x"}, 'Use db query: {"sql": "DROP x"}'),
        ("Odd", "no object", "Use Odd"),
    ],
)
def test_the_question_says_what_the_call_would_do(path, tool, given, question):
    write(path, prompt("Go"), *records_of_a_call(tool, given))

    assert asked(path) == question


def test_of_several_calls_the_first_without_a_result_is_asked(path):
    one, two, three = (records_of_a_call("Bash", {"command": n}, {}, n) for n in "abc")
    write(path, *records_of_a_call("Bash", {"command": "cut off"}), prompt("Go"))
    write(path, one[0], two[0], three[0], one[1])

    assert asked(path) == "Run: b"


def test_words_between_two_calls_of_one_reply_do_not_hide_the_first_call(path):
    one, two = (records_of_a_call("Bash", {"command": name}, {}, name)[0] for name in "ab")
    words = {"type": "assistant", "message": {"content": [{"type": "text", "text": "And then:"}]}}
    for event in (one, words, two):
        event["message"]["id"] = "msg_1"
    write(path, prompt("Go"), one, words, two)

    assert asked(path) == "Run: a"


def test_a_call_that_an_earlier_reply_left_open_is_not_asked(path):
    earlier, last = (records_of_a_call("Bash", {"command": name}, {}, name)[0] for name in "ab")
    words = {"type": "assistant", "message": {"content": [{"type": "text", "text": "Now:"}]}}
    earlier["message"]["id"] = "msg_1"
    words["message"]["id"] = last["message"]["id"] = "msg_2"
    write(path, prompt("Go"), earlier, prompt("Continue", isMeta=True), words, last)

    assert asked(path) == "Run: b"


def test_a_subagents_question_is_found_in_its_own_transcript(path):
    write(path, prompt("Go"), *records_of_a_call("Agent", {"prompt": "Review"}))
    inner = records_of_a_call("Bash", {"command": "git push"})[0] | {"isSidechain": True}
    write(path.with_suffix("") / "subagents/agent-1.jsonl", inner)

    assert asked(path) == "Run: git push"


@pytest.mark.parametrize(
    ("then", "left"),
    [
        ([report("b1", "completed")], []),
        ([report("b1", "failed")], []),
        ([report("b1", "killed", "It was stopped by the user")], []),
        (records_of_a_call("TaskStop", {}, {"task_id": "b1", "task_type": "local_bash"}), []),
        ([report("b2", "completed")], ["the tests"]),
        ([prompt("Why " + report("b1", "completed")["content"])], ["the tests"]),
    ],
)
def test_work_is_open_until_its_end_is_reported(path, then, left):
    write(path, *shell("b1"))
    following = WorkReader(path)
    assert [work[:3] for work in following.read()] == [("shell", "the tests", NOON)]

    write(path, *then)

    assert [work.description for work in following.read()] == left
    assert WorkReader(path).read() == following.read()


def test_a_line_that_is_half_written_is_read_once_it_is_whole(path):
    write(path, *shell("b1"))
    whole, reader = path.read_bytes(), WorkReader(path)
    path.write_bytes(whole[:-20])
    assert reader.read() == ()

    with path.open("ab") as file:
        file.write(whole[-20:])

    assert len(reader.read()) == 1


def test_work_is_found_behind_megabytes_of_later_talk(path):
    write(path, *shell("b1", "the server"))
    write(path, *[prompt("x" * 50_000)] * 60, at=NOON + 60)
    reader = WorkReader(path)

    assert reader.read() == ()
    assert [work.description for work in reader.read(far_back_to=NOON - 1)] == ["the server"]


def test_a_schedule_keeps_its_delay_from_round_to_round_until_it_is_deleted(path):
    details = {"id": "c1", "humanSchedule": "", "nextFireAt": (NOON + 3600 + 90) * 1000}
    write(path, *records_of_a_call("CronCreate", {"cron": "0 * * * *", "prompt": "CI?"}, details))
    reader = WorkReader(path)
    assert [(work.description, work.due_at) for work in reader.read()] == [("CI?", NOON + 3690)]

    fired = {"type": "system", "subtype": "scheduled_task_fire", "taskId": "c1"}
    write(path, fired, at=NOON + 3690)
    assert reader.read()[0].due_at == NOON + 7290

    write(path, *records_of_a_call("CronDelete", {"id": "c1"}, {"id": "c1"}, "call-2"))
    assert reader.read() == ()


@pytest.mark.parametrize(
    ("waited", "fields", "source"),
    [
        (0.1, {"promptSource": "queued"}, TurnSource.PHONE),
        (20, {"promptSource": "queued"}, TurnSource.HERE),  # typed during a turn
        (0.1, {"promptSource": "typed"}, TurnSource.HERE),
        (0.1, {"promptSource": "system", "scheduledTaskId": "c1"}, TurnSource.SCHEDULE),
    ],
)
def test_what_set_a_turn_off(path, waited, fields, source):
    write(path, {"type": "queue-operation", "operation": "enqueue", "content": "Go"})
    write(path, prompt("Go", **fields), at=NOON + waited)

    assert last_turn_start(path).source is source


def test_a_read_that_fails_is_repeated_though_the_file_has_not_changed(path, monkeypatch):
    def too_many_open_files(_path):
        raise OSError(errno.EMFILE, "Too many open files")

    file = parse_session_file({"pid": 1, "sessionId": "a", "status": "shell"}, path.parent)
    write(path, prompt("Port the parser"), *shell("b1"))
    state_reader, reader = TranscriptStateReader(path), ConversationReader(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "open_regular", too_many_open_files)
        state_reader.read()
        reader.read(file, TranscriptState(), None)

    conversation = reader.read(file, TranscriptState(), None)

    assert state_reader.read() == TranscriptStateReader(path).read() != TranscriptState()
    assert conversation.task == "Port the parser" and len(conversation.work) == 1
