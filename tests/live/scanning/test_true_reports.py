"""Green means well, sessions can be told apart, and an exit status says what happened."""

import http.server
import json
import os
import shutil
import signal
import threading
from types import SimpleNamespace

import pytest

from support.world import TRAY, background_shell, records_of_a_call, until
from tray import revive, scan
from tray.actions.offers import offered
from tray.alerts import messages
from tray.base import files, processes, waiting
from tray.model import hints, wording
from tray.scanning import outages, read_session
from tray.scanning.find_sessions import SessionFinder
from tray.scanning.machine import Machine
from tray.terminal.tmux import Tmux


def named(name):
    return next(session for session in scan().sessions if session.name == name)


def cut_off_one(world, name="cut"):
    claude = world.claude("--name", name, say="WORK 600")
    scan()
    claude.kill()
    assert world.cli("resume", name, "--apply").returncode == 0
    return world.find(claude.id)


@pytest.fixture
def healthy(world):
    return world.claude(name="well", link="up")


@pytest.mark.quick
def test_one_that_was_cut_off_is_amber_until_it_is_marked_as_read(world, healthy):
    cut_off_one(world)
    assert (scan().colour, wording.summary(scan())) == ("amber", "1 needs you")

    assert world.cli("mark-read", "cut").returncode == 0

    assert (scan().colour, named("cut").turn) == ("green", "idle")
    world.reboot()
    assert "interrupted" not in [lost.turn for lost in scan().lost]


def test_all_can_be_marked_as_read_on_any_host_and_the_next_reply_is_news(world, there):
    host = "local" if there is world else "box"
    done = there.claude(name="done", say="hello")
    there.claude(name="asks", question="Go?")
    error = {"type": "assistant", "isApiErrorMessage": True, "message": {"content": "API Error"}}
    there.claude(name="failed", records=[error])

    def turns():
        return {row["name"]: row["turn"] for row in world.json("status")["sessions"]}

    assert turns() == {"done": "finished", "asks": "waiting", "failed": "interrupted"}
    assert len(world.json("mark-read", "--host", host)["outcomes"]) == 2
    assert turns() == {"done": "idle", "asks": "waiting", "failed": "idle"}
    done.set(say="more")
    assert turns()["done"] == "finished"


def test_one_that_is_not_known_makes_the_icon_grey(world, healthy):
    world.claude().suspend()

    assert (scan().colour, scan().worst) == ("grey", "unknown")


@pytest.mark.macos
@pytest.mark.parametrize("was_recorded", [True, False])
def test_an_empty_session_file_in_a_plain_terminal_hides_no_session(world, healthy, was_recorded):
    claude = world.outside_tmux(say="hello")
    if was_recorded:
        scan()

    claude.path.write_text("")

    assert [one.verdict for one in scan().sessions if one.pid == claude.pid] == ["unknown"]
    assert scan().colour == "grey"


def test_a_session_whose_file_is_gone_stays_in_sight(world, healthy, monkeypatch):
    monkeypatch.setattr(read_session, "_START_SECONDS", 0)
    claude = world.outside_tmux(say="hello")
    conversation = named(claude.file["name"]).id

    claude.path.unlink()

    assert (len(scan().sessions), scan().colour) == (2, "grey")
    assert "still running" in world.cli("resume", conversation, "--apply").stdout


def test_one_that_is_starting_counts_only_once_it_has_taken_too_long(world, healthy, monkeypatch):
    world.claude().path.unlink()
    assert (scan().colour, wording.summary(scan())) == ("green", "1 starting")

    monkeypatch.setattr(read_session, "_START_SECONDS", 0)

    assert (scan().colour, wording.summary(scan())) == ("grey", "1 unknown")


def test_a_session_file_that_appears_during_a_scan_is_not_taken_for_damaged(
    world, healthy, monkeypatch
):
    path = world.claude().path
    aside = path.rename(world.root / "not written yet")
    observe = SessionFinder._read_and_observe

    def write_it_and_observe(*arguments, **options):
        aside.rename(path)
        return observe(*arguments, **options)

    monkeypatch.setattr(SessionFinder, "_read_and_observe", write_it_and_observe)

    assert wording.summary(Machine().scan_only().snapshot) == "1 starting"


