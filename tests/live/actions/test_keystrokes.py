import json

import pytest

from support.typing_steps import before
from support.world import TRAY, Pane, until
from tray import RateGuard, revive, scan
from tray.scanning.read_session import LiveSession

PASTE = b"\x1b[200~/remote-control\x1b[201~"


@pytest.mark.quick
@pytest.mark.macos
def test_a_dropped_session_is_reconnected_and_the_attempt_logged(world):
    claude = world.claude(link="dropped")

    done = world.cli("reconnect", "--apply")

    assert (done.returncode, claude.connected) == (0, True)
    assert claude.keys_received() == PASTE + b"\r"
    (entry,) = world.json("log")["entries"]
    assert (entry["id"], entry["action"], entry["result"]) == (claude.id, "reconnect", "done")
    assert world.tmux("list-buffers") == ""


def test_a_moment_of_waiting_while_the_command_runs_is_no_failure(world, monkeypatch):
    claude, look = (
        world.claude(link="dropped", on_reconnect={"status": "waiting"}),
        LiveSession.observe,
    )

    def look_and_then_connect(live):
        seen = look(live)
        if seen.file and seen.file.status == "waiting":
            claude.set(status="idle", link="up")
        return seen

    monkeypatch.setattr(LiveSession, "observe", look_and_then_connect)

    assert [outcome.message for outcome in revive(apply=True)] == [
        "reconnected by pasting /remote-control"
    ]


def test_a_dialog_that_the_command_opens_is_reported_and_left_open(world, monkeypatch):
    claude = world.claude(link="dropped", on_reconnect={"question": "Enable Remote Control?"})
    monkeypatch.setattr("tray.actions.reconnect_effect.EFFECT_SECONDS", 2)

    (outcome,) = revive(apply=True)

    assert outcome.result == "failed" and "opened a dialog" in outcome.message
    assert claude.keys_received() == PASTE + b"\r"


def test_it_is_a_dry_run_by_default(world):
    claude = world.claude(link="dropped")

    assert "--apply" in world.cli("reconnect").stdout
    assert [outcome.result for outcome in revive()] == ["planned"]
    assert claude.keys_received() == b""


@pytest.mark.parametrize(
    ("state", "refusal"),
    [
        ({"link": "dropped", "question": "Proceed?"}, "a dialog is open"),
        ({"link": "dropped", "box": "yes, port it"}, "the prompt holds unsent text"),
        ({"link": "dropped", "box": "\nsecond line"}, "the prompt holds unsent text"),
        ({"link": "dropped", "box": "/remote-control"}, "the prompt holds unsent text"),
        ({"link": "dropped", "status": "busy"}, "it is working"),
        ({"link": "up"}, "it is already connected"),
        ({"link": "off"}, "never turns that on"),
        ({"link": "turned_off"}, "never turns that on"),
        ({"link": "held"}, "open on another device"),
        ({"link": "locked"}, "locked out"),
        ({"link": "logged_out"}, "logged out"),
    ],
)
@pytest.mark.quick
def test_nothing_is_sent_and_the_reason_is_given(world, state, refusal):
    claude = world.claude(**state)

    (outcome,) = revive(apply=True, force=True)

    assert refusal in outcome.refusal
    assert claude.keys_received() == b""


def test_a_held_session_is_taken_back_only_on_request(world):
    claude = world.claude(link="held")

    assert world.cli("reconnect", "--apply", claude.id).returncode == 1
    assert not claude.connected
    assert world.cli("reconnect", "--apply", "--include-held-elsewhere").returncode == 0
    assert claude.connected


def test_copy_mode_is_refused_and_costs_no_attempt(world):
    claude = world.claude(link="dropped")
    claude.pane.tmux("copy-mode")
    assert revive(apply=True)[0].refusal == "the pane is in copy mode"

    claude.pane.keys("-X", "cancel")
    assert revive(apply=True)[0].result == "done"


@pytest.mark.quick
def test_only_the_right_pane_is_touched(world):
    dropped, active = world.claude(link="dropped"), world.claude(question="Delete everything?")
    active.pane.tmux("select-window")

    revive(apply=True)

    assert (dropped.connected, active.keys_received()) == (True, b"")


def test_two_servers_with_the_same_pane_id_are_each_acted_on_in_their_own(world):
    first, second = (world.claude(pane=world.shell(socket=name), link="dropped") for name in "ab")
    assert [session.pane for session in scan().sessions] == ["%0", "%0"]
    assert "ambiguous" in revive(["%0"], apply=True)[0].refusal

    revive([second.id], apply=True)

    assert (first.keys_received(), second.connected) == (b"", True)


@pytest.mark.macos
def test_a_shell_command_below_a_suspended_session_is_not_run(world):
    claude = world.claude(link="dropped")
    claude.suspend()
    claude.pane.shows("Stopped")
    claude.pane.keys("-l", "touch ran ")
    claude.pane.shows("touch ran")
    screen = claude.pane.screen()

    assert revive([claude.id], apply=True)[0].refusal == "it is suspended"
    assert claude.pane.screen() == screen


def test_nothing_reaches_the_neighbour_of_a_synchronized_pane(world):
    claude = world.claude(link="dropped")
    beside = Pane(world, claude.pane.tmux("split-window", "-dP", "-F", "#{pane_id}"))
    neighbour = world.claude(pane=beside, question="Proceed?")
    claude.pane.tmux("set-option", "-w", "synchronize-panes", "on")

    assert revive([claude.id], apply=True)[0].refusal == "its panes are synchronized"
    assert neighbour.keys_received() == claude.keys_received() == b""


