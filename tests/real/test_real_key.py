import json
import string
import time

import pytest

from support.world import until
from tray import RateGuard, revive, scan
from tray.actions import keystrokes
from tray.claude.keybindings import RECONNECT_CHORDS


def results():
    return {outcome.name: outcome.message for outcome in revive(apply=True)}


def test_after_setup_it_reconnects_wherever_that_is_safe_and_nowhere_else(world, real):
    names = ["busy", "drafting", "pasted", "menu", "limited", "asking", "shell", "transcript"]
    flags = "--remote-control", "--permission-mode", "default"
    panes = {name: real.start("--name", name, *flags) for name in names}
    real.drop(*panes.values())
    real.say(panes["busy"], "SLOW 600")
    real.say(panes["limited"], "LIMIT")
    real.say(panes["asking"], "RUN touch approved")
    world.tmux("set-buffer", "a line\n" * 30)
    panes["pasted"].tmux("paste-buffer", "-p")
    for name, keys, shown in (
        ("drafting", "yes", "❯\xa0yes\n"),
        ("menu", "/mod", "/model"),
        ("shell", "!", "!\xa0"),
        ("transcript", "C-o", "transcript"),
    ):
        panes[name].keys(keys)
        until(lambda: shown in panes[name].screen().replace(" \n", "\n"))  # noqa: B023
    panes["asking"].shows("Do you want to proceed?")
    assert world.cli("setup", "--yes").returncode == 0

    assert results() == dict.fromkeys(names[:5], "reconnected with one keystroke") | {
        "asking": "a dialog is open",
        "shell": "the prompt is in shell mode",
        "transcript": "its prompt is not on the screen",
    }

    now = {session.name: session for session in scan().sessions}
    turns = [now[name].turn for name in ("busy", "limited", "asking")]
    assert turns == ["working", "limited", "waiting"]
    assert [now[name].observation.screen.typed for name in ("drafting", "menu")] == [
        ["yes"],
        ["/mod"],
    ]
    assert len(real.service.prompts) == 3
    panes["pasted"].keys("Enter")
    until(lambda: real.service.prompts[-1].count("a line") == 30, "the paste to be whole")


def test_each_chord_does_nothing_until_it_is_bound(world, real):
    pane = real.start("--remote-control")
    real.drop(pane)
    pane.keys("-l", "a draft\x1b[114;8u\x1b[114;15u\x1b[114;16u!")
    pane.shows("❯\xa0a draft!")
    path = world.claude_home / "keybindings.json"

    for taken in range(len(RECONNECT_CHORDS)):
        theirs = dict.fromkeys(RECONNECT_CHORDS[:taken], "chat:clearInput")
        path.write_text(json.dumps({"bindings": [{"context": "Chat", "bindings": theirs}]}))
        assert RECONNECT_CHORDS[taken] in world.cli("setup", "--yes").stdout
        until(lambda: scan().worst == "reconnectable", "the verdict", 30)
        (outcome,) = revive(apply=True, guard=RateGuard(manual_interval=0))
        assert outcome.message == "reconnected with one keystroke" and "a draft!" in pane.screen()
        if taken + 1 < len(RECONNECT_CHORDS):
            until(lambda: real.service.listeners)
            real.drop(pane)


@pytest.mark.parametrize("width", [100, 45])
def test_failures_in_mid_turn_never_lock_it_out(world, real, width):
    world.bind()
    pane, guard = real.start("--remote-control"), RateGuard(manual_interval=0)
    real.drop(pane, then="http403")
    real.say(pane, "SLOW 600")
    pane.tmux("resize-window", "-x", str(width))

    def attempt(**more):
        until(lambda: scan().worst == "reconnectable", pane.screen, 30)
        return revive(apply=True, guard=guard, **more)[0]

    assert [attempt().result for _ in range(4)] == ["failed", "failed", "refused", "refused"]
    real.service.mode = "ok"
    assert attempt(force=True).message == "reconnected with one keystroke"


def test_a_press_at_a_dialog_is_done_once_that_is_answered(world, real, desktop):
    world.bind()
    pane = real.start("--remote-control", "--permission-mode", "default", "--name", "api")
    real.drop(pane)
    real.say(pane, "RUN sleep 600; touch approved")
    pane.shows("Do you want to proceed?")
    world.start_tray()

    desktop.click("api", "Reconnect")

    until(lambda: desktop.entry("api", "Cancel reconnect"), "it to be pending")
    assert real.file(pane)["status"] == "waiting" and not real.connected(pane)
    pane.keys("Enter")
    desktop.turns("green")
    assert real.connected(pane) and real.file(pane)["status"] == "busy"


def test_a_press_just_after_the_users_own_failure_opens_no_panel(world, real):
    world.bind()
    pane = real.start("--remote-control")
    real.drop(pane, then="http403")
    real.say(pane, "/remote-control")
    until(lambda: "403" in scan().sessions[0].evidence, pane.screen)
    real.service.mode = "ok"

    assert list(results().values()) == ["reconnected with one keystroke"], pane.screen()


def test_the_first_use_dialog_is_reported_in_mid_turn_too(world, real):
    world.bind()
    # Before it starts: a running one is slow to read this file again, and the flag asks nothing.
    state = world.home / ".claude.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"remoteDialogSeen": False}))
    pane = real.start("--remote-control")
    real.drop(pane)
    real.say(pane, "SLOW 600")
    until(lambda: scan().worst == "reconnectable", pane.screen, 30)

    (said,) = results().values()

    assert said == "the reconnect key opened a dialog", pane.screen()
    assert scan().sessions[0].reconnect_refusal == "a dialog is open"


def test_what_the_user_types_just_after_the_key_is_not_lost(world, real, monkeypatch):
    world.bind()
    pane = real.start("--remote-control")
    real.drop(pane)
    user_types, press = world.viewer(pane), keystrokes._press_in_a_lull
    world.viewer(world.shell("elsewhere"))  # the latest client is not the one to be delayed

    def and_then_type(*arguments):
        is_pressed = press(*arguments)
        for letter in string.ascii_lowercase * is_pressed:
            user_types(letter.encode())
            time.sleep(0.01)  # a typist's pace
        return is_pressed

    monkeypatch.setattr(keystrokes, "_press_in_a_lull", and_then_type)
    until(lambda: scan().worst == "reconnectable", pane.screen, 30)

    assert list(results().values()) == ["reconnected with one keystroke"]
    pane.shows(f"❯\xa0{string.ascii_lowercase}")


def test_in_safe_mode_by_its_variable_it_is_reconnected_by_pasting(world, real):
    world.bind()
    pane = real.start("--name", "api", "--remote-control", under="CLAUDE_CODE_SAFE_MODE=1")
    real.drop(pane)

    assert results() == {"api": "reconnected by pasting /remote-control"}
