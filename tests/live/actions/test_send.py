import json
from datetime import UTC, datetime, timedelta

import pytest

from support.world import until
from tray.actions import keystrokes
from tray.actions.send import send
from tray.actions.wait import WaitOptions
from tray.base.waiting import Cancel
from tray.scanning.machine import Machine


@pytest.mark.parametrize(("age", "ends_as"), [(-0.05, ("done", "Reply.")), (60, ("failed", None))])
def test_a_reply_written_ahead_of_its_prompt_counts_unless_it_is_older(
    world, monkeypatch, age, ends_as
):
    claude = world.claude(say="hello")

    def write_out_of_order(*_, pasted):
        with claude.transcript.open("a") as transcript:
            for role, text, ago in (("assistant", "Reply.", age), ("user", "go", 0)):
                at = (datetime.now(UTC) - timedelta(seconds=ago)).isoformat()
                record = {"type": role, "timestamp": at, "message": {"content": text}}
                transcript.write(json.dumps(record) + "\n")

    monkeypatch.setattr(keystrokes, "submit", write_out_of_order)

    sent = send(Machine(), Cancel(), claude.id, "go", WaitOptions(timeout=20))

    assert (sent.outcome.result, sent.reply) == ends_as


@pytest.mark.parametrize(("key", "got"), [("x", "deploy to stagingx"), ("BSpace", "to stagin")])
def test_a_key_that_joins_the_paste_just_before_enter_is_reported(world, monkeypatch, key, got):
    claude = world.claude()
    # Closer to Enter than any check can see.
    monkeypatch.setattr(keystrokes, "_press", lambda *_: claude.pane.keys(key, "Enter") or True)

    outcome = send(Machine(), Cancel(), claude.id, "deploy to staging").outcome

    assert outcome.result == "failed" and outcome.message.endswith(f'{got}"')
    assert "stagin" not in json.dumps(world.json("log"))


def test_a_paste_that_claude_code_wraps_in_tags_has_arrived_as_it_was_sent(world, monkeypatch):
    claude = world.claude()
    wrapped = '<pasted_content id="0a1f">\ngo\n</pasted_content id="0a1f">'
    monkeypatch.setattr(keystrokes, "submit", lambda *_, pasted: claude.set(say=wrapped))

    assert send(Machine(), Cancel(), claude.id, "go").outcome.result == "done"


@pytest.mark.parametrize(
    ("context", "keys", "submits"),
    [
        ("Chat", {"enter": "chat:newline", "ctrl+enter": "chat:submit"}, b"\x1b[13;5u"),
        ("Global", {"enter": "chat:newline", "ctrl+enter": "chat:submit"}, b"\x1b[13;5u"),
        ("Chat", {"ctrl+enter": "chat:submit"}, b"\r"),
    ],
)
def test_send_uses_the_users_own_submit_key(world, context, keys, submits):
    world.bind(keys, context)
    claude = world.claude()

    assert world.json("send", claude.id, "go", "--wait")["reply"] == "Stand-in reply."
    assert claude.keys_received() == b"\x1b[200~go\x1b[201~" + submits


@pytest.mark.parametrize("command", [("send", "app", "go"), ("reconnect", "--apply")])
def test_nothing_is_pasted_that_no_key_could_submit(world, command):
    world.bind({"enter": "chat:newline"})
    claude = world.claude(link="dropped")

    done = world.cli(*command)

    assert done.returncode == 1 and "Enter does not submit its prompt" in done.stdout
    assert (claude.keys_received(), world.json("status")["sessions"][0]["failed_attempts"]) == (
        b"",
        0,
    )


def test_a_reconnect_is_pasted_and_submitted_with_the_users_own_key(world):
    world.bind({"enter": "chat:newline", "ctrl+enter": "chat:submit"})
    claude = world.claude(link="dropped")

    assert world.cli("reconnect", "--apply").returncode == 0
    until(lambda: claude.connected)


def test_a_prompt_whose_first_line_is_one_letter_that_comes_again_is_submitted(world):
    claude = world.claude(say="hello")

    sent = send(Machine(), Cancel(), claude.id, "a\na")

    assert (sent.outcome.result, sent.outcome.message) == ("done", "the prompt was sent")
