"""Resuming into the Herdr app, whose terminals come back as bare shells."""

import os
import re
import shutil
import time

import pytest

from support.hc import Hc
from support.resuming import add_to, results
from support.world import leader_of, need, running, until
from tray import restore, scan
from tray.actions import offers
from tray.actions.launch import idle_shell
from tray.alerts import messages
from tray.app.automatic import ResumeWhenTerminalOpens
from tray.terminal.others.herdr_app import HerdrApp

LINE = re.compile(r" /bin/sh ~/\.local/state/claude-tray/launch/[0-9a-f]{12} ")
PROMPTS = {
    "bash": (".bashrc", r"PS1='\[\e[32m\]\t $(echo main)\[\e[0m\] \W\n❯ '"),
    "zsh": (".zshrc", "PROMPT='%K{blue} %~ %k\ue0b0 '; RPROMPT='%* ✔'"),
    "fish": (".config/fish/config.fish", "function fish_right_prompt; date +%T; end"),
}


def lose(world, hc, *folders, scan=scan):
    sessions = [world.claude(pane=hc.shell(f), say="hello") for f in folders or ["app"]]
    scan()
    world.reboot()
    return sessions


def reopen(hc, *options):
    """Returns the terminals, once each has drawn its prompt."""
    hc.start(*options)
    until(lambda: all(one["pid"] for one in hc.terminals()), "the shells")
    terminals = {one["address"]: hc.terminal(one["address"]) for one in hc.terminals()}
    until(lambda: all(one.screen() for one in terminals.values()), "their prompts")
    return terminals


def place_of(world, hc, claude):
    pid = leader_of(world.runner_of(claude.id).pid)
    return next(one["address"] for one in hc.terminals() if one["pid"] == pid)


def typed_at(hc, address):
    return [text for where, text in hc.inputs() if where == address]


def test_fifteen_come_back_each_in_its_own_terminal_and_a_shell_in_use_is_untouched(world, hc):
    spare = hc.shell("shared")
    sessions = lose(world, hc, *["shared"] * 4, *(f"p{n}" for n in range(11)))
    terminals = reopen(hc)
    terminals[spare.id].type("pg_dump prod > ")
    terminals[spare.id].shows("pg_dump prod >")

    assert results(restore(apply=True)) == ["done"] * 15

    assert [place_of(world, hc, one) for one in sessions] == [one.pane.id for one in sessions]
    for one in sessions:
        typed, enter = typed_at(hc, one.pane.id)
        assert LINE.fullmatch(typed) and enter == "\r"
    assert typed_at(hc, spare.id) == [] and spare.screen().endswith("pg_dump prod >")
    assert len(hc.terminals()) == 16 and not hc.entries("resized") and not world.tmux("ls")


@pytest.mark.parametrize("is_half_typed", [False, True])
@pytest.mark.parametrize("shell", PROMPTS)
def test_whatever_the_prompt_only_an_untouched_shell_is_typed_at(world, shell, is_half_typed):
    need(shell)
    add_to(world, *PROMPTS[shell])
    world.setenv(SHELL=shutil.which(shell))
    hc = Hc(world).start()
    (claude,) = lose(world, hc, "it's $HOME")
    own = reopen(hc)[claude.pane.id]
    if is_half_typed:  # at once, which the kernel does not date
        own.type("pg_dump prod > ")
        own.shows("pg_dump prod >")

    assert results(restore(apply=True)) == ["done"]

    assert (place_of(world, hc, claude) == own.id) != is_half_typed
    assert bool(typed_at(hc, own.id)) != is_half_typed and running(own.pid)


@pytest.mark.parametrize("use", ["a job", "a program", "a cleared screen", "a question", "dash"])
def test_a_shell_in_use_or_in_doubt_gets_no_key_and_the_session_a_tab(world, hc, monkeypatch, use):
    monkeypatch.setattr(idle_shell, "_PROMPT_SECONDS", 1)
    (claude,) = lose(world, hc)
    if use == "a question":
        add_to(world, ".bashrc", '[ "$HC_TERMINAL_ID" != t1 ] || read -n 1 -p "Update? [Y/n] "')
    if use == "dash":  # which reads nothing before Enter, so that nothing shows a half-typed line
        world.setenv(SHELL="/bin/sh")
    own = reopen(hc)[claude.pane.id]
    if command := {"a job": "sleep 99 &", "a program": "cat", "a cleared screen": "clear"}.get(use):
        if use == "a cleared screen":  # as if the user had come a minute later
            tty = f"/proc/{own.pid}/fd/0"
            os.utime(tty, (time.time() + 60,) * 2)
        else:
            own.say(command)
            own.shows("[1]" if use == "a job" else "cat")

    assert results(restore(apply=True)) == ["done"]

    assert typed_at(hc, own.id) == [] and place_of(world, hc, claude) != own.id


