import pytest

from tray.ledger.record import Ending, Record
from tray.ledger.states import Event, Gone, LostWith, State, advance, next_state

SOON, LATE = Gone(uptime=109, last_sign_of_life=7), Gone(uptime=110, last_sign_of_life=7)
REBOOT = LostWith.RESTART


def record(state):
    return Record("id", "name", "/home", "/cwd", State(state), ending=Ending(left_at=100))


@pytest.mark.parametrize(
    ("state", "evidence", "then"),
    [
        ("running", LATE, "leaving"),
        ("running", SOON._replace(on_purpose=True, lost_with=REBOOT), "closed"),
        ("running", SOON._replace(lost_with=REBOOT, crash="a file"), "lost"),
        ("running", SOON._replace(crash="a file"), "crashed"),
        ("leaving", SOON, "leaving"),
        ("leaving", LATE, "ended"),
        ("leaving", SOON._replace(pane_closed=True), "leaving"),
        ("leaving", LATE._replace(pane_closed=True), "closed"),
        ("leaving", LATE._replace(too_early=True), "leaving"),
        ("leaving", LATE._replace(lost_with=REBOOT), "lost"),
        ("crashed", LATE._replace(on_purpose=True), "crashed"),
        ("crashed", LATE._replace(lost_with=REBOOT), "lost"),
        ("lost", LATE._replace(on_purpose=True), "lost"),
        ("closed", LATE._replace(lost_with=REBOOT), "closed"),
        ("ended", LATE._replace(lost_with=REBOOT), "ended"),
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

    assert (crashed.ending.left_at, crashed.last_seen, crashed.ending.cause) == (109, 7, "first")
    assert advance(crashed, Gone(200, 9, crash="second")) == crashed
