import json
import tracemalloc

import pytest

from tray import claude


def user(content, **more):
    return {"type": "user", "message": {"role": "user", "content": content}, **more}


def assistant(*blocks):
    return {"type": "assistant", "message": {"role": "assistant", "content": list(blocks)}}


def call(name="Bash", **given):
    return assistant({"type": "tool_use", "id": "t1", "name": name, "input": given})


def result(text, **more):
    return user([{"type": "tool_result", "tool_use_id": "t1", "content": text, **more}])


def said(text):
    return assistant({"type": "text", "text": text})


def echo(name, arguments="", *, to_the_model=False):
    tags = [f"<command-name>/{name}</command-name>", f"<command-message>{name}</command-message>"]
    lines = [*(tags[::-1] if to_the_model else tags), f"<command-args>{arguments}</command-args>"]
    return user("\n".join(lines))


def queue(operation, content=None, **more):
    return {"type": "queue-operation", "operation": operation, "content": content, **more}


def attached(prompt, mode="prompt"):
    attachment = {"type": "queued_command", "prompt": prompt, "commandMode": mode}
    return {"type": "attachment", "attachment": attachment}


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def report(summary, task="b1"):
    inside = f"<task-id>{task}</task-id><summary>Background command {summary}</summary>"
    return f"<task-notification>{inside}</task-notification>"


def history(world, *records):
    world.claude_home.mkdir(exist_ok=True)
    lines = (json.dumps({"timestamp": 1000, "sessionId": "abc-1"} | one) for one in records)
    (world.claude_home / "history.jsonl").write_text("\n".join(lines) + "\n")


def search(text):
    return [prompt.text for prompt in claude.prompt_history(containing=text)]


def transcript(world, *records, name="abc-1", slug="-work-app"):
    path = world.claude_home / f"projects/{slug}/{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_a_summary_counts_only_the_users_own_prompts(world):
    path = transcript(
        world,
        user("<command-name>/model</command-name>", cwd="/w", timestamp="2026-01-01T00:00:00Z"),
        user("first", forkedFrom={"sessionId": "origin"}),
        call(command="ls"),
        result("x"),
        user("a subagent's", isSidechain=True),
        {"type": "custom-title", "customTitle": "Mine"},
        {"type": "ai-title", "aiTitle": "Theirs"},
        user([{"type": "text", "text": "second"}], timestamp="2026-01-01T00:01:00Z"),
    )

    summary = claude.summarize(path)

    assert (summary.title, summary.first_message, summary.turns) == ("Mine", "first", 2)
    assert (summary.cwd, summary.forked_from, summary.size) == ("/w", "origin", path.stat().st_size)
    assert summary.updated_at - summary.started_at == 60
    assert len(list(claude.iter_events(path))) == 8


@pytest.mark.parametrize(
    ("ending", "code", "line"),
    [
        ([], None, "It was running Bash: make"),
        (
            [result("Exit code 3\nboom", is_error=True)],
            3,
            "It had just run Bash: make (exit code 3)",
        ),
        (
            [result("Exit code 9 is a string", is_error=False), said("Done.")],
            0,
            "Its last reply: Done.",
        ),
    ],
)
def test_a_post_mortem_says_what_it_was_doing(world, ending, code, line):
    found = claude.post_mortem(transcript(world, said("Building."), call(command="make"), *ending))

    assert (found.last_tool, found.command, found.exit_code) == ("Bash", "make", code)
    assert str(found) == line and not found.interrupted


def test_a_call_with_only_nested_input_has_no_command(world):
    asked = call(questions=[{"question": "Which?"}])

    assert claude.post_mortem(transcript(world, asked)).command is None


def test_the_interrupt_marker_counts_only_at_the_end(world):
    marker = user([{"type": "text", "text": "[Request interrupted by user]"}])

    assert claude.post_mortem(transcript(world, said("a"), marker)).interrupted
    assert not claude.post_mortem(transcript(world, marker, user("go"), said("a"))).interrupted


