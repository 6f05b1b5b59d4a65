"""The real zellij, which Debian lacks: `PATH=ITS_FOLDER:$PATH tests/run tests/zellij`."""

import json
import shutil
import signal

import psutil
import pytest

from support.resuming import add_to, results
from support.world import OUTER, offspring, until
from tray import restore, revive, scan
from tray.actions import offers

NAME = "my work"
BAR = 'pane size=1 borderless=true { plugin location="zellij:tab-bar"; }'
SETTINGS = "show_startup_tips false\nshow_release_notes false\nserialization_interval 1"


@pytest.fixture(autouse=True)
def zellij(world):
    (world.root / "bin/zellij").symlink_to(shutil.which("zellij", path=OUTER["PATH"]))
    add_to(world, ".config/zellij/config.kdl", SETTINGS)
    world.run("zellij", "attach", "--create-background", NAME)
    until(
        lambda: offspring(1, lambda one: one.name() == "bash" and world.is_home_of(one)),
        "its first pane",
    )
    return lambda *words, name=NAME: world.run("zellij", "-s", name, "action", *words).stdout


def start(world, zellij, folder="app", flags=()):
    before, layout = world.stand_ins(), world.home / "claude.kdl"
    arguments = f"{{ args {' '.join(map(json.dumps, flags))}; }}" if flags else ""
    layout.write_text(f'layout {{ {BAR}; pane command="claude" {arguments}; }}')
    zellij("new-tab", "--layout", str(layout), "--cwd", str(world.folder(folder)))
    (pid,) = until(lambda: world.stand_ins() - before, "the stand-in")
    return world.stand_in(pid).set(say="hello")


def wait_until_saved(world, *words):
    def saved_layout():
        layouts = world.home.glob(".cache/zellij/*/session_info/*/session-layout.kdl")
        return "".join(path.read_text() for path in layouts)

    until(lambda: all(word in saved_layout() for word in words), saved_layout)


def test_it_is_watched_and_never_typed_at(world, zellij):
    world.bind()
    claude = start(world, zellij).set(link="dropped")

    (session,), (outcome,) = scan().sessions, revive(apply=True)

    assert (session.place, session.verdict) == (f"zellij/{NAME}:1", "reconnectable")
    assert [action.label for action in offers.offered(session)] == ["Show", "Mark as read"]
    assert not (outcome.ok or outcome.pending) and claude.keys_received() == b""


def test_each_comes_back_in_a_pane_that_can_be_seen(world, zellij):
    sessions = [start(world, zellij, folder) for folder in ("a", 'b "quoted" \\ é', "c", "d")]
    scan()
    zellij("rename-session", "renamed")
    until(lambda: all(s.place.startswith("zellij/renamed:") for s in scan().sessions), scan)
    world.reboot()

    assert results(restore(apply=True)) == ["done"] * 4

    view = world.pane("view", "zellij", "attach", "renamed")
    view.shows("Zellij (renamed)")
    for claude in sessions:
        back = world.runner_of(claude.id).set(say=f"I am {claude.id[:8]}")
        assert psutil.Process(back.pid).environ()["ZELLIJ_SESSION_NAME"] == "renamed"
        zellij("go-to-tab-name", world.ledger()[claude.id].name, name="renamed")
        view.shows(f"I am {claude.id[:8]}")


def test_show_opens_a_terminal_on_a_detached_session(world, zellij):
    opened = world.program("emulator")
    world.configure('terminal = ["emulator"]')
    claude = start(world, zellij)

    assert world.cli("attach", claude.id).returncode == 0
    assert until(opened).endswith(f"attach\n--\n{NAME}\n")


def test_show_does_not_take_the_client_of_another_session_for_its_own(world, zellij):
    opened = world.program("emulator")
    world.configure('terminal = ["emulator"]')
    view = world.pane("other", "zellij", "--session", "other")
    world.run("zellij", "attach", "--create-background", "second")  # a moment later, as at login
    view.shows("Zellij (other)")
    until(lambda: "Tab #1" in zellij("query-tab-names", name="second"), "its first tab")
    claude = start(world, lambda *words: zellij(*words, name="second"))

    assert world.cli("attach", claude.id).returncode == 0
    assert until(opened).endswith("attach\n--\nsecond\n")


def test_restart_takes_force_since_no_draft_can_be_seen(world, zellij):
    claude = start(world, zellij)

    refused = world.cli("restart", claude.id, "--apply")
    forced = world.cli("restart", claude.id, "--apply", "--force")

    assert "To restart it anyway" in refused.stdout and forced.returncode == 0, forced.stdout
    assert world.runner_of(claude.id).pid != claude.pid


def test_its_old_pane_comes_back_as_a_shell_and_not_as_a_second_copy(world, zellij):
    world.pane("before", "zellij", "attach", NAME).shows(f"Zellij ({NAME})")
    claude = start(world, zellij)
    other = 'pane command="sleep" { args "600"; }'
    (world.home / "other.kdl").write_text(f"layout {{ {BAR}; {other}; }}")
    zellij("new-tab", "--layout", str(world.home / "other.kdl"))
    scan()
    wait_until_saved(world, "claude", '"sleep"')
    world.reboot()

    assert results(restore(apply=True)) == ["done"]

    world.pane("view", "zellij", "attach", NAME).shows(f"Zellij ({NAME})")
    layout = zellij("dump-layout")
    assert '"sleep"' in layout and layout.count("/claude") == 1 and claude.id in layout, layout


def reattach_after_a_reboot(world, saved_word):
    """Reboot once zellij has saved this word, and return a view of the session that it restores."""
    wait_until_saved(world, saved_word)
    world.reboot()
    view = world.pane("view", "zellij", "attach", NAME)
    view.shows("Waiting to run")
    return view


def start_in_a_tab(world, zellij, *flags):
    """Start a session with these flags while a client is attached, so that its tab is in view."""
    world.pane("before", "zellij", "attach", NAME).shows(f"Zellij ({NAME})")
    claude = start(world, zellij, flags=flags)
    scan()
    return claude


@pytest.mark.parametrize("selector", ["--resume", "--continue"])
def test_it_stays_lost_while_a_pane_waits_to_open_it_again(world, zellij, selector):
    flags = [selector]
    if selector == "--resume":
        earlier = start(world, zellij)
        flags.append(earlier.id)
        earlier.kill(signal.SIGTERM)
    conversation = start_in_a_tab(world, zellij, *flags).id
    view = reattach_after_a_reboot(world, selector)

    (preview,), (outcome,) = restore(), restore(apply=True)

    assert results([preview, outcome]) == ["refused"] * 2
    assert selector in outcome.message and "Press Esc in that pane" in outcome.advice
    assert not scan().sessions

    view.keys("Escape")
    until(lambda: selector not in zellij("dump-layout"), "a shell in that pane")

    assert results(restore(apply=True)) == ["done"]
    assert world.runner_of(conversation)


def test_a_waiting_pane_that_would_open_a_new_conversation_is_no_obstacle(world, zellij):
    start_in_a_tab(world, zellij, "--model", "opus")
    reattach_after_a_reboot(world, "opus")

    assert results(restore(apply=True)) == ["done"]


def test_a_pane_that_runs_its_command_is_no_obstacle(world, zellij):
    start_in_a_tab(world, zellij, "--continue")
    closed = start(world, zellij, "other")
    scan()
    closed.kill(signal.SIGTERM)

    done = world.cli("resume", closed.id, "--apply")

    assert done.returncode == 0, done.stdout