@pytest.mark.parametrize("script", ["exit 1", "exit 127", "kill -9 $$", None])
def test_it_is_not_green_where_tmux_cannot_be_run(world, healthy, script, monkeypatch):
    world.outside_tmux()
    with monkeypatch.context() as patch:
        if script:
            world.program("tmux", script)
        else:
            (world.root / "bin/tmux").write_text("no program")
            (world.root / "bin/tmux").chmod(0o700)
        patch.setattr("tray.base.processes.running_executable", lambda _: f"{world.root}/bin/tmux")
        now = scan()
    (world.root / "bin/tmux").unlink()

    assert (len(now.sessions), now.colour) == (2, "grey")


@pytest.mark.parametrize("step", ["list_servers", "capture"])
def test_a_terminal_that_raises_hides_no_session_and_is_not_green(
    world, healthy, step, monkeypatch
):
    world.outside_tmux()
    monkeypatch.setattr(Tmux, step, lambda *_, **__: 1 / 0)

    now = scan()

    assert (len(now.sessions), now.colour) == (2, "grey")
    assert "division by zero" in now.blind_spots[0]


def test_an_error_in_a_helper_thread_is_not_lost():
    with pytest.raises(ZeroDivisionError):
        waiting.map_in_threads(lambda number: 1 / number, [1, 0])


def test_a_transcript_that_raises_makes_only_its_session_unknown(world, healthy, monkeypatch):
    bad = world.claude(name="bad", say="hello")
    read = read_session.ConversationReader.read
    monkeypatch.setattr(
        read_session.ConversationReader,
        "read",
        lambda self, file, *rest: 1 / 0 if file.pid == bad.pid else read(self, file, *rest),
    )

    assert (named("bad").verdict, named("well").verdict) == ("unknown", "connected")


class AtOnce(threading.Thread):
    start = threading.Thread.run


class Answers(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += 1
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 500)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("link", "statuses", "colours"),
    [
        ("up", [200, 302, 302, 200], ["green", "green", "grey", "green"]),
        ("up", [200, 503, 200, 503], ["green"] * 4),
        ("up", [403, 403, 403], ["green"] * 3),  # it has never answered
        ("off", [], []),
    ],
)
def test_it_takes_two_failures_after_an_answer(world, link, statuses, colours, monkeypatch):
    server = http.server.HTTPServer(("127.0.0.1", 0), Answers)
    server.statuses, server.asked = list(statuses), 0
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.claude(link=link)
    world.configure(f'probe_url = "http://127.0.0.1:{server.server_port}/"')
    machine, seen = Machine(), []
    monkeypatch.setattr(machine.clock, "uptime", iter(range(0, 10**9, 100)).__next__)
    monkeypatch.setattr(outages, "threading", SimpleNamespace(Thread=AtOnce))

    for _ in statuses or [None]:
        observations = [one.observation for one in machine.scan_only().snapshot.sessions]
        machine.outages.probe_due_routes(observations, machine.settings.config.probe_url)
        seen.append(machine.scan_only().snapshot.colour)

    assert server.asked == len(statuses) and seen == (colours or ["green"])
    server.shutdown()


@pytest.mark.quick
def test_three_sessions_in_one_folder_are_told_apart_everywhere(world, there):
    tasks = ["Fix the checkout", "Port the parser", "Write the docs"]
    for task in tasks:
        there.claude(folder="shop", named_by="derived", say=task)
    there.claude(name="busy", **background_shell())

    table = world.cli("status").stdout
    assert all(task in table for task in tasks)
    assert "replied, still running: the test suite" in table
    assert "3 finished, 1 with background work" in table
    if there is world:
        world.reboot()
        assert all(task in messages.resume_offer_message(scan().lost).body for task in tasks)


@pytest.mark.macos
def test_a_plain_terminal_says_what_is_asked(world):
    call = records_of_a_call("Write", {"file_path": "/etc/hosts", "content": "x"})
    world.outside_tmux(records=call, question="Do you want to proceed?")

    assert scan().sessions[0].detail == "Write /etc/hosts"


