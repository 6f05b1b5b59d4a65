"""Reconnecting with the key that `setup` binds."""

import threading
import time

import pytest

from support.typing_steps import before
from support.world import CHORD, KEY, RECONNECT, until
from tray import RateGuard, revive, scan
from tray.actions import reconnect_effect

PASTED = b"\x1b[200~/remote-control\x1b[201~\r"


@pytest.fixture(autouse=True)
def bound(world):
    world.bind()
    world.configure('probe_url = ""')


@pytest.mark.parametrize(
    "state", [{}, {"status": "busy"}, {"status": "shell"}, {"box": "yes,\nport it"}]
)
@pytest.mark.parametrize("automatic", [False, True])
@pytest.mark.quick
@pytest.mark.macos
def test_the_key_is_all_that_is_sent(world, state, automatic):
    claude = world.claude(link="dropped", **state)
    assert revive()[0].message == "would be reconnected with one keystroke"

    (outcome,) = revive(apply=True, automatic=automatic)

    assert (outcome.message, claude.connected) == ("reconnected with one keystroke", True)
    assert claude.keys_received() == KEY


def test_a_pane_too_narrow_to_read_gets_the_key_only_once_it_is_widened(world):
    claude = world.claude(link="dropped")
    claude.pane.tmux("resize-window", "-x", "1")
    claude.set()

    assert [outcome.result for outcome in revive([claude.id], apply=True)] == ["refused"]
    assert not claude.keys_received()

    claude.pane.tmux("resize-window", "-x", "100")
    until(lambda: not scan().sessions[0].reconnect_refusal)
    assert revive([claude.id], apply=True)[0].ok and claude.keys_received() == KEY


def test_take_back_uses_it_and_only_on_request(world):
    claude = world.claude(link="held", status="busy")
    assert revive(apply=True)[0].result == "skipped" and claude.keys_received() == b""

    assert revive(apply=True, include_held_elsewhere=True)[0].ok
    assert (claude.connected, claude.keys_received()) == (True, KEY)


def test_refusal_still_says_why_text_cannot_be_typed(world):
    world.claude(link="dropped", status="busy")

    (row,) = world.json("status")["sessions"]

    assert (row["refusal"], row["reconnect_refusal"], row["has_key"]) == (
        "it is working",
        None,
        True,
    )
    assert row["hint"].startswith("Press Reconnect")


OBSTACLES = {
    "a dialog is open": lambda claude: claude.set(question="Proceed?"),
    "the pane is in copy mode": lambda claude: claude.pane.tmux("copy-mode"),
    "its panes are synchronized": lambda c: c.pane.tmux("set", "-w", "synchronize-panes", "on"),
    "it is suspended": lambda claude: (claude.suspend(), claude.pane.shows("Stopped")),
    "it is already connected": lambda claude: claude.set(link="up", said=["so the box moves"]),
}


@pytest.mark.parametrize("after_the_last_look", [False, True])
@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.quick
def test_it_is_held_back_at_no_cost(world, monkeypatch, obstacle, after_the_last_look):
    claude = world.claude(link="dropped")
    if after_the_last_look:
        before(monkeypatch, "_press_in_a_lull", lambda: OBSTACLES[obstacle](claude))
    else:
        OBSTACLES[obstacle](claude)

    (outcome,) = revive([claude.id], apply=True)

    assert outcome.refusal == obstacle
    assert KEY not in claude.keys_received() and "114" not in claude.pane.screen()
    assert scan().sessions[0].failed_attempts == 0


def test_a_key_that_has_no_effect_is_followed_by_a_paste(world, monkeypatch):
    monkeypatch.setattr(reconnect_effect, "KEY_SECONDS", 0.5)
    claude = world.claude(link="dropped", deaf=True)

    (outcome,) = revive(apply=True)

    assert (
        outcome.message
        == "reconnected by pasting /remote-control, since the reconnect key had no effect"
    )
    assert claude.keys_received() == KEY + PASTED


