import pytest

from tray.ledger.record import Record
from tray.ledger.states import Event, Gone, State, advance, next_state

SOON, LATE = Gone(uptime=101, last_sign=7), Gone(uptime=105, last_sign=7)


def record(state):
    return Record("id", "name", "/home", "/cwd", State(state), left_at=100)


@pytest.mark.parametrize(
    ("state", "evidence", "then"),
    [
        ("running", LATE, "leaving"),
        ("running", SOON._replace(on_purpose=True, with_everything=True), "closed"),
        ("running", SOON._replace(with_everything=True, crash="a file"), "lost"),
        ("running", SOON._replace(crash="a file"), "crashed"),
        ("leaving", SOON, "leaving"),
        ("leaving", LATE, "ended"),
        ("leaving", LATE._replace(blind=True), "leaving"),
        ("leaving", LATE._replace(with_everything=True), "lost"),
        ("crashed", LATE._replace(on_purpose=True), "crashed"),
        ("crashed", LATE._replace(with_everything=True), "lost"),
        ("lost", LATE._replace(on_purpose=True), "lost"),
        ("closed", LATE._replace(with_everything=True), "closed"),
        ("ended", LATE._replace(with_everything=True), "ended"),
        ("lost", Event.DISMISSED, "closed"),
        ("crashed", Event.DISMISSED, "closed"),
        ("running", Event.DISMISSED, "running"),
        ("running", Event.LEFT, "closed"),
        ("running", Event.RESTART_FAILED, "crashed"),
        *((state, Event.SEEN_RUNNING, "running") for state in State),
    ],
)
def test_the_next_state(state, evidence, then):
    assert next_state(record(state), evidence) == then


def test_a_record_keeps_the_moment_at_which_it_left_and_the_first_cause():
    crashed = advance(record("running"), SOON._replace(crash="first"))

    assert (crashed.left_at, crashed.last_seen, crashed.cause) == (101, 7, "first")
    assert advance(crashed, Gone(200, 9, crash="second")) == crashed
