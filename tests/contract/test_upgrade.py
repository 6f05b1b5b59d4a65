"""Upgrading under a tray of release 0.1.0 that runs, and going back."""

import json
import os

import psutil
import pytest
from contract.release import install_the_release

from support.resuming import environment_of, results
from support.world import need, until
from tray import restore, scan

BYPASS = "--dangerously-skip-permissions"
FENCED = ["--model", "opus", "--disallowedTools", "Bash"]


class Release:
    def __init__(self, world):
        self.world, self.command = world, install_the_release(world)

    def status(self):
        return json.loads(self.world.run(self.command, "status", "--json").stdout)

    def start_tray(self):
        tray = self.world.spawn(self.command, "run")
        until(tray.output, "the tray's first line")
        return tray


@pytest.fixture
def old(world):
    yield Release(world)
    world.cli("quit")  # the new tray is no child of the world's


def trays(world):
    found = (one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"])
    return [one.pid for one in found if one.info["cmdline"][-1] == "run" and world.is_home_of(one)]


def test_the_lost_stay_on_offer_and_come_back_with_no_more_power(world, old):
    fenced = world.claude(*FENCED, name="fenced", say="hello")
    tamed = world.claude(BYPASS, "--remote-control", name="tamed", say="hello", link="turned_off")
    with tamed.transcript.open("a") as file:
        print(json.dumps({"type": "permission-mode", "permissionMode": "plan"}), file=file)
    denying = json.dumps({"permissions": {"deny": ["Bash"]}})
    world.claude("--settings", denying, name="inline", say="hello")
    world.claude(prefix=["env", "AWS_PROFILE=read-only"], name="profile", say="hello")
    old.status()
    world.reboot()
    earlier = old.start_tray()
    until(lambda: "4 sessions were running" in earlier.output(), earlier.output)

    assert world.cli("renew").returncode == 0

    assert earlier.wait(20) == 0 and "already running" in world.cli("run").stderr
    assert len(trays(world)) == 1
    held_back = {lost.name: lost.held_back for lost in scan().lost}
    assert held_back.keys() == {"fenced", "tamed", "inline", "profile"}
    assert "--settings" in held_back["inline"] and "$AWS_PROFILE" in held_back["profile"]

    assert results(restore(apply=True)) == ["done", "done", "refused", "refused"]

    assert world.session_files().keys() == {fenced.id, tamed.id}
    assert world.find(fenced.id).arguments == ["--resume", fenced.id, *FENCED]
    assert world.find(tamed.id).arguments == ["--resume", tamed.id, "--permission-mode", "plan"]


def test_what_it_did_not_record_of_a_running_session_is_learnt(world, old):
    need("bwrap")
    prefix = ["env", "AWS_PROFILE=read-only", "bwrap", "--dev-bind", "/", "/"]
    boxed, outside = world.claude(prefix=prefix, say="hello"), world.outside_tmux(say="hello")
    old.start_tray()
    until(lambda: len(world.ledger()) == 2, "its records")

    world.cli("renew")
    until(lambda: all(record.scanned for record in world.ledger().values()), "the new records")

    assert scan().lost == ()
    world.reboot()
    assert results(restore(apply=True)) == ["done", "done"] and world.find(outside.id)
    back = world.find(boxed.id)
    assert os.readlink(f"/proc/{back.pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
    assert environment_of(back)["AWS_PROFILE"] == "read-only"


def test_going_back_takes_a_new_store(world, old):
    world.claude(name="api", say="hello")
    scan()
    store = world.state / "store.sqlite"
    written = store.read_bytes()

    now = old.status()

    assert [one["name"] for one in now["sessions"]] == ["api"]
    assert "a newer claude-tray wrote it" in now["warnings"][0] and store.read_bytes() == written
    store.rename(store.with_suffix(".newer"))
    assert old.status()["warnings"] == []
