"""Turns, Continue, holding back, the key, `next` and `wait`, for sessions on a host."""

import json
import signal
import time

import pytest

from support import faketime
from support.herdr import Herdr
from support.world import KEY, TRAY, running, until
from tray.actions.offers import Request, offered
from tray.base.text import from_iso, to_iso
from tray.base.waiting import Cancel
from tray.claude import commands
from tray.hosts import answers, dispatch
from tray.hosts.status import scan_all_hosts
from tray.scanning.machine import Machine

BOX = "--host", "box"
UNKEPT_SECRET = "--append-system-prompt", "text that no keyring has"


def turns(world):
    return {one["name"]: one["turn"] for one in world.json("status")["sessions"]}


def times_continued(claude):
    return claude.transcript.read_text().count(json.dumps(commands.CONTINUE_PROMPT))


def press(label, subject):
    (action,) = (action for action in offered(subject) if action.label == label)
    return dispatch.press(Machine(), Request(action, (subject,)), Cancel())[0]


def open_terminals_in(world):
    """A terminal emulator with no window."""
    log = world.runtime / "terminal"
    world.program("term", f'sleep 600 | script -qfec "stty cols 100 rows 30; $*" {log} >/dev/null')
    world.configure('terminal = ["term"]')


def test_turns_are_listed_counted_and_muted(world, server):
    server.claude(name="busy", say="WORK 600"), server.claude(name="done", say="hello")
    asking = server.claude(name="asks", say="RUN make")
    bar = world.spawn(TRAY, "watch", "--format", "tmux", *BOX)

    assert turns(world) == {"busy": "working", "done": "finished", "asks": "waiting"}
    line = world.cli("status", "--format", "line", *BOX).stdout
    assert line == "1 needs you, 1 finished, 1 working\n"
    until(lambda: bar.output().endswith(line), bar.output)
    assert [one["id"] for one in world.json("mute", "asks", *BOX)["muted"]] == [asking.id]
    assert "asks (box · work:2) is muted" in world.cli("mute").stdout


@pytest.mark.parametrize("offset", ["+3h", "-3h"])
def test_times_are_by_this_machines_clock_whatever_the_hosts_says(world, server, offset):
    skewed = faketime.variables() | {"FAKETIME": offset}
    server.claude(name="api", say="RUN make")
    stream = world.spawn(TRAY, "watch", "--json", *BOX, env=skewed)
    until(lambda: '"api"' in stream.output() and stream.output().endswith("\n"), stream.output)
    once = world.cli("status", "--json", env=skewed).stdout
    our_time = time.time() + int(offset[:2]) * 3600

    for line in (once, stream.output().splitlines()[-1]):
        (session,) = json.loads(line)["sessions"]
        for field in ("since", "turn_since"):
            assert abs(from_iso(session[field]) - our_time) < 300


def test_a_slow_answer_moves_no_time():
    def skew(ahead, before):
        return answers.clock_skew({"at": to_iso(time.time() + ahead)}, before)

    assert [skew(-8, 0), skew(3595, 0), skew(3565, 3600), skew(0, 3600)] == [0, 3600, 3600, 0]
    assert answers.clock_skew({}) == 0


@pytest.mark.parametrize("how", ["next", "next in a terminal", "Show"])
def test_going_to_one_that_has_finished_counts_as_being_there(world, server, how):
    open_terminals_in(world)
    claude = server.claude(name="api", say="hello")
    assert turns(world) == {"api": "finished"}

    if how == "Show":
        assert press("Show", scan_all_hosts(Machine()).sessions[0]).ok
    elif how == "next":
        assert world.cli("next").returncode == 0
    else:
        world.in_terminal(TRAY, "next", *BOX)

    until(lambda: server.viewed() == [claude.pane.id], "the client")
    for command in server.commands():  # as when its window is closed
        command.send_signal(signal.SIGHUP)
    server.tmux("detach-client", "-s", "work")
    until(lambda: not server.viewed(), "the client to go")
    assert turns(world) == {"api": "idle"}


def test_continue_is_advised_with_its_host_and_runs_there(world, server):
    first, second = (server.claude(name=name, say="WORK 600") for name in ("one", "two"))
    server.come_back()

    assert world.cli("resume", "one", "--continue", "--apply", *BOX).returncode == 0
    advice = world.cli("resume", "--apply", *BOX).stdout.rpartition("claude-tray ")[2]
    assert (times_continued(first), times_continued(second)) == (1, 0)

    assert world.cli(*advice.split()).returncode == 0
    assert (times_continued(first), times_continued(second)) == (1, 1)


def test_the_trays_setting_continues_what_it_resumes_there(world, server):
    claude = server.claude(say="WORK 600")
    server.come_back()
    world.configure('resume = "auto"\ncontinue_interrupted = true')

    tray = world.start_tray()

    until(lambda: "; continued" in tray.output(), tray.output, 60)
    assert times_continued(claude) == 1