@pytest.mark.parametrize(
    "after_the_paste",
    [
        {"question": "Proceed?"},
        {"box": "/remote-control and my words"},
        {"box": "my words /remote-control"},
        {"link": "up"},
        {"completion": "/remote-control-panel"},
    ],
)
def test_no_enter_follows_a_paste_that_went_astray(world, after_the_paste):
    claude = world.claude(link="dropped", on_paste=after_the_paste)

    (outcome,) = revive(apply=True)

    assert outcome.result == "failed" and "Enter was not pressed" in outcome.message
    assert claude.keys_received() == PASTE
    assert "my words" not in json.dumps(world.json("log"))


INTERFERENCES = {
    "a dialog opens": lambda claude: claude.set(question="Proceed?"),
    "the user types": lambda claude: (claude.pane.keys("x"), claude.pane.shows("x\n")),
    "copy mode": lambda claude: claude.pane.tmux("copy-mode"),
    "synchronized": lambda claude: claude.pane.tmux("set", "-w", "synchronize-panes", "on"),
    "suspended": lambda claude: (claude.suspend(), claude.pane.shows("Stopped")),
}


@pytest.mark.parametrize("step", ["_paste", "_press"])
@pytest.mark.parametrize("interference", INTERFERENCES)
def test_tmux_itself_holds_back_a_key_when_the_pane_changed(world, monkeypatch, step, interference):
    claude = world.claude(link="dropped")
    before(monkeypatch, step, lambda: INTERFERENCES[interference](claude))

    (outcome,) = revive(apply=True)

    assert not outcome.ok
    assert b"\r" not in claude.keys_received()
    assert (PASTE in claude.keys_received()) == (step == "_press")


def test_a_retry_finishes_a_paste_that_the_log_shows_to_be_ours(world, monkeypatch):
    claude = world.claude(link="dropped")
    with monkeypatch.context() as patch:
        before(patch, "_press", lambda: claude.pane.tmux("copy-mode"))
        assert 'Left in the prompt: "/remote-control"' in revive(apply=True)[0].message
    claude.pane.keys("-X", "cancel")

    assert revive(apply=True)[0].result == "done"
    assert claude.keys_received() == PASTE + b"\r"


def test_a_pane_that_vanishes_mid_run_is_reported_and_the_others_are_handled(world, monkeypatch):
    doomed, other = world.claude(link="dropped"), world.claude(link="dropped")
    before(monkeypatch, "_paste", lambda: doomed.pane.tmux("kill-pane"))

    outcomes = {outcome.id: outcome.result for outcome in revive(apply=True)}

    assert outcomes == {doomed.id: "refused", other.id: "done"}
    assert other.keys_received() == PASTE + b"\r"


def test_one_that_begins_to_exit_after_it_was_chosen_is_refused(world, monkeypatch):
    claude, look = world.claude(link="dropped"), LiveSession.observe
    monkeypatch.setattr(LiveSession, "observe", lambda f: (claude.path.unlink(), look(f))[1])

    assert [outcome.result for outcome in revive(apply=True)] == ["refused"]
    assert claude.keys_received() == b""


def test_one_whose_tmux_falls_silent_after_it_was_chosen_is_refused_for_that(world, monkeypatch):
    claude, look = world.claude(link="dropped"), LiveSession.observe
    server = int(claude.pane.get("pid"))

    def look_while_frozen(live):
        with world.frozen(server):
            return look(live)

    monkeypatch.setattr(LiveSession, "observe", look_while_frozen)

    (outcome,) = revive(apply=True)

    assert (outcome.result, outcome.message) == ("refused", "tmux does not answer")


@pytest.mark.parametrize("service_is_down", [False, True])
def test_processes_that_act_at_once_send_once(world, service_is_down):
    claude = world.claude(link="dropped")
    if service_is_down:
        (world.home / "stand-in/service-down").touch()

    for process in [world.spawn(TRAY, "reconnect", "--apply") for _ in range(4)]:
        process.wait(60)

    assert claude.keys_received() == PASTE + b"\r"


def test_it_stops_before_the_attempt_that_would_lock_remote_control_out(world):
    claude, guard = world.claude(link="dropped"), RateGuard(manual_interval=0)
    (world.home / "stand-in/service-down").touch()
    claude.pane.say("/remote-control")
    until(lambda: "Session creation failed" in scan().sessions[0].evidence)

    first, second = (revive(apply=True, guard=guard)[0] for _ in range(2))

    assert first.result == "failed" and "server 403" in first.message
    assert "2 attempts have failed" in second.refusal
    (world.home / "stand-in/service-down").unlink()
    assert revive(apply=True, guard=guard, force=True)[0].result == "done"


@pytest.mark.parametrize("changes", [False, True])
@pytest.mark.parametrize("step", ["_paste", "_press"])
def test_tmux_checks_the_prompts_own_row_and_not_one_like_it(world, monkeypatch, step, changes):
    twins = ["❯\xa0", "❯\xa0/remote-control"]  # as a session that crashed there leaves them
    claude = world.claude(link="dropped").set(said=twins)
    world.tmux("set", "-s", "buffer-limit", "2", ";", "set-buffer", "a", ";", "set-buffer", "b")
    place = f"\x1b7\x1b[{int(claude.pane.get('cursor_y')) + 1};1H!\x1b8"

    def draw_over_it():
        with open(claude.pane.get("pane_tty"), "w") as terminal:
            terminal.write(place)
        claude.pane.shows("!\xa0")

    before(monkeypatch, step, draw_over_it if changes else lambda: None)

    (outcome,) = revive(apply=True)

    held_back = {"_paste": b"", "_press": PASTE}[step]
    assert claude.keys_received() == (held_back if changes else PASTE + b"\r"), outcome
    assert world.tmux("list-buffers", "-F", "#{buffer_sample}") == "b\na"
    assert world.tmux("show", "-sv", "buffer-limit") == "2"
