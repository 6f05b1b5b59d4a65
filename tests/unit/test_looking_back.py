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
    assert "No prompt holds" in world.cli("history", "zebra").stdout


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
