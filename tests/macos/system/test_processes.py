"""What a Mac tells of its processes, and what it refuses to."""

import os

import psutil
import pytest
from doubles import macos_system

from support.resuming import results
from support.world import until
from tray import restore, scan
from tray.base import processes
from tray.base.processes import shells


@pytest.mark.parametrize("question", ["cmdline", "environ"])
def test_a_process_that_psutil_fails_on_hides_no_session(world, question):
    unreadable, other = world.claude(), world.claude()
    macos_system.change(failing={question: [unreadable.pid]})
    with pytest.raises(SystemError):
        getattr(psutil.Process(unreadable.pid), question)()

    assert {one["id"] for one in world.json("status")["sessions"]} == {unreadable.id, other.id}


def test_a_question_that_fails_in_passing_is_asked_again(monkeypatch):
    answers = [["claude"], SystemError()]

    def cmdline(_):
        if isinstance(answer := answers.pop(), Exception):
            raise answer
        return answer

    monkeypatch.setattr(psutil.Process, "cmdline", cmdline)

    assert processes.argv(os.getpid()) == ["claude"]


def test_a_session_under_sandbox_exec_is_held_back(world):
    claude = world.claude(say="hello")
    macos_system.change(sandboxed=[claude.pid])
    scan()
    world.reboot()

    assert "a macOS sandbox" in scan().lost[0].held_back
    assert results(restore(apply=True)) == ["refused"]


def test_a_terminal_that_is_opened_later_is_found_too(world):
    for _ in range(2):
        pane = world.shell()

        assert processes.tty(int(pane.get("pane_pid"))) == pane.get("pane_tty")


def test_no_shell_is_taken_to_be_in_front_when_neither_the_kernel_nor_ps_answers(
    world, monkeypatch
):
    shell = int(world.shell().get("pane_pid"))
    assert shells.foreground_shell(shell).pid == shell
    macos_system.change(failing={"pidinfo": [shell]})
    assert shells.foreground_shell(shell).pid == shell

    monkeypatch.setattr(processes, "_ps", lambda *_: "")

    assert shells.foreground_shell(shell) is None


@pytest.mark.parametrize("question", ["cmdline", "environ"])
def test_a_session_whose_launch_could_not_be_read_is_held_back(world, question):
    claude = world.claude("--disallowedTools", "Bash", say="hello")
    macos_system.change(failing={question: [claude.pid]})
    scan()
    world.reboot()

    assert "could not be read" in scan().lost[0].held_back


def test_a_crash_is_told_by_its_file_even_after_an_unseen_clear(world):
    claude = world.claude(say="hello")
    before = claude.id
    scan()
    claude.pane.say("/clear")
    until(lambda: claude.id != before)
    claude.kill()
    scan()

    assert world.ledger()[before].state == "crashed"
