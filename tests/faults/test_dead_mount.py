"""A folder on a mount that hangs is named, and hides nothing else."""

import json
import os
import subprocess
import sys

import pytest

from support.resuming import scan_as_the_tray
from support.world import CHECKOUT, TRAY, need, unavailable, until
from tray.ledger.last_state import hung_folder_of

HANGS = "is on a mount that does not answer"


class Mount:
    """~/work/nas and all below it. It hangs only for what is started with `inside`."""

    def __init__(self, world):
        need("unshare", "nsenter")
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):
            unavailable("/dev/fuse cannot be opened")
        self.world = world
        namespaces = "unshare", "--map-current-user", "--keep-caps", "--mount"
        double = CHECKOUT / "tests/doubles/dead_mount.py"
        self.process = world.spawn(
            *namespaces,
            sys.executable,
            double,
            world.folder("nas"),
            stdin=subprocess.PIPE,
            bufsize=0,
        )
        until(lambda: "ready" in self.process.output(), self.process.output)
        self.inside = "nsenter", f"-t{self.process.pid}", "-U", "-m", "--preserve-credentials"

    def hang(self):
        self._step("mounted")

    def recover(self):
        self._step("unmounted")

    def _step(self, said):
        self.process.stdin.write(b"\n")
        until(lambda: said in self.process.output(), self.process.output)

    def cli(self, *arguments):
        return self.world.run(*self.inside, TRAY, *arguments, timeout=60)

    def status(self):
        return json.loads(self.cli("status", "--json").stdout)


@pytest.fixture
def mount(world):
    return Mount(world)


@pytest.mark.parametrize("needs", ["its folder", "a file in its flags"])
def test_a_lost_session_is_held_back_and_the_others_come_back(world, mount, needs):
    settings = world.folder("nas/shop") / "settings.json"
    settings.write_text("{}")
    if needs == "its folder":
        world.claude(name="far", folder="nas/shop", say="hello")
    else:
        world.claude("--settings", str(settings), name="far", say="hello")
    near = world.claude(name="near", say="hello")
    scan_as_the_tray()
    world.tmux("kill-server")
    until(lambda: len(world.json("status")["lost"]) == 2, "both to be lost")

    mount.hang()

    held = {lost["name"]: lost["held_back"] for lost in mount.status()["lost"]}
    assert held["near"] is None and "~/work/nas/shop" in held["far"] and HANGS in held["far"]
    assert HANGS in mount.cli("resume", "far", "--force", "--apply").stdout
    printed = mount.cli("status").stdout
    assert f"{HANGS}. Resume the session once its files are" in printed and "--force" not in printed
    mount.cli("resume", "--apply")
    assert list(world.session_files()) == [near.id]


@pytest.mark.parametrize("was_recorded", [True, False])
def test_a_running_session_is_still_watched(world, mount, was_recorded):
    world.run(*mount.inside, "tmux", "new-session", "-d")
    world.claude(name="far", folder="nas/shop", link="dropped")
    if was_recorded:
        mount.status()

    mount.hang()

    assert [session["verdict"] for session in mount.status()["sessions"]] == ["reconnectable"]
    assert "Traceback" not in mount.cli("doctor").stderr


def test_the_folder_of_a_sandbox_is_among_those_that_are_checked(world, monkeypatch):
    claude = world.claude(say="hello")
    scan_as_the_tray()
    record = world.ledger()[claude.id]
    sandboxed = record._replace(launch=record.launch._replace(sandbox_folder="/nas/scripts"))
    monkeypatch.setattr("tray.base.mounts.hangs", lambda path: path == "/nas/scripts")

    assert hung_folder_of(sandboxed) == "/nas/scripts"


def test_a_claude_home_is_a_blind_spot(world, mount):
    world.run(*mount.inside, "tmux", "new-session", "-d")
    home = world.folder("nas/home")
    world.claude(name="near")
    world.configure(f'homes = ["{home}"]')

    mount.hang()

    status = mount.status()
    assert [session["name"] for session in status["sessions"]] == ["near"]
    assert status["blind_spots"] == [f"~/work/nas/home {HANGS}"]
    assert HANGS in mount.cli("doctor").stdout


def test_a_watcher_offers_the_session_again_once_the_mount_is_back(world, mount):
    world.claude(folder="nas/shop", say="hello")
    scan_as_the_tray()
    world.tmux("kill-server")
    until(lambda: world.json("status")["lost"], "it to be lost")
    mount.hang()
    watch = world.spawn(*mount.inside, TRAY, "watch", "--json")
    until(lambda: HANGS in watch.output(), watch.output)

    mount.recover()

    until(lambda: '"held_back": null' in watch.output(), watch.output, seconds=60)
