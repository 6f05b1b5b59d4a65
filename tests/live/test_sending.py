import json
from datetime import UTC, datetime, timedelta

import pytest

from tray.actions import keystrokes
from tray.actions.send import send
from tray.base.waiting import Cancel
from tray.scanning.machine import Machine


@pytest.mark.parametrize(("age", "ends_as"), [(0, ("done", "Reply.")), (60, ("failed", None))])
def test_a_reply_written_ahead_of_its_prompt_counts_unless_it_is_older(
    world, monkeypatch, age, ends_as
):
    claude = world.claude(say="hello")

    def write_out_of_order(*_):
        with claude.transcript.open("a") as transcript:
            for role, text, ago in (("assistant", "Reply.", age), ("user", "go", 0)):
                at = (datetime.now(UTC) - timedelta(seconds=ago)).isoformat()
                record = {"type": role, "timestamp": at, "message": {"content": text}}
                transcript.write(json.dumps(record) + "\n")

    monkeypatch.setattr(keystrokes, "submit", write_out_of_order)

    sent = send(Machine(), Cancel(), claude.id, "go", wait=True, timeout=3 if age else 20)

    assert (sent.outcome.result, sent.reply) == ends_as
