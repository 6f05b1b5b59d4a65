"""Where a session is in its turn, and sending one that was cut off back to work."""

import json
from datetime import UTC, datetime

import pytest

from support.resuming import lose
from support.world import TRAY, until
from tray import restore, scan
from tray.claude import commands


def turns():
    return [session.turn for session in scan().sessions]


def prompts_of(claude):
    records = map(json.loads, claude.transcript.read_text().splitlines())
    return [record["message"]["content"] for record in records if record["type"] == "user"]


def fail(claude):
    error = {"type": "assistant", "isApiErrorMessage": True, "error": "server_error"}
    error |= {"timestamp": datetime.now(UTC).isoformat(), "message": {"content": "API Error: 500"}}
    with claude.transcript.open("a") as transcript:
        transcript.write(json.dumps(error) + "\n")


@pytest.mark.parametrize(
    ("state", "running", "lost"),
    [
        ({}, "idle", None),
        ({"say": "hello"}, "finished", "finished"),
        ({"say": "WORK 600"}, "working", "interrupted"),
        ({"say": "RUN make"}, "waiting", "interrupted"),
    ],
)
def test_each_turn_and_what_a_loss_makes_of_it(world, state, running, lost):
    world.claude(**state)
    (session,) = world.json("status")["sessions"]
    assert session["turn"] == running and session["turn_since"]
    assert world.json("status")["sessions"][0]["turn_since"] == session["turn_since"]

    world.reboot()

    assert world.json("status")["lost"][0]["turn"] == (lost or "idle")


def test_a_turn_that_began_or_ended_after_the_last_scan_is_read_from_the_transcript(world):
    began, ended = world.claude(say="hello"), world.claude(say="WORK 600")
    scan()
    began.set(say="WORK 600")
    ended.set(say="hello")

    world.reboot()

    assert [lost.turn for lost in scan().lost] == ["interrupted", "finished"]


@pytest.mark.macos
def test_a_finished_turn_is_idle_once_someone_has_been_at_its_pane(world):
    typed_at, shown = world.claude(say="hello"), world.claude(say="hello")
    client = world.in_terminal("tmux", "attach", "-t", typed_at.pane.id)
    until(lambda: client.stdin.write(b"\x15") and turns() == ["idle", "finished"], turns)

    world.cli("attach", shown.id)

    assert turns() == ["idle", "idle"]
    shown.set(say="again")
    world.tmux("detach-client", "-s", "work")
    assert turns() == ["idle", "finished"]


def test_one_that_was_cut_off_is_said_to_be_and_is_continued_once_on_request(world):
    world.claude(say="hello")
    cut = lose(world, say="WORK 600")

    assert "1 was cut off mid-turn" in world.cli("resume", "--apply").stdout
    assert "1 needs you" in world.cli("status").stdout
    assert [one["result"] for one in world.json("continue")["outcomes"]] == ["planned"]
    assert prompts_of(cut) == ["WORK 600"]

    both = [world.spawn(TRAY, "continue", "--apply") for _ in range(2)]

    assert [process.wait(60) for process in both] == [0, 0]
    assert prompts_of(cut) == ["WORK 600", commands.CONTINUE_PROMPT]
    assert turns() == ["finished", "finished"]


def test_it_stays_cut_off_through_another_loss_until_something_is_said(world):
    cut = lose(world, say="WORK 600")
    restore(apply=True)
    world.reboot()
    restore(apply=True)
    assert turns() == ["interrupted"]

    world.find(cut.id).set(say="never mind")

    assert turns() == ["finished"]
    assert "not cut off" in world.cli("continue", "--apply", cut.id).stdout


@pytest.mark.parametrize("by_the_setting", [False, True])
@pytest.mark.quick
def test_resume_can_continue_at_once(world, by_the_setting):
    resting, cut = world.claude(say="hello"), lose(world, say="RUN make")
    world.configure(f"continue_interrupted = {str(by_the_setting).lower()}")

    done = world.cli("resume", "--apply", *([] if by_the_setting else ["--continue"]))

    assert done.returncode == 0 and done.stdout.count("; continued") == 1
    assert (prompts_of(resting), prompts_of(cut)) == (
        ["hello"],
        ["RUN make", commands.CONTINUE_PROMPT],
    )


def test_continue_resumes_one_that_has_crashed(world):
    claude = world.claude(say="WORK 600")
    scan()
    claude.kill()

    assert world.cli("continue", "--apply").returncode == 0
    assert prompts_of(world.find(claude.id))[1:] == [commands.CONTINUE_PROMPT]


def test_continue_follows_a_final_api_error_and_spares_a_draft(world):
    claude = world.claude(say="hello", box="wait")
    fail(claude)

    assert "unsent text" in world.cli("continue", "--apply").stdout
    assert claude.keys_received() == b""

    claude.set(box="")
    assert world.cli("continue", "--apply").returncode == 0
    assert prompts_of(claude)[1:] == [commands.CONTINUE_PROMPT]
