"""A press that a session cannot take now is kept, for that drop."""

import pytest

from support.world import KEY, until
from tray import RateGuard, revive, scan
from tray.actions.offers import Request, offered
from tray.actions.pending_reconnect import CancelReconnect, PendingReconnect
from tray.actions.reconnect import LastTry, Reconnect, TakeBack
from tray.base.waiting import Cancel
from tray.hosts import dispatch
from tray.hosts.status import scan_all_hosts
from tray.model.hints import hint_of
from tray.model.wording import state_of
from tray.scanning.machine import Machine


def only_session():
    (session,) = scan_all_hosts(Machine(), None).sessions
    return session


def press(action, session=None, **more):
    request = Request(action, (session or only_session(),), **more)
    return dispatch.press(Machine(), request, Cancel())[0]


OBSTACLES = {
    "a dialog is open": (lambda c: c.set(question="Go?"), lambda c: c.set(question="")),
    "it is working": (lambda c: c.set(status="busy"), lambda c: c.set(status="idle")),
    "the prompt holds unsent text": (lambda c: c.set(box="x"), lambda c: c.set(box="")),
    "the pane is in copy mode": (
        lambda claude: claude.pane.tmux("copy-mode"),
        lambda claude: claude.pane.keys("-X", "cancel"),
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_tray_reconnects_it_as_soon_as_it_can(world, there, obstacle):
    claude, (block, free) = there.claude(link="dropped"), OBSTACLES[obstacle]
    block(claude)
    assert "Press Reconnect" not in hint_of(only_session())

    outcome = press(Reconnect)

    assert (outcome.result, outcome.message, outcome.pending) == ("refused", obstacle, True)
    assert state_of(only_session()).endswith("reconnect pending")
    tray = world.start_tray()
    assert claude.keys_received() == b""
    free(claude)
    until(lambda: ") reconnected" in tray.output(), tray.output)
    assert claude.connected and not only_session().pending


def test_it_can_be_cancelled_up_to_the_last_moment(world, there):
    claude = there.claude(link="dropped", question="Go?")
    press(Reconnect)
    claude.set(question="")
    due = only_session()
    assert CancelReconnect in offered(due)

    assert press(CancelReconnect).result == "done"

    assert press(PendingReconnect, due, automatic=True).result == "refused"
    assert claude.keys_received() == b"" and not only_session().pending


@pytest.mark.parametrize("seen_in_between", [True, False])
@pytest.mark.parametrize("meanwhile", [["up", "dropped"], ["turned_off"], ["held"], ["locked"]])
@pytest.mark.quick
def test_it_is_for_this_drop_only(world, meanwhile, seen_in_between):
    world.bind()
    claude = world.claude(link="dropped", question="Go?")
    assert press(Reconnect).pending

    for link in meanwhile:
        claude.set(link=link, question="")
        if seen_in_between:
            scan()

    assert world.json("reconnect", "--apply", "--pending")["outcomes"][0]["result"] == "skipped"
    assert claude.keys_received() == b"" and not only_session().pending


def test_it_outlasts_clear(world):
    claude = world.claude(link="dropped", status="busy")
    press(Reconnect)
    first = claude.set(status="idle").id
    claude.pane.say("/clear")
    until(lambda: claude.id != first)

    assert press(PendingReconnect, automatic=True).result == "done"


def test_a_take_back_is_kept_too(world):
    world.bind()
    claude = world.claude(link="held")
    claude.pane.tmux("copy-mode")
    assert press(TakeBack).pending and "taken back as soon as" in hint_of(only_session())
    claude.pane.keys("-X", "cancel")

    world.start_tray()

    until(lambda: claude.connected, "the take-back")


def test_it_waits_out_the_guard_and_is_worth_one_attempt(world):
    world.bind()
    claude = world.claude(link="dropped")
    (world.home / "stand-in/service-down").touch()
    assert press(Reconnect).result == "failed"
    until(lambda: only_session().verdict == "reconnectable")
    assert "tried less than 30 s ago" in hint_of(only_session())
    assert press(Reconnect).pending

    tray = world.start_tray()

    until(lambda: "Reconnect failed for" in tray.output(), tray.output, 60)
    session = only_session()
    assert (session.pending, session.failed_attempts, claude.keys_received()) == (False, 2, KEY * 2)


def test_a_press_whose_one_attempt_fails_does_not_spend_the_last_one_too(world):
    world.bind()
    claude = world.claude(link="dropped", question="Go?")
    assert press(Reconnect).pending
    (world.home / "stand-in/service-down").touch()
    claude.set(question="")

    assert press(PendingReconnect, automatic=True).result == "failed"

    session = only_session()
    assert (session.pending, session.failed_attempts) == (False, 1)


def test_nothing_is_kept_beyond_the_budget(world):
    claude, guard = world.claude(link="dropped"), RateGuard(manual_interval=0)
    (world.home / "stand-in/service-down").touch()
    for _ in range(2):
        until(lambda: only_session().verdict == "reconnectable")
        revive(apply=True, guard=guard)
    until(lambda: only_session().verdict == "reconnectable")
    claude.set(status="busy")

    assert not press(LastTry).pending
    assert not world.json("reconnect", "--apply")["outcomes"][0]["pending"]
    assert hint_of(only_session()).startswith("2 attempts have failed")
    assert "→ Last try: claude-tray reconnect --apply --force " in world.cli("status").stdout


def test_the_command_leaves_it_pending_only_for_a_tray_that_runs(world):
    claude = world.claude(link="dropped", status="busy")
    assert "as soon as it can" not in world.cli("reconnect", "--apply").stdout
    world.start_tray()
    assert not revive(apply=True)[0].pending
    assert not world.json("reconnect")["outcomes"][0]["pending"]
    assert not world.json("reconnect", "--apply", "--automatic")["outcomes"][0]["pending"]

    done = world.cli("reconnect", "--apply")

    assert (
        done.returncode == 1
        and "it is working. The tray will do it as soon as it can." in done.stdout
    )
    assert world.cli("cancel-reconnect", claude.id).returncode == 0
    assert world.cli("cancel-reconnect").stdout == "No reconnect is pending.\n"


def test_outside_tmux_nothing_is_promised(world):
    world.outside_tmux(link="dropped")
    world.start_tray()

    assert not world.json("reconnect", "--apply")["outcomes"][0]["pending"]
    assert hint_of(session := only_session()) == (
        "Run /remote-control in the session yourself, "
        f"since claude-tray cannot type in {session.terminal}."
    )