def test_a_key_that_joins_the_line_stops_enter(world, hc, monkeypatch):
    monkeypatch.setattr(idle_shell, "_ECHO_SECONDS", 0.5)
    (claude,) = lose(world, hc)
    own, write = reopen(hc)[claude.pane.id], HerdrApp._write
    monkeypatch.setattr(HerdrApp, "_write", lambda *a: (own.type("rm -r "), write(*a)))

    (outcome,) = restore(apply=True)

    assert outcome.result == "failed" and "Enter was not pressed" in outcome.message
    assert "\r" not in typed_at(hc, own.id) and [lost.id for lost in scan().lost] == [claude.id]


def test_after_a_reset_the_same_address_is_another_terminal(world, hc):
    (claude,) = lose(world, hc)
    stranger = hc.start("--reset").shell()

    assert results(restore(apply=True)) == ["done"]

    assert stranger.id == claude.pane.id != place_of(world, hc, claude) and hc.inputs() == []


@pytest.mark.parametrize("has_a_core", [False, True])
def test_resume_waits_until_the_user_has_opened_the_app(world, hc, has_a_core):
    (claude,) = lose(world, hc)
    if has_a_core:
        hc.start(app=False)
    asked = len(hc.commands())

    (outcome,), (lost,) = restore(apply=True), scan().lost

    assert (outcome.refusal, outcome.pending) == ("the Herdr app is not open", True)
    assert (
        "app cannot be resumed yet: the Herdr app is not open"
        in messages.resume_offer_message((lost,)).body
    )
    assert (lost.pending, lost.error) == (True, None) and len(hc.commands()) == asked
    assert not (world.session_files() or world.tmux("ls"))

    world.start_tray()
    hc.open_app() if has_a_core else hc.start()

    assert place_of(world, hc, claude) == claude.pane.id


def test_nothing_is_resumed_as_the_app_opens_unless_that_was_asked_for(world, hc):
    lose(world, hc)
    reopen(hc)

    assert ResumeWhenTerminalOpens().due(scan(), 0) is None


def test_it_goes_to_tmux_only_when_asked(world, hc):
    (claude,) = lose(world, hc)

    offered = [action.label for action in offers.offered(scan().lost[0])]
    done = world.cli("resume", "--in-tmux", "--apply")

    assert "Resume in tmux" in offered and "is in tmux now" in done.stdout
    assert world.find(claude.id).pane.position == "claude:0.0"


def test_without_the_app_the_core_gives_it_a_terminal(world, hc):
    (claude,) = lose(world, hc)
    hc.start("--reset", app=False)
    shutil.rmtree(hc.app_socket.parent)
    (world.root / "bin/herdr-app").unlink()

    assert results(restore(apply=True)) == ["done"] and place_of(world, hc, claude) == "t1"


def test_without_the_app_show_attaches_in_a_new_terminal(world, hc):
    opened = world.program("emulator")
    world.configure('terminal = ["emulator"]')
    claude = world.claude(pane=hc.shell())
    hc.close_app()
    shutil.rmtree(hc.app_socket.parent)
    (world.root / "bin/herdr-app").unlink()

    assert world.cli("attach", claude.id).returncode == 0
    assert until(opened).split() == ["env", f"HC_SOCKET={hc.socket}", "hc", "attach", "t1"]


@pytest.mark.parametrize(("name", "given"), [("123", None), ('"x" --argv', '"x" --argv')])
def test_the_name_of_a_new_tab_stays_text_or_is_left_out(world, hc, name, given):
    world.claude(pane=hc.shell(), name=name, say="hello")
    scan()
    world.reboot()
    hc.start("--reset").shell()

    assert results(restore(apply=True)) == ["done"]
    assert hc.commands()[-1]["args"].get("name") == given


def test_a_sandbox_comes_back_around_it(world, hc):
    need("bwrap")
    sandbox = "bwrap", "--dev-bind", "/", "/", "--unshare-net"
    claude = world.claude(pane=hc.shell(), prefix=sandbox, say="hello")
    scan()
    world.reboot()
    reopen(hc)

    assert results(restore(apply=True)) == ["done"] and place_of(world, hc, claude) == "t1"
    network = os.readlink(f"/proc/{world.runner_of(claude.id).pid}/ns/net")
    assert network != os.readlink("/proc/self/ns/net")


def test_an_agent_that_the_app_started_comes_back_with_its_flags(world, hc):
    hc.shell()
    world.run("herdr-app", "do", "tab.new", "--argv", '["claude", "--model", "opus"]')
    claude = world.only_stand_in(None).set(say="hello")
    scan()
    world.reboot()
    reopen(hc)

    assert results(restore(apply=True)) == ["done"] and place_of(world, hc, claude) == "t2"
    assert world.runner_of(claude.id).arguments == ["--resume", claude.id, "--model", "opus"]


def test_on_another_host_it_waits_too_and_goes_to_tmux_when_asked(world, server):
    (claude,) = lose(server, Hc(server).start(), scan=lambda: server.cli("status"))
    server.start_sshd()

    (lost,) = world.json("status", "--host", "box")["lost"]
    done = world.cli("resume", "--host", "box", "--in-tmux", "--apply")

    assert (lost["terminal"], lost["waits_for"]) == ("herdr-app", "the Herdr app is not open")
    assert done.returncode == 0 and server.find(claude.id).pane.position == "claude:0.0"
