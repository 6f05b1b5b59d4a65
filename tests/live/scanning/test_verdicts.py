import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from support.world import TRAY, until
from tray import classify, load_capture, refusal_to_type, scan
from tray.scanning.machine import Machine


def only_session():
    (session,) = scan().sessions
    return session


def test_with_no_sessions_status_says_what_to_do(world):
    done = world.cli("status")

    assert (done.returncode, "Start `claude` in tmux" in done.stdout) == (0, True)
    document = world.json("status")
    assert (document["worst"], document["hosts"]) == (None, [{"name": "local", "state": "down"}])


@pytest.mark.quick
def test_status_gives_the_documented_fields_worst_first(world):
    world.claude("--remote-control", "--name", "web")
    api = world.claude("--name", "api", link="dropped")

    document = world.json("status")

    assert (document["format"], document["worst"], document["lost"]) == (1, "reconnectable", [])
    first, second = document["sessions"]
    assert first == first | {
        "id": api.id,
        "host": "local",
        "name": "api",
        "cwd": str(world.folder("app")),
        "pid": api.pid,
        "pane": api.pane.id,
        "socket": api.pane.get("socket_path"),
        "position": "work:1.0",
        "verdict": "reconnectable",
        "link": "dropped",
        "activity": "ready",
        "refusal": None,
        "url": None,
    }
    assert first["since"].endswith("Z") and "code 404" in first["evidence"] and first["hint"]
    assert second["url"] == "https://claude.ai/code/session_standin"


@pytest.mark.parametrize("program", ["2.1.358", "node", "wrapper"])
@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.macos
def test_it_is_found_under_any_name_with_or_without_a_session_file(world, program, trusted):
    script, node = world.root / "lib/claude", world.root / "node"
    node.symlink_to(os.path.realpath(sys.executable))
    start = {
        "2.1.358": f"{sys.executable} -IS {shutil.copy(script, world.root / '2.1.358')}",
        "node": f"{node} -IS {script}",
        "wrapper": "sh -c 'claude; true'",
    }[program]
    if not trusted:
        (world.folder("app") / ".untrusted").touch()
    pane = world.shell()
    pane.say(start)
    pane.shows("❯")

    session = only_session()

    assert (session.pane, session.verdict) == (pane.id, "local_only" if trusted else "needs_trust")
    assert (session.refusal is None) == trusted


@pytest.mark.parametrize("arguments", ["-p hello", "mcp serve", "--model opus doctor"])
@pytest.mark.macos
def test_a_one_shot_claude_is_no_session(world, arguments):
    (world.folder("app") / ".untrusted").touch()
    world.claude(*arguments.split())

    assert scan().sessions == ()


def test_grouped_tmux_sessions_give_one_row(world):
    world.claude()
    world.tmux("new-session", "-d", "-s", "a-view", "-t", "work")

    assert only_session().position == "work:0.0"


@pytest.mark.macos
def test_a_socket_outside_the_usual_folder_is_found_through_the_session(world):
    pane = world.shell(socket=str(world.root / "elsewhere,1"))
    world.claude(pane=pane)

    assert only_session().socket == pane.socket


@pytest.mark.macos
def test_two_accounts_are_both_watched_and_labelled(world):
    world.claude()
    world.claude(prefix=["env", f"CLAUDE_CONFIG_DIR={world.home}/.claude-work"], link="dropped")

    assert [session.verdict for session in scan().sessions] == ["reconnectable", "local_only"]
    table = world.cli("status").stdout
    assert "ACCOUNT" in table and ".claude-work" in table


@pytest.mark.macos
def test_outside_tmux_it_is_watched_and_never_typed_at_even_with_no_tmux_at_all(world):
    claude = world.outside_tmux(link="dropped")

    (row,) = world.json("status", env={"PATH": "/nonexistent"})["sessions"]

    assert (row["verdict"], row["pane"]) == ("reconnectable", None)
    assert world.cli("reconnect", "--apply").returncode == 1
    assert claude.keys_received() == b""


@pytest.mark.parametrize(
    "content",
    ["", '{"pid": 1, "sess', "null", "[]", "[" * 9999, " " * 2**21],
    ids=["empty", "cut", "null", "list", "nested", "huge"],
)
def test_a_bad_session_file_is_skipped_with_one_line(world, content):
    world.claude()
    (world.claude_home / "sessions/7.json").write_text(content)

    done = world.cli("status", "--json")

    assert len(json.loads(done.stdout)["sessions"]) == 1
    assert len(done.stderr.splitlines()) == 1 and "7.json" in done.stderr


def test_dozens_of_session_files_of_an_older_layout_are_passed_over_in_silence(world):
    world.claude()
    layouts = {"id": "x", "messages": []}, {"pid": "7", "sessionId": 3}, {"pid": 7}
    for number in range(36):
        name = f"session-{number}" if number % 2 else 2**22 + number
        (world.claude_home / f"sessions/{name}.json").write_text(json.dumps(layouts[number % 3]))
    (world.claude_home / f"sessions/{os.getpid()}.json").write_text("{}")  # a pid used again

    done = world.cli("status", "--json")

    assert (len(json.loads(done.stdout)["sessions"]), done.stderr) == (1, "")


def test_a_live_session_whose_file_has_another_layout_is_said(world):
    claude = world.claude()
    claude.path.write_text(json.dumps({"pid": claude.pid}))

    done = world.cli("status", "--json")

    assert json.loads(done.stdout)["worst"] == "unknown" and claude.path.name in done.stderr