@pytest.mark.quick
def test_the_buttons_resume_all_continue_and_resume_anyway(world, server, desktop):
    cut = server.claude("--name", "api", say="WORK 600")
    held = server.claude("--name", "other", *UNKEPT_SECRET, say="hello")
    server.come_back()
    until(lambda: any(one["held_back"] for one in server.json("status")["lost"]))
    sent = desktop.listen()
    world.start_tray()
    until(desktop.shown, "the offer")

    desktop.press("Resume all")

    until(lambda: "1 of 2 sessions resumed" in "".join(sent()), sent, 60)
    assert "other (box · work:1) is held back" in sent()[-1]
    assert list(server.session_files()) == [cut.id]
    until(desktop.shown, "the report")
    desktop.press("Continue")
    until(lambda: times_continued(cut), "the prompt")
    desktop.click("1 to resume", "other", "Resume anyway")
    assert server.find(held.id)


def test_one_that_is_held_back_takes_force(world, server):
    claude = server.claude(*UNKEPT_SECRET, name="api", say="hello")
    server.come_back()

    refused = world.cli("resume", "api", "--apply", *BOX)
    assert refused.returncode == 1 and "--append-system-prompt" in refused.stdout
    assert server.session_files() == {}

    assert world.cli("resume", "api", "--apply", "--force", *BOX).returncode == 0
    assert server.find(claude.id)


@pytest.mark.parametrize("how", ["typed", "pressed", "automatically"])
def test_the_key_reconnects_mid_turn_and_over_a_draft(world, server, how):
    server.bind()
    server.configure('probe_url = ""')
    claude = server.claude(name="api", link="dropped", status="busy", box="yes, port it")

    if how == "typed":
        assert "with one keystroke" in world.cli("reconnect", "--apply", *BOX).stdout
    elif how == "pressed":
        assert press("Reconnect", scan_all_hosts(Machine()).sessions[0]).ok
    else:
        world.configure("auto_reconnect = true")
        world.start_tray()

    until(lambda: claude.connected, "the link")
    assert claude.keys_received() == KEY and claude.chords()[0]["box"] == "yes, port it"


def test_a_reconnect_is_left_pending_only_where_a_tray_will_do_it(world, server):
    claude = server.claude(name="api", link="dropped", status="busy")
    assert not world.json("reconnect", "--apply", *BOX)["outcomes"][0]["pending"]
    world.start_tray()

    assert world.json("reconnect", "--apply", *BOX, "--", "api")["outcomes"][0]["pending"]

    claude.set(status="idle")
    until(lambda: claude.connected, "the link")


@pytest.mark.parametrize("how", ["typed", "pressed"])
def test_one_that_its_terminal_resumed_bare_is_restarted_with_its_flags(world, server, how):
    herdr = Herdr(server).start()
    claude = server.claude("--model", "opus", pane=herdr.shell(), say="hello")
    claude.pane.report(claude.id)
    server.come_back()
    herdr.start()
    (bare,) = until(
        lambda: [s for s in scan_all_hosts(Machine()).sessions if s.activity == "ready"]
    )

    if how == "typed":
        assert world.cli("restart", "--with-its-flags", "--apply", *BOX).returncode == 0
    else:
        assert press("Restart with its flags", bare).ok

    assert "opus" in server.runner_of(claude.id).arguments


def start_waiting(world, server, *options):
    claude = server.claude(name="api", say="RUN make")
    waiting = world.spawn(TRAY, "wait", "api", *options, *BOX)
    until(lambda: "The session needs you: Run: make" in waiting.output(), waiting.output)
    return claude, waiting


def test_wait_tells_of_a_dialog_while_it_is_open_and_fails_without_a_reply(world, server):
    claude, waiting = start_waiting(world, server)
    timed_out = world.cli("wait", "api", "--timeout", "0.5", *BOX)

    claude.kill()

    assert timed_out.returncode == 1 and "had not ended after 0.5 s" in timed_out.stdout
    assert waiting.wait(30) == 1 and "it stopped before it had replied" in waiting.output()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_wait_that_is_stopped_leaves_nothing_behind(world, server, number):
    _, waiting = start_waiting(world, server)
    (far_side,) = server.commands()

    waiting.send_signal(number)

    assert waiting.wait(30) != 0 and "Traceback" not in waiting.output()
    until(lambda: not running(far_side.pid), "the wait on the host to end")
    until(lambda: len(server.sshd_processes()) == 1, "the connection to end")


def test_a_wait_whose_connection_drops_fails(world, server):
    _, waiting = start_waiting(world, server)

    server.kill_sshd()

    assert waiting.wait(30) == 1 and "box: the connection ended" in waiting.output()
    until(lambda: not server.commands(), "the wait on the host to end")


def test_a_wait_on_a_host_that_hangs_still_times_out(world, server):
    server.program("claude-tray", "echo '<claude-tray>'; exec sleep 600")

    done = world.cli("wait", "api", "--timeout", "0.1", *BOX)

    assert done.returncode == 1 and "box: it did not answer" in done.stderr


def test_send_with_a_timeout_on_a_host_that_hangs_still_times_out(world, server):
    server.program("claude-tray", "echo '<claude-tray>'; exec sleep 600")

    sending = world.spawn(TRAY, "send", "api", "hello", "--wait", "--timeout", "0.1", *BOX)

    assert sending.wait(90) == 1 and "box: it did not answer" in sending.output()
