"""A terminal that claude-tray has no way into, and a conversation that is open twice."""

import shlex

import pytest

from support.resuming import results
from support.world import need, offspring, until
from tray import restore, scan
from tray.actions import offers
from tray.actions.resume import Resume
from tray.alerts import reports
from tray.base.waiting import Cancel
from tray.hosts import dispatch
from tray.scanning.machine import Machine

BWRAP = "bwrap --new-session --dev-bind / /"


def in_xterm(world, *command, **how):
    need("xterm")
    before = world.stand_ins()
    xterm = world.spawn("xterm", "-e", *command or ["claude"], **how)
    (pid,) = until(lambda: world.stand_ins() - before, "the stand-in")
    return xterm, world.stand_in(pid).set(name="api", say="hello")


def cut_the_power_of(xterm, claude):
    claude.kill()
    close(xterm, claude)


def close(xterm, claude):
    xterm.kill()
    xterm.wait()
    claude.gone()


@pytest.mark.parametrize("command", [[], ["bash", "-c", "claude; :"], ["script", "-qc", "claude"]])
def test_it_is_named_and_promises_no_reconnect(world, display, command):
    world.bind()
    in_xterm(world, *command)[1].set(link="dropped")

    (row,), table = world.json("status")["sessions"], world.cli("status").stdout

    assert (row["terminal"], row["position"], row["abilities"]) == ("xterm", None, [])
    assert "api (xterm): Run /remote-control in the session" in table and "no tmux" not in table


@pytest.mark.parametrize("recorded_by", ["the hook", "a scan"])
def test_closing_it_closes_its_session_with_no_alarm(world, display, recorded_by):
    xterm, claude = in_xterm(world)
    world.run_hook(claude) if recorded_by == "the hook" else scan()

    close(xterm, claude)

    assert (scan().lost, scan().sessions) == ((), ())
    assert [closed.place for closed in scan().closed] == ["xterm"]


def test_an_exit_that_closes_its_window_is_no_loss(world, display):
    need("xdotool")
    xterm, claude = in_xterm(world)
    scan()

    world.run("xdotool", "mousemove", "50", "50", "type", "/exit\r")
    xterm.wait(20)

    assert scan().lost == () and [one.id for one in scan().closed] == [claude.id]


def test_it_comes_back_in_tmux_and_the_report_says_where_and_shows_it(world, display):
    opened = world.program("emulator")
    world.configure('terminal = ["emulator"]')
    xterm, claude = in_xterm(world)
    scan()
    cut_the_power_of(xterm, claude)
    machine = Machine()
    request = offers.for_all(Resume, machine.take_snapshot().lost)

    message = reports.build_report(request, dispatch.press(machine, request, Cancel())).message
    shown = dispatch.press(machine, message.click, Cancel())

    assert message.title == "api (claude:0) resumed · hello" and message.is_persistent
    assert "it ran in xterm, and is in tmux now" in message.body
    assert [button.label for button in message.buttons] == ["Show"] and results(shown) == ["done"]
    assert world.find(claude.id).pane.id in until(opened)


def test_one_that_was_started_from_a_tmux_pane_is_not_taken_for_that_pane(world, display):
    need("xterm")
    world.shell().say("xterm -e claude &")
    claude = world.only_stand_in(None).set(say="hello")
    world.run_hook(claude)

    scan()

    assert (
        world.ledger()[claude.id].place.saved_pane,
        world.ledger()[claude.id].terminal_name,
    ) == (
        None,
        "xterm",
    )


def test_cmux_is_left_to_resume_its_own_and_is_checked(world, display):
    in_cmux = "env", "CMUX_SURFACE_ID=7", "claude"
    xterm, claude = in_xterm(world, *in_cmux, "--model", "opus")
    scan()
    cut_the_power_of(xterm, claude)

    (left,) = restore(apply=True)
    in_xterm(world, *in_cmux, "--resume", claude.id)

    (row,) = world.json("status")["sessions"]
    assert "twice, if cmux resumes it by itself" in left.refusal and not world.tmux("ls")
    assert (row["terminal"], row["lacks"]) == ("cmux", "--model opus")
    assert "Exit it and start it again" in row["hint"]


def test_a_conversation_that_is_open_twice_is_named_on_both_rows_until_one_is_left(world):
    first = world.claude(name="api", say="hello")
    second = world.claude("--resume", first.id, name="api")

    now, table = world.json("status"), world.cli("status").stdout
    colour, restarted = scan().colour, world.cli("restart", "work:0", "--apply").stdout
    second.exit()

    assert [row["also_open_in"] for row in now["sessions"]] == ["work:1", "work:0"]
    assert "api (work:0), api (work:1)" in now["warnings"][0] and colour == "amber"
    assert table.count("open twice") == 2 and "also open in work:1" in restarted
    assert (scan().warnings, scan().colour) == ((), "green")


def test_no_twin_is_made_of_one_that_is_starting_out_of_sight(world, display):
    need("xterm")
    claude = world.claude(say="hello")
    scan()
    world.tmux("kill-server")
    claude.gone()
    stuck = shlex.join(["exec", "-a", "claude", "bash", "-c", "read", "--resume", claude.id])
    xterm = world.spawn("xterm", "-e", "bash", "-c", stuck)
    until(lambda: offspring(xterm.pid, lambda one: one.cmdline()[:1] == ["claude"]))

    (outcome,) = restore(apply=True)

    assert "is already resuming it" in outcome.refusal and not world.session_files()


@pytest.mark.parametrize("inner", ["script -qc claude /dev/null", f"{BWRAP} claude"])
def test_a_sandbox_around_a_terminal_session_of_its_own_holds_it_back(world, display, inner):
    need("unshare", "bwrap")
    command = ["sh", "-c", f"{inner}; :"]
    in_xterm(world, "unshare", "--user", "--map-current-user", "--net", *command)
    scan()
    world.reboot()

    assert "its own network" in (scan().lost[0].held_back or "")


def test_a_reboot_is_not_called_safe_while_a_draft_could_hide_in_it(world, display):
    xterm, claude = in_xterm(world)

    (cost,) = world.json("status")["reboot_costs"]
    careful = world.cli("wait", "--safe-to-reboot", "--timeout", "0.5")
    only_work = world.cli("wait", "--all", "--timeout", "0.5")

    assert cost["kind"] == "unseen_prompt"
    assert careful.returncode == 1 and "api (xterm): its prompt cannot be read" in careful.stdout
    assert (
        only_work.returncode == 0 and "api (xterm): its prompt cannot be read" in only_work.stdout
    )
    close(xterm, claude)
    assert world.cli("wait", "--safe-to-reboot", "--timeout", "0.5").returncode == 0