def test_a_pipe_in_place_of_a_session_file_does_not_hang_the_scan(world):
    world.claude()
    os.mkfifo(world.claude_home / "sessions/7.json")

    assert only_session().verdict == "local_only"


@pytest.mark.parametrize("has_start_time", [True, False])
@pytest.mark.macos
def test_a_stale_file_whose_pid_is_now_another_claudes_is_not_live(world, has_start_time):
    claude = world.claude()
    stale = claude.file | {"sessionId": "stale", "startedAt": 10**12, "procStart": "1"}
    claude.path.write_text(json.dumps(stale if has_start_time else stale | {"procStart": None}))

    assert only_session().id is None


@pytest.mark.quick
@pytest.mark.macos
def test_a_suspended_session_is_unknown_whatever_its_files_say(world):
    claude = world.claude(link="dropped")
    claude.suspend()
    claude.pane.shows("Stopped")
    assert (only_session().verdict, only_session().link) == ("unknown", "unknown")


def test_the_tray_and_the_command_line_agree_after_clear(world):
    claude = world.claude(link="dropped")
    before = only_session()
    claude.pane.say("/clear")
    until(lambda: claude.id != before.id)

    (row,) = world.json("status")["sessions"]

    assert (row["id"], row["verdict"]) == (claude.id, "reconnectable")


@pytest.mark.macos
def test_a_scan_asks_tmux_once_at_rest_and_twice_when_screens_changed(world, monkeypatch):
    sessions = [world.claude() for _ in range(6)]
    calls, run, machine = [], subprocess.Popen, Machine()
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: calls.append(1) or run(*a, **k))

    def calls_in_a_scan():
        calls.clear()
        machine.take_snapshot()
        return len(calls)

    assert calls_in_a_scan() == 2
    until(lambda: calls_in_a_scan() == 1, "a scan that reads no screen")
    sessions[3].set(box="a draft")
    assert [s.pid for s in machine.take_snapshot().sessions if s.refusal] == [sessions[3].pid]


@pytest.mark.linux_only("only /proc counts a server's CPU time finely enough")
def test_a_tmux_server_that_has_done_nothing_is_not_asked_again(world, monkeypatch):
    world.claude()
    calls, run, machine = [], subprocess.Popen, Machine()
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: calls.append(1) or run(*a, **k))

    def scans_without_tmux():
        calls.clear()
        return machine.take_snapshot().sessions and not calls

    until(scans_without_tmux, "a scan that does not run tmux")


@pytest.mark.quick
def test_a_hung_server_hides_no_other_and_is_never_green(world):
    frozen = world.claude(pane=world.shell(socket="frozen"))
    healthy, machine = world.claude(), Machine()
    machine.take_snapshot()

    with world.frozen(int(frozen.pane.get("pid"))):
        snapshot = machine.take_snapshot()

    verdicts = {session.pid: session.verdict for session in snapshot.sessions}
    assert verdicts == {healthy.pid: "local_only", frozen.pid: "unknown"}
    assert snapshot.colour == "grey" and "does not answer" in snapshot.blind_spots[0]
    until(lambda: machine.take_snapshot().colour == "green", "the recovery")


def test_names_stay_text_in_the_terminal(world):
    world.claude(name="[red]x\x1b]0;title\x07 #(touch pwned)", session="a b\t#{pid} é")

    table = world.cli("status").stdout

    assert "[red]x" in table and "#(touch pwned)" in table and "\x1b" not in table


def test_watch_prints_a_line_for_each_change(world):
    claude = world.claude("--remote-control")
    watch = world.spawn(TRAY, "watch", "--json")
    until(lambda: '"worst": "connected"' in watch.output())

    claude.set(link="dropped")

    until(lambda: '"worst": "reconnectable"' in watch.output())
    watch.send_signal(signal.SIGINT)
    assert watch.wait(60) == 0
    assert all(json.loads(line)["format"] == 1 for line in watch.output().splitlines())


def test_explain_gives_the_reasons_and_saves_a_capture_without_the_conversation(world):
    claude = world.claude(say="my secret plan", link="dropped", box="secret draft")
    path = world.root / "capture.json"

    done = world.cli("explain", claude.pane.id, "--save", path)

    assert "code 404" in done.stdout and "unsent text" in done.stdout
    assert "secret" not in path.read_text() and str(world.home) not in path.read_text()
    again = load_capture(path)
    assert classify(again).verdict == "reconnectable"
    assert refusal_to_type(again) == "the prompt holds unsent text"


def test_the_capture_of_a_suspended_server_is_still_that_of_a_server(world):
    claude = world.claude("remote-control")
    scan()
    claude.suspend()
    path = world.root / "capture.json"

    done = world.cli("explain", claude.pane.id, "--save", path)

    assert done.returncode == 0, done.stderr
    again = load_capture(path)
    assert again.is_server and again.process == "stopped"
    assert classify(again).verdict == only_session().verdict


def test_a_target_is_a_pane_a_position_a_name_or_the_start_of_an_id(world):
    claude = world.claude(name="api")
    twins = [world.claude(name="twin") for _ in range(2)]

    for target in (claude.pane.id, "work:0", "work:0.0", "API", claude.id[:8]):
        assert world.json("explain", target)["id"] == claude.id
    refused = world.cli("explain", "twin")
    assert refused.returncode == 1 and all(twin.id[:8] in refused.stderr for twin in twins)
