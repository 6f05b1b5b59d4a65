"""What holds in kitty and in both Herdrs."""

import signal
import socket
import threading

import psutil
import pytest

from support.herdr import Herdr
from support.resuming import outdated, results
from support.world import KEY, leader_of, running, until
from tray import restore, revive, scan
from tray.actions import offers, runner
from tray.actions.launch import idle_shell
from tray.actions.restart import Restart
from tray.actions.update import Update
from tray.hosts import commands, registry
from tray.scanning.machine import Machine


def labels(subject):
    return [action.label for action in offers.offered(subject)]


def test_a_session_is_watched_with_its_screen_and_named_by_its_terminal(world, terminal):
    pane = terminal.shell()
    claude = world.claude(pane=pane, question="Drop the table?", say="hello")

    row = until(lambda: [s for s in world.json("status")["sessions"] if s["detail"]])[0]

    assert (row["verdict"], row["pane"], row["pid"]) == ("needs_human", pane.id, claude.pid)
    assert row["terminal"] == terminal.name and row["position"].startswith(terminal.name)
    assert (
        "Drop the table?" in row["detail"]
        and "Drop the table?" in world.cli("read", pane.id).stdout
    )
    assert row["abilities"] == ["capture", "key", "open", "show"]


@pytest.mark.parametrize("state", [{}, {"box": "yes, port it"}, {"status": "busy"}])
@pytest.mark.quick
def test_reconnect_sends_the_key_and_nothing_else(world, terminal, state):
    world.bind()
    other = world.claude(pane=terminal.shell(), link="up")
    claude = world.claude(pane=terminal.shell(), link="dropped", **state)

    assert results([o for o in revive(apply=True) if o.id == claude.id]) == ["done"]

    assert claude.connected and (claude.keys_received(), other.keys_received()) == (KEY, b"")


def test_no_key_is_sent_at_a_dialog(world, terminal):
    world.bind()
    claude = world.claude(pane=terminal.shell(), link="dropped", question="Go?")

    (outcome,) = revive(apply=True)

    assert outcome.refusal == "a dialog is open" and claude.keys_received() == b""


def test_text_is_neither_typed_nor_offered(world, terminal):
    claude = world.claude(pane=terminal.shell(), link="dropped", name="api", say="hello")

    sent, (row,) = world.cli("send", "api", "hello"), world.json("status")["sessions"]
    (outcome,) = revive(apply=True)

    assert sent.returncode == 1 and "types text only in tmux" in sent.stdout + sent.stderr
    assert (
        row["hint"] == "Run /remote-control in the session. "
        "To get a Reconnect button for it, run `claude-tray setup`."
    )
    assert labels(scan().sessions[0]) == ["Show", "Mark as read"]
    assert not (outcome.ok or outcome.pending) and claude.keys_received() == b""


def test_show_selects_its_tab(world, terminal):
    world.configure('terminal = ["true"]')
    claude = world.claude(pane=terminal.shell(), name="api")
    terminal.shell()

    done = world.cli("attach", "api")

    assert done.returncode == 0 and terminal.focused() == claude.pane.id, done.stdout


def test_its_death_with_several_sessions_is_a_loss(world, terminal):
    sessions = [world.claude(pane=terminal.shell(), say="hello") for _ in range(2)]
    scan()

    terminal.process.kill()
    for claude in sessions:
        claude.gone()
    terminal.process.wait()

    lost = {one.id: one.terminal for one in scan().lost}
    assert lost == {claude.id: terminal.name for claude in sessions}


def test_a_crashed_session_comes_back_at_its_own_prompt(world, terminal):
    pane = terminal.shell()
    claude = world.claude("--model", "opus", pane=pane, say="hello")
    scan()
    claude.kill()

    assert results(restore([claude.id], apply=True)) == ["done"]

    back = world.runner_of(claude.id)
    assert leader_of(back.pid) == pane.pid and "opus" in back.arguments


def test_restart_leaves_a_draft_alone_and_else_keeps_the_pane(world, terminal):
    pane = terminal.shell()
    claude = world.claude(pane=pane, name="api", say="hello", box="half a thought")
    pane.shows("half a thought")

    (refused,) = runner.run(Restart(Machine()), ["api"], apply=True)
    claude.set(box="")
    until(lambda: "half a thought" not in pane.screen())
    restarted = runner.run(Restart(Machine()), ["api"], apply=True)

    assert "unsent text" in refused.refusal and results(restarted) == ["done"]
    assert not running(claude.pid) and leader_of(world.runner_of(claude.id).pid) == pane.pid


def test_update_restarts_the_idle_session_in_its_pane_and_leaves_a_draft(world, terminal):
    idle = outdated(world, "--model", "opus", pane=terminal.shell())
    drafting = outdated(world, pane=terminal.shell(), box="half a thought")
    drafting.pane.shows("half a thought")
    until(lambda: not any(one.attended for one in scan().sessions), "nobody to be typing", 90)

    outcomes = runner.run(Update(Machine()), apply=True)

    assert results(outcomes) == ["done", "refused"] and outcomes[1].pending
    back = world.runner_of(idle.id)
    assert leader_of(back.pid) == idle.pane.pid and "opus" in back.arguments
    assert running(drafting.pid)
    assert [cost.kind for cost in scan().reboot_costs] == ["draft"]


