"""No field is lost between two hosts."""

import dataclasses
import json

import pytest

from tray import Absent, Outcome, Session, Verdict
from tray.claude.transcripts.background_work import WorkKind
from tray.model import Activity, BackgroundWork, Link, Result, Turn, json_format
from tray.terminal import Ability

MOMENT = 1_790_000_000.0
_BY_TYPE = {
    "str": "word",
    "int": 2,
    "float": MOMENT,
    "bool": True,
    "Verdict": Verdict.CONNECTED,
    "Link": Link.DROPPED,
    "Activity": Activity.BUSY,
    "Turn": Turn.FINISHED,
    "Result": Result.DONE,
    "Ability": Ability.KEY | Ability.SHOW,
    "tuple[str, ...]": ("a", "b"),
    "tuple[BackgroundWork, ...]": (BackgroundWork(WorkKind.AGENT, "a review", MOMENT),),
    "Observation": None,  # which stays on its host
}
_BY_NAME = {"url": "https://claude.ai/code/session_1", "folder_name": "shop", "host": "box"}


def with_every_field_set(kind):
    values = {
        field.name: _BY_NAME.get(field.name) or _BY_TYPE[field.type.removesuffix(" | None")]
        for field in dataclasses.fields(kind)
    }
    return kind(**values)


@pytest.mark.parametrize(
    ("kind", "write", "read"),
    [
        (
            Session,
            json_format.session_json,
            lambda row: json_format.session_from_json(row, "box", 0),
        ),
        (Absent, json_format.absent_json, lambda row: json_format.absent_from_json(row, "box", 0)),
        (
            Outcome,
            lambda one: json_format.outcomes_json([one])["outcomes"][0],
            lambda row: json_format.outcome_from_json(row, "box"),
        ),
    ],
)
def test_every_attribute_survives_the_journey(kind, write, read):
    sent = with_every_field_set(kind)

    received = read(json.loads(json.dumps(write(sent))))

    assert dataclasses.asdict(received) == dataclasses.asdict(sent)


def test_every_time_is_moved_to_our_clock():
    row = json.loads(json.dumps(json_format.session_json(with_every_field_set(Session))))

    session = json_format.session_from_json(row, "box", 60)

    times = {session.since, session.next_run, session.next_try, session.background[0].since}
    assert times == {MOMENT - 60}


def test_the_log_keeps_no_task():
    assert "task" not in json_format.logged_outcome_json(with_every_field_set(Outcome))


def test_what_an_earlier_release_sends_unmasked_is_masked_here():
    row = {"key": "p1", "detail": "GH_TOKEN=PLANT gh", "last_words": "Use --token PLANT"}

    assert "PLANT" not in repr(json_format.session_from_json(row, "box", 0))
