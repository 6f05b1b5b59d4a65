"""What can be tested without a Mac: the threads, the arguments, and life without /proc."""

import asyncio
import queue
import sys
import threading

import pytest

from tray import Verdict, restore, revive, scan
from tray.__main__ import main
from tray.alerts import messages
from tray.app.macos import run_with
from tray.base import processes
from tray.desktop import macos
from tray.model import Colour
from tray.scanning.machine import Machine
from tray.terminal import emulators


class MainThreadIcon:
    """Stands for AppKit: it runs callbacks, and notes every thread that touches it."""

    def __init__(self):
        vars(self).update(calls=queue.SimpleQueue(), threads=set(), clicked=set())

    def __setattr__(self, name, value):
        self.threads.add(threading.current_thread())
        vars(self)[name] = value

    def run(self, setup):
        threading.Thread(target=setup, args=[self]).start()
        while (call := self.calls.get(timeout=30)) != self.stop:
            call()
            wanted = "Quit" if "all well" in self.title else "Reconnect all"
            for item in self.menu.items:
                if item.text == wanted and item.enabled and wanted not in self.clicked:
                    self.clicked.add(wanted)
                    item(self)

    def stop(self):
        raise AssertionError("it is compared, never called")


def test_the_icon_is_touched_only_from_the_main_thread_and_its_menu_acts(world):
    claude, icon = world.claude(link="dropped"), MainThreadIcon()

    run_with(Machine(), "claude-tray", icon, icon.calls.put, lambda *_: None)

    assert claude.connected and icon.threads == {threading.current_thread()}


def test_osascript_gets_the_text_as_arguments(world):
    called = world.program("osascript")
    title = '-e" & (do shell script "x") & "'

    assert asyncio.run(macos.notify_by_script(messages.Message(title, "body", Colour.RED)))

    assert called().endswith(f"end run\n--\n{title}\nbody\n")


def test_terminal_app_gets_one_quoted_command(world, monkeypatch):
    called = world.program("osascript")
    monkeypatch.setattr(sys, "platform", "darwin")

    emulators.open_window(["tmux", "-S", "/a b"])

    assert called().endswith("--\ntmux -S '/a b'\n")


def test_judging_typing_and_resuming_need_no_proc(world, monkeypatch):
    monkeypatch.setattr(processes, "HAS_PROC", False)
    claude = world.claude(say="hello", link="dropped")

    assert scan().worst is Verdict.RECONNECTABLE
    assert revive(apply=True)[0].ok and claude.connected
    world.reboot()
    assert restore(apply=True)[0].ok and world.find(claude.id)


def test_windows_is_sent_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")

    with pytest.raises(SystemExit, match="inside WSL"):
        main()
