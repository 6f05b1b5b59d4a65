"""Sessions that the real code of release 0.1.0 recorded, in format 1, come back as they ran."""

import json
import os
import subprocess
import sys

import pytest

from support.resuming import environment_of, in_mode, results
from support.world import CHECKOUT, need
from tray import restore, scan

COMMIT = "5936d2d"
BYPASS, MAY_BYPASS = "--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"
FENCED = ["--model", "opus", "--disallowedTools", "Bash"]


@pytest.fixture
def record_in_format_1(world):
    """Returns a function that runs one scan of release 0.1.0."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone does not have commit {COMMIT}")
    (code := world.root / "released").mkdir()
    subprocess.run(["tar", "-x", "-C", code, "tray", "icons"], input=archive.stdout, check=True)
    return lambda: world.run(sys.executable, "-Pm", "tray", "status", env={"PYTHONPATH": str(code)})


def test_the_lost_are_held_back_and_come_back_with_no_more_power(world, record_in_format_1):
    fenced = world.claude(*FENCED, name="fenced", say="hello")
    tamed = world.claude(BYPASS, "--remote-control", name="tamed", say="hello", link="turned_off")
    in_mode(tamed, "plan")
    denying = json.dumps({"permissions": {"deny": ["Bash"]}})
    world.claude("--settings", denying, name="inline", say="hello")
    world.claude(prefix=["env", "AWS_PROFILE=read-only"], name="profile", say="hello")
    record_in_format_1()
    world.reboot()

    held_back = {lost.name: lost.held_back for lost in scan().lost}
    assert held_back.keys() == {"fenced", "tamed", "inline", "profile"}
    assert all("any sandbox that it had" in why for why in held_back.values())
    assert "--settings" in held_back["inline"]
    assert results(restore(apply=True)) == ["refused"] * 4

    said = world.cli("resume", "--apply", "--force", "fenced", "tamed", "profile").stdout

    assert "without its $AWS_PROFILE" in said
    assert world.find(fenced.id).arguments == ["--resume", fenced.id, *FENCED]
    mode = ["--permission-mode", "plan", MAY_BYPASS]
    assert world.find(tamed.id).arguments == ["--resume", tamed.id, *mode]


def test_what_it_did_not_record_of_a_running_session_is_learnt(world, record_in_format_1):
    need("bwrap")
    prefix = ["env", "AWS_PROFILE=read-only", "bwrap", "--dev-bind", "/", "/"]
    boxed = world.claude(prefix=prefix, say="hello")
    record_in_format_1()
    assert list(world.ledger()) == [boxed.id]

    assert scan().lost == ()
    world.reboot()
    assert results(restore(apply=True)) == ["done"]
    back = world.find(boxed.id)
    assert os.readlink(f"/proc/{back.pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
    assert environment_of(back)["AWS_PROFILE"] == "read-only"
