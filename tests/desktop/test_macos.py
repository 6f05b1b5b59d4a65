"""What can be tested without a Mac: the threads, the arguments, and life without /proc."""

import sys

import pytest

from tray import Verdict, restore, revive, scan
from tray.__main__ import main
from tray.base import processes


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