def test_a_huge_transcript_is_read_in_little_memory(world):
    path = transcript(world, user("first", cwd="/w"))
    block = "".join(json.dumps(r) + "\n" for r in [call(command="ls"), result("x" * 2**20)])
    with path.open("a") as file:
        file.writelines([block] * 200 + [json.dumps(said("The end.")) + '\n{"type":"us'])

    tracemalloc.start()
    found, summary = claude.post_mortem(path), claude.summarize(path)
    events, peak = sum(1 for _ in claude.iter_events(path)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (found.final_reply, summary.turns, events) == ("The end.", 1, 402)
    assert summary.size > 200 * 2**20 and peak < 20 * 2**20


@pytest.mark.parametrize("name", ["my-app.v2/.hidden", "日本 語_😀", "long/" * 50 + "x"])
def test_a_slug_decodes_to_the_folder_that_exists(world, name):
    folder = world.folder(name)

    assert claude.decode_slug(claude.encode_slug(folder)) == str(folder)


def test_a_slug_with_no_folder_is_guessed():
    assert claude.decode_slug("-no-such--place") == "/no/such/.place"


def test_history_is_searched_in_any_case_and_in_pastes(world):
    world.claude_home.mkdir()
    prompts = [
        {"display": "Fix the STRASSE", "timestamp": 1000, "sessionId": "a"},
        {"display": 5},
        {"display": "[Pasted]", "timestamp": 2000, "pastedContents": {"1": {"content": "straße"}}},
        {"display": "other", "timestamp": 3000},
    ]
    (world.claude_home / "history.jsonl").write_text("\r\n".join(map(json.dumps, prompts)))

    found = world.json("history", "Strasse")["prompts"]

    assert [prompt["text"] for prompt in found] == ["[Pasted]", "Fix the STRASSE"]
    assert "No prompt contains" in world.cli("history", "zebra").stdout


def test_remote_control_at_startup_is_read_through_a_bom(world):
    assert not claude.remote_control_at_startup()
    world.claude_home.mkdir()
    (world.claude_home / "settings.json").write_text('\ufeff{"remoteControlAtStartup": true}')

    assert claude.remote_control_at_startup()


def test_sessions_show_and_resume_reach_any_conversation(world):
    folder = str(world.folder("old"))
    records = user("\x1b[31m[bold]hi", cwd=folder), call(command="make"), result("Exit code 2")
    transcript(world, *records, name="past-1", slug=claude.encode_slug(folder))
    transcript(world, user("x"), name="past-2")
    live = world.claude(say="hello")

    states = {row["id"]: row["state"] for row in world.json("sessions")["sessions"]}
    assert states == {"past-1": "past", "past-2": "past", live.id: "live"}
    assert "\ufffd[31m[bold]hi" in world.cli("sessions").stdout
    assert world.json("show", "PAST-1")["exit_code"] == 2
    assert "ambiguous" in world.cli("show", "past").stderr
    assert [file.is_live for file in claude.list_session_files()] == [True]

    assert world.cli("resume", "--apply", "past-1").returncode == 0
    assert world.find("past-1").file["cwd"] == folder


def test_every_public_reader_can_be_imported():
    assert all(callable(getattr(claude, name)) for name in claude.__all__)


OPENED = "<ide_opened_file>The user opened the file a.py in the IDE.</ide_opened_file>"
SELECTED = "<ide_selection>The user selected the lines 1 to 2:\n<b>\n</ide_selection>"
OUTPUT = user("<local-command-stdout>Set model</local-command-stdout>")
OPENINGS = {
    "a command for the model": ([echo("ship", "a <b>", to_the_model=True)], "/ship a <b>", 1),
    "a command that got a reply": ([echo("review"), said("Fine.")], "/review", 1),
    "a local command": ([echo("model", "opus"), OUTPUT, user("go"), said("Ok.")], "go", 1),
    "only a local command": ([echo("clear"), OUTPUT], None, 0),
    "a shell command that got a reply": (
        [user("<bash-input>ls</bash-input>"), said("A")],
        "!ls",
        1,
    ),
    "a compaction": ([user("go"), user("/compact now"), echo("compact", "now")], "go", 1),
    "an open file": ([user(blocks(OPENED, "fix it"))], "fix it", 1),
    "context on both sides": ([user(f"{OPENED}{SELECTED} fix it\n{SELECTED}")], "fix it", 1),
    "context on its own": ([user(OPENED), user("fix it")], "fix it", 1),
    "context ahead of a command": (
        [user(blocks(OPENED, echo("ship", to_the_model=True)["message"]["content"]))],
        "/ship",
        1,
    ),
    "a reminder": ([user(blocks("<system-reminder>x</system-reminder>", "go"))], "go", 1),
    "a marked paste": ([user('<pasted_content id="1">log</pasted_content id="1">')], "log", 1),
    "markup of the user's": ([user("<div> and <ide_selection>?")], "<div> and <ide_selection>?", 1),
}
QUEUES = {
    "joins the turn": ([queue("enqueue", "b"), queue("remove", "b"), attached("b")], 2),
    "is only attached": ([queue("enqueue", "b"), attached(blocks("b"))], 2),
    "only leaves the queue": ([queue("enqueue", "b"), queue("remove")], 2),
    "waits for the next turn": ([queue("enqueue", "b"), queue("dequeue"), user("b")], 2),
    "is there twice": ([queue("enqueue", "b")] * 2 + [queue("dequeue"), user("b")] * 2, 3),
    "is never taken up": ([queue("enqueue", "b")], 2),
    "is taken back": ([queue("enqueue", "b"), queue("popAll", "b")], 1),
    "is a local command": ([queue("enqueue", "/model"), queue("dequeue"), echo("model")], 1),
    "is a task's report": (
        [
            queue("enqueue", report("x")),
            queue("remove"),
            attached(report("x"), "task-notification"),
        ],
        1,
    ),
}


@pytest.mark.parametrize("name", OPENINGS)
def test_a_conversation_goes_by_the_users_own_first_words(world, name):
    records, first, turns = OPENINGS[name]
    start = {"type": "system", "cwd": "/w", "timestamp": "2026-01-01T00:00:00Z"}

    summary = claude.summarize(transcript(world, start, *records))

    assert (summary.first_message, summary.turns) == (first, turns)
    assert (first or "") in world.cli("sessions").stdout


@pytest.mark.parametrize("name", QUEUES)
def test_a_prompt_that_is_typed_during_a_turn_counts_once(world, name):
    records, turns = QUEUES[name]
    first = user("a", cwd="/w", timestamp="2026-01-01T00:00:00Z")

    assert claude.summarize(transcript(world, first, *records)).turns == turns


@pytest.mark.parametrize(("leaves", "title"), [(["far"], None), (["m2", "m1", "far"], "Of m2")])
def test_only_a_summary_of_this_conversation_is_its_title(world, leaves, title):
    summaries = [{"type": "summary", "summary": f"Of {leaf}", "leafUuid": leaf} for leaf in leaves]
    messages = user("go far", uuid="m1", parentUuid="far"), said("Done.") | {"uuid": "m2"}

    assert claude.summarize(transcript(world, *summaries, *messages)).title == title


def ran(text="", **details):
    return result(text, is_error=False) | ({"toolUseResult": details} if details else {})


MOVED = ran("Command was manually backgrounded by user with ID: b1.")
ENDINGS = {
    "still runs": ([ran(backgroundTaskId="b1")], None),
    "was moved, by its words alone": ([MOVED], None),
    "failed there": ([MOVED, user(report('"make" failed with exit code 7'))], 7),
    "ended during a turn": ([MOVED, attached(report('"make" completed (exit code 0)'), "task")], 0),
    "ended unheard": ([MOVED, queue("enqueue", report('"x" completed (exit code 1: None)'))], 1),
    "was stopped": ([MOVED, user(report('"echo exit code 3" was stopped'))], None),
    "is not the one that ended": ([MOVED, user(report('"x" failed with exit code 7', "b2"))], None),
    "found nothing": ([ran(returnCodeInterpretation="No matches found")], None),
    "was cut off": ([ran(interrupted=True)], None),
    "only prints such words": ([ran(MOVED["message"]["content"][0]["content"], stdout="C")], 0),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_command_has_its_own_exit_code_or_none(world, name):
    records, code = ENDINGS[name]
    path = transcript(world, call(command="make"), *records, said("Done."))

    assert claude.post_mortem(path).exit_code == code


@pytest.mark.parametrize(
    "text", ['SAY "CAFE\u0301"', "line\tone\r\nline two", "back\\slash", "see first", "two now"]
)
def test_history_finds_any_part_of_a_long_paste(world, text):
    pastes = {"1": {"contentHash": "ab12"}, "2": {"contentHash": "../history"}, "3": {"id": 3}}
    history(world, {"display": "see [Pasted text #1 +3 lines] now", "pastedContents": pastes})
    (world.claude_home / "paste-cache").mkdir()
    paste = "first\n" + "x" * 2000 + ' say "café" back\\slash\nline    one\nline two'
    (world.claude_home / "paste-cache/ab12.txt").write_text(paste)

    (prompt,) = world.json("history", text)["prompts"]

    assert prompt["pasted"] == [paste]
    assert 'say "café"' in world.cli("history", "CAFÉ").stdout


def test_history_adds_what_only_a_transcript_has_and_nothing_twice(world):
    def at(second):
        return {"timestamp": f"1970-01-01T00:01:{second:02}Z"}

    long = "port " + "x" * 2000 + " needle"
    history(
        world,
        {"display": "port listed", "timestamp": 61_000},
        {"display": "port [Pasted text #1]", "timestamp": 70_000},
    )
    transcript(
        world,
        queue("enqueue", "port listed", **at(1)),
        attached("port listed"),
        user(long, **at(10)),
        user(blocks(OPENED, "port in an editor"), entrypoint="claude-vscode", **at(20)),
        queue("enqueue", "port unsent", **at(30)),
        queue("enqueue", report("port"), **at(40)),
    )

    assert search("PORT") == [
        "port unsent",
        "port in an editor",
        "port [Pasted text #1]",
        "port listed",
    ]
    assert search("needle") == [long] and search("a.py") == []


@pytest.mark.parametrize("command", ["show", "resume"])
def test_an_id_from_the_history_whose_transcript_was_removed_is_said_to_be_that(world, command):
    history(world, {"display": "port it", "sessionId": "abcd-1"})
    (world.claude_home / "settings.json").write_text('{"cleanupPeriodDays": 7}')

    done = world.cli(command, "abcd")

    assert done.returncode == 1 and "7 days (cleanupPeriodDays)" in done.stdout + done.stderr