def test_a_parked_session_comes_back_in_its_pane(world, terminal):
    claude = world.claude("--model", "opus", pane=terminal.shell(), name="api", say="hello")

    assert world.cli("park", "api", "--apply").returncode == 0
    assert not running(claude.pid) and [one.id for one in scan().parked] == [claude.id]
    assert results(restore([claude.id], apply=True)) == ["done"]

    back = world.runner_of(claude.id)
    assert leader_of(back.pid) == claude.pane.pid and "opus" in back.arguments


def test_restart_keeps_the_pane_if_its_prompt_is_drawn_late(world, terminal, monkeypatch):
    pane = terminal.shell()
    claude = world.claude(pane=pane, name="api", say="hello")
    rows_of, reads = idle_shell._rows_of, []

    def without_the_prompt_at_first(terminals, pane):
        reads.append(rows_of(terminals, pane))
        return ["theoldscreen"] if len(reads) == 1 else reads[-1]

    monkeypatch.setattr(idle_shell, "_rows_of", without_the_prompt_at_first)

    assert results(runner.run(Restart(Machine()), ["api"], apply=True)) == ["done"]
    assert leader_of(world.runner_of(claude.id).pid) == pane.pid


def test_one_that_hangs_is_a_blind_spot_and_holds_up_no_other(world, terminal):
    world.bind()
    hidden = world.claude(pane=terminal.shell(), link="up")
    in_tmux, machine = world.claude(link="dropped"), Machine()
    machine.take_snapshot()

    server = psutil.Process(terminal.process.pid)
    answering = server.children()[0] if terminal.name == "herdr-app" else server

    with world.frozen(answering.pid):
        now = machine.take_snapshot()
        revive(apply=True)

    assert in_tmux.connected and "does not answer" in now.blind_spots[0]
    assert next(s for s in now.sessions if s.pid == hidden.pid).verdict == "unknown"
    until(lambda: machine.take_snapshot().colour == "green", "it to be seen again")


@pytest.mark.parametrize("double", ["hc", "herdr"])
def test_a_newer_protocol_is_used_as_long_as_its_answers_can_be(world, request, double):
    world.bind()
    terminal = request.getfixturevalue(double)
    terminal.process.kill()
    terminal.process.wait()
    claude = world.claude(pane=terminal.start("--protocol", "99").shell(), link="dropped")

    (outcome,) = revive(apply=True)

    assert outcome.ok and claude.connected and scan().blind_spots == ()


@pytest.mark.parametrize("answer", [b"", b"\xff\n", b"[]\n", b"{}\n", b'{"result": 3}\n'])
@pytest.mark.parametrize("where", ["run/herdr-core/default.sock", "home/.config/herdr/herdr.sock"])
def test_an_answer_that_makes_no_sense_is_a_blind_spot(world, where, answer):
    path = world.root / where
    path.parent.mkdir(parents=True)
    with socket.create_server(str(path), family=socket.AF_UNIX) as server:

        def serve():
            with server.accept()[0] as link:
                link.recv(4096)
                link.sendall(answer)

        threading.Thread(target=serve, daemon=True).start()

        (spot,) = scan().blind_spots

    assert ("cannot be read" if answer else "hung up") in spot


def test_tmux_inside_it_is_tmux(world, terminal):
    pane = terminal.shell()
    pane.say("tmux new-session -s inner")
    until(lambda: world.tmux("list-clients"), "tmux")
    claude = world.claude(session="inner")

    (session,) = scan().sessions

    assert (session.terminal, session.pane) == ("tmux", claude.pane.id)


def test_the_variables_of_a_tmux_around_it_mislead_nobody(world, terminal):
    decoy = world.shell()
    inherited = f"TMUX={decoy.get('socket_path')},{decoy.get('pid')},0", f"TMUX_PANE={decoy.id}"
    claude = world.claude(pane=terminal.shell(), prefix=("env", *inherited))

    world.run_hook(claude)

    record = world.ledger()[claude.id]
    assert (record.place.terminal, record.place.saved_pane.pane) == (terminal.name, claude.pane.id)


def test_a_closed_tab_is_no_loss(world, terminal):
    terminal.shell()
    claude = world.claude(pane=terminal.shell(), say="hello")
    scan()

    psutil.Process(claude.pane.pid).send_signal(signal.SIGHUP)
    claude.gone()

    assert scan().lost == ()


def test_another_host_offers_only_what_that_terminal_can_do(world, server):
    pane = Herdr(server).start().shell()
    server.claude(pane=pane, link="dropped")

    (session,) = commands.fetch_status(registry.find_remote("box")).sessions

    assert (session.pane, session.terminal, labels(session)) == (pane.id, "herdr", ["Show"])