def test_typing_in_a_plain_terminal_counts_as_seen(world, monkeypatch):
    world.outside_tmux(say="hello")
    (session,) = scan().sessions
    assert session.turn == "finished"

    # The kernel dates a terminal's input in steps of 8 s.
    def types_and_is_seen():
        os.write(world.terminal, b"x")
        return waiting.poll(lambda: scan().sessions[0].turn == "idle", 1)

    until(types_and_is_seen, "the key to be dated", 30)


def test_a_crash_report_and_a_reply_are_masked(world):
    world.claude(say="hello", answer_with="The password is PLANT42. Bye.")
    crashing = world.claude(name="dies", say="RUN deploy --token PLANT")
    scan()
    crashing.kill()

    assert "deploy --token ***" in named("dies").detail
    for words in ("status", "status --json", "show dies", "sessions", "explain dies"):
        assert "PLANT" not in world.cli(*words.split()).stdout


def test_a_signal_that_ends_background_work_is_a_crash_with_continue_on_offer(world):
    claude = world.claude(name="api", **background_shell())
    scan()

    claude.kill(signal.SIGTERM)

    assert (named("api").verdict, named("api").turn) == ("no_claude", "interrupted")
    assert "Continue" in [action.label for action in offered(named("api"))]


def test_background_work_that_the_transcript_does_not_name_still_counts(world):
    world.claude(name="api", say="hello").set(status="shell")

    assert wording.state_of(named("api")) == "replied, still running: a command"
    assert world.cli("wait", "api", "--timeout", "1").returncode == 1


def test_wait_fails_if_the_work_is_stopped_and_no_reply_follows(world):
    claude = world.claude(name="api", **background_shell())
    waiting_for_it = world.spawn(TRAY, "wait", "api")
    until(
        lambda: "Waiting for its background work" in waiting_for_it.output(), waiting_for_it.output
    )

    claude.set(status="idle")

    assert waiting_for_it.wait(30) == 1 and "was stopped" in waiting_for_it.output()


def test_status_gives_one_hint_for_each_kind_of_problem(world):
    for _ in range(4):
        world.claude(link="dropped")
    world.claude(question="Push?"), world.claude(question="Delete?")

    advice = world.cli("status").stdout.partition("6 need you")[2]

    assert advice.count("Press Reconnect") == advice.count("Answer or close") == 1
    assert "Push?" in advice and "Delete?" in advice
    command = advice.partition("Reconnect: claude-tray ")[2].splitlines()[0]
    assert len(world.json(*command.split())["outcomes"]) == 4


def test_a_session_inside_an_editors_terminal_is_left_to_the_user(world):
    program = world.root / "bin/nvim"
    shutil.copy(shutil.which("script"), program)
    world.bind()
    claude = world.claude(prefix=["sh", "-c", 'exec nvim -qc "$0" /dev/null'], link="dropped")
    world.start_tray()

    (outcome,) = world.json("reconnect", "--apply")["outcomes"]

    assert (outcome["refusal"], outcome["pending"]) == ("it runs inside Neovim", False)
    assert hints.hint_of(scan().sessions[0]).startswith("Run /remote-control in the session")
    assert claude.keys_received() == b""


def test_after_an_automatic_reconnect_the_next_try_is_named(world):
    world.configure('auto_reconnect = true\nprobe_url = ""')
    claude = world.claude(link="dropped")
    assert revive(apply=True, automatic=True)[0].result == "done"

    claude.set(link="dropped")

    session = until(lambda: (one := scan().sessions[0]).verdict == "reconnectable" and one)
    assert 0 < session.next_try - session.observation.now <= 31
    assert "The next automatic try is at " in hints.hint_of(session)