def test_a_key_that_ran_nothing_costs_no_attempt(world, monkeypatch):
    monkeypatch.setattr(reconnect_effect, "KEY_SECONDS", 0.5)
    claude = world.claude(link="dropped", deaf=True, status="busy")

    refusals = {revive(apply=True)[0].refusal for _ in range(3)}

    assert refusals == {"the reconnect key had no effect, and it is working"}
    claude.set(deaf=False)
    assert revive(apply=True)[0].result == "done"


def test_failures_in_mid_turn_count_though_claude_code_writes_none_down(world, monkeypatch):
    monkeypatch.setattr(reconnect_effect, "KEY_SECONDS", 0.5)
    monkeypatch.setattr(reconnect_effect, "EFFECT_SECONDS", 0.5)
    claude, guard = world.claude(link="dropped", status="busy"), RateGuard(manual_interval=0)
    (world.home / "stand-in/service-down").touch()
    assert "server 403" in revive(apply=True, guard=guard)[0].message
    claude.set(on_reconnect={"failures": 2})  # the same notice is not written again

    assert revive(apply=True, guard=guard)[0].result == "failed"

    assert "2 attempts have failed" in revive(apply=True, guard=guard)[0].refusal
    assert claude.keys_received() == KEY * 2


@pytest.mark.parametrize("has_key", [True, False])
def test_where_someone_typed_a_moment_ago_only_the_key_is_sent_unasked(world, has_key):
    if not has_key:
        (world.claude_home / "keybindings.json").unlink()
    claude = world.claude(link="dropped")
    world.viewer(claude.pane)(b"\x7f")
    until(claude.keys_received, "the user's key")

    (outcome,) = revive(apply=True, automatic=True)

    assert claude.keys_received() == b"\x7f" + KEY * has_key
    assert outcome.refusal == (None if has_key else "someone typed in its pane a moment ago")


@pytest.mark.parametrize("by_a_script", [False, True])
def test_it_waits_for_a_pause_in_the_typing(world, by_a_script):
    claude, done = world.claude(link="dropped"), threading.Event()
    press = None if by_a_script else world.viewer(claude.pane)

    def keep_typing():
        while not done.wait(0.02):
            claude.pane.keys("x") if by_a_script else press(b"\x01")  # which changes no screen

    threading.Thread(target=keep_typing).start()
    try:
        until(claude.keys_received, "the user's key")
        (outcome,) = revive(apply=True)
    finally:
        done.set()

    assert "someone is typing" in outcome.refusal and KEY not in claude.keys_received()
    assert revive(apply=True)[0].ok


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ((), {CHORD: "command:clear"}),
        (("--safe-mode",), {CHORD: RECONNECT}),
        ((), {"ctrl+k": RECONNECT}),
    ],
)
def test_no_key_is_sent_that_could_do_something_else(world, flags, keys):
    world.bind(keys)
    claude = world.claude(*flags, link="dropped")

    assert revive(apply=True)[0].message == "reconnected by pasting /remote-control"
    assert claude.keys_received() == PASTED


@pytest.mark.parametrize(("value", "sent"), [("1", PASTED), ("true", PASTED), ("0", KEY)])
def test_safe_mode_by_its_variable_turns_the_key_off_too(world, value, sent):
    world.bind()
    claude = world.claude(prefix=("env", f"CLAUDE_CODE_SAFE_MODE={value}"), link="dropped")

    assert revive(apply=True)[0].ok and claude.keys_received() == sent


def test_a_binding_that_was_just_made_is_given_time_to_load(world, monkeypatch):
    claude, sent_at = world.claude(link="dropped"), []
    (path := world.claude_home / "keybindings.json").touch()
    before(monkeypatch, "_press_in_a_lull", lambda: sent_at.append(time.time()))

    assert revive(apply=True)[0].ok and claude.connected
    assert sent_at[0] >= path.stat().st_mtime + 3
