import time

import pytest

from tray import RateGuard
from tray.base.errors import Refused
from tray.model import Memory


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


def attempt(clock, memory=None, **how):
    return RateGuard(clock=clock).claim("p1-1", memory or Memory(), time.time(), **how)


@pytest.mark.parametrize(("automatic", "interval"), [(False, 30), (True, 600)])
def test_attempts_keep_their_distance(clock, automatic, interval):
    attempt(clock)
    clock.now += interval - 1
    with pytest.raises(Refused, match="try again in 1 s"):
        attempt(clock, automatic=automatic)

    clock.now += 1
    assert attempt(clock, automatic=automatic)


def test_a_third_attempt_needs_force_and_is_never_automatic(clock):
    for _ in range(2):
        attempt(clock)
        clock.now += 600

    for how in ({}, {"automatic": True, "force": True}):
        with pytest.raises(Refused, match="2 attempts have failed"):
            attempt(clock, **how)
    assert attempt(clock, force=True)


def test_the_users_attempts_and_ours_add_up_and_none_counts_twice(clock):
    attempt(clock)
    ours_in_the_transcript, theirs = time.time() + 0.3, time.time() - 100
    clock.now += 30

    RateGuard(clock=clock).check("p1-1", Memory(attempts=(ours_in_the_transcript,)))
    with pytest.raises(Refused, match="2 attempts"):
        attempt(clock, Memory(attempts=(theirs,)))


def test_a_new_drop_has_a_new_budget(clock):
    for _ in range(2):
        attempt(clock)
        clock.now += 30

    assert attempt(clock, Memory(up_at=time.time()))


def test_an_attempt_taken_back_costs_nothing(clock):
    attempt(clock)()

    assert attempt(clock)


def test_a_clock_that_steps_back_does_not_hold_the_guard(clock):
    attempt(clock)
    clock.now -= 86400

    assert attempt(clock)


def test_the_wait_that_remains_counts_down_to_the_next_attempt(clock):
    guard = RateGuard(clock=clock)
    assert guard.wait_remaining("p1-1") == 0

    attempt(clock)
    clock.now += 10

    assert [guard.wait_remaining("p1-1", automatic=way) for way in (False, True)] == [20, 590]
    assert guard.wait_remaining("another") == 0
    clock.now += 20
    assert guard.wait_remaining("p1-1") == 0 and attempt(clock)


def test_after_a_reconnect_that_held_the_pause_starts_short_and_backs_off(clock):
    guard, pauses = RateGuard(clock=clock), []
    for _ in range(7):
        attempt(clock, automatic=True)
        guard.record_success("p1-1")
        pauses.append(guard.wait_remaining("p1-1", automatic=True))
        clock.now += pauses[-1]
    assert pauses == [30, 60, 120, 240, 480, 600, 600]

    clock.now += 3600
    attempt(clock, automatic=True)
    assert guard.wait_remaining("p1-1", automatic=True) == 600
    guard.record_success("p1-1")
    assert guard.wait_remaining("p1-1", automatic=True) == 30