@pytest.mark.parametrize(
    ("state", "flags", "status"),
    [
        ({}, [], 0),
        ({"status": "busy"}, [], 0),
        ({}, ["--model=opus", "--permission-mode", "acceptEdits"], 0),
        ({"question": "Go?"}, [], 1),
        ({"link": "logged_out"}, [], 1),
        ({}, ["--model", "haiku"], 1),
        ({}, ["--disallowedTools", "Bash"], 1),
        ({"mode": "bypassPermissions"}, ["--permission-mode", "acceptEdits"], 1),
        ({}, ["Fix the test"], 1),
    ],
)
def test_up_succeeds_only_if_a_running_session_is_as_it_was_asked_for(world, state, flags, status):
    launch = "--name", "api", "--model", "opus", "--permission-mode", "acceptEdits"
    claude = world.claude(*launch, **state)

    done = world.cli("up", "api", "--", *flags)

    assert done.returncode == status, done.stdout
    assert claude.keys_received() == b"" and len(world.stand_ins()) == 1


def test_send_with_wait_fails_at_a_dialog_on_any_host(world, there):
    there.claude(name="api")
    host = "local" if there is world else "box"

    done = world.cli("send", "api", "RUN make", "--wait", "--host", host)

    assert done.returncode == 1 and "it needs you: Run: make" in done.stdout


@pytest.mark.parametrize(("stop_reason", "turn"), [("end_turn", "finished"), (None, "working")])
def test_words_before_a_tool_call_are_no_reply_while_a_subagent_runs(world, stop_reason, turn):
    launched = {"status": "async_launched", "agentId": "a1"}
    records = records_of_a_call("Agent", {"description": "a review"}, launched)
    records.append({"type": "assistant", "message": {"content": "Now", "stop_reason": stop_reason}})

    world.claude(name="api", records=records, status="busy")

    assert (named("api").turn, named("api").background[0].description) == (turn, "a review")


def test_it_is_not_green_before_a_host_has_answered(world, healthy):
    world.program("ssh", "exec sleep 600")
    hosts = '{"format": 1, "hosts": [{"name": "box", "target": "box.invalid"}]}'
    world.configure("").with_name("hosts.json").write_text(hosts)

    watch = world.spawn(TRAY, "watch", "--format", "waybar")

    until(lambda: "\n" in watch.output(), "a line")
    first = json.loads(watch.output().splitlines()[0])
    assert (first["class"], first["tooltip"]) == ("grey", "box has not answered yet")


def test_an_editor_that_was_started_from_a_pane_has_no_pane_on_any_host(world, there):
    there.bind()
    claude = there.claude(entrypoint="claude-vscode", link="dropped")
    there.claude("-p", entrypoint="claude-vscode")  # as when such a session runs it

    (row,) = world.json("status")["sessions"]

    assert (row["verdict"], row["in_editor"], row["pane"]) == ("reconnectable", True, None)
    assert world.cli("reconnect", "--apply", "--host", row["host"]).returncode == 1
    assert claude.keys_received() == b""


@pytest.mark.parametrize(
    ("folder", "name"), [(".cursor", "Cursor"), (".vscode-server", "VS Code"), (".trae", "Trae")]
)
def test_a_fork_is_known_by_where_its_extension_is(world, folder, name, monkeypatch):
    world.claude(entrypoint="claude-vscode")
    program = f"{world.home}/{folder}/extensions/anthropic.claude-code-2.1.358/resources/claude"
    monkeypatch.setattr("tray.base.processes.argv", lambda _: [program])

    assert scan().sessions[0].terminal == name


@pytest.mark.parametrize(("prompt", "colour"), [("WORK 600", "grey"), ("hello", "green")])
def test_one_that_ends_mid_turn_in_a_plain_terminal_is_not_green_meanwhile(
    world, healthy, prompt, colour, monkeypatch
):
    monkeypatch.setattr("tray.ledger.states.SETTLE_SECONDS", 600)
    monkeypatch.setattr("tray.ledger.why_it_ended.SETTLE_SECONDS", 600)
    claude = world.outside_tmux(say=prompt)
    scan()

    claude.kill(signal.SIGTERM)

    assert scan().colour == colour


@pytest.mark.linux_only("it looks through /proc/PID/root")
def test_a_session_file_that_was_just_written_is_not_taken_for_one_in_a_sandbox(world, monkeypatch):
    claude = world.claude()
    reader = read_session.SessionReader(processes.by_pid(claude.pid), Machine().terminals)
    monkeypatch.setattr(files, "_CLOCK_TICK_NS", 10**12)

    assert not reader.has_a_hidden_home
