import re
import subprocess
from pathlib import Path

import pytest

from support.world import TRAY, need, offspring, running, until


def checks(world, *flags, **more):
    return {check["name"]: check for check in world.json("doctor", *flags, **more)["checks"]}


@pytest.mark.quick
@pytest.mark.macos
def test_doctor_gives_each_fault_its_fix(world):
    world.configure("resum = 1")
    world.program("claude", "echo 9.1.0")

    found = checks(world, env={"XDG_CURRENT_DESKTOP": "ubuntu:GNOME"})

    faults = {name for name, check in found.items() if check["state"] != "ok"}
    assert faults == {"Claude Code", "tray", "notifications", "autostart", "hook", "key", "config"}
    assert all(found[name]["fix"] for name in faults) and "AppIndicator" in found["tray"]["fix"]
    assert world.cli("doctor").returncode == 1


def test_doctor_does_not_call_a_broken_program_missing(world):
    for name in ("claude", "tmux"):
        world.program(name, "exit 1")

    found = checks(world)

    assert f"`{world.root}/bin/claude --version` gave no version" in found["Claude Code"]["found"]
    assert f"`{world.root}/bin/tmux -V` gave no version" in found["tmux"]["found"]


def test_doctor_leaves_out_what_is_not_in_use(world):
    world.program("kitty")
    world.claude()
    world.cli("setup", "--systemd", "--yes")
    world.start_tray()

    found = checks(world)

    assert not {"kitty", "notifications"} & set(found)
    assert found["tray"]["state"] == "ok"


def test_doctors_command_for_a_readable_store_works_in_a_folder_with_a_space(world):
    world.setenv(XDG_STATE_HOME=str(world.home / "my state"))
    world.cli("doctor")
    (store,) = world.home.glob("my state/*/store.sqlite")
    store.chmod(0o644)

    world.run("sh", "-c", checks(world)["store"]["fix"].removeprefix("Run: "))

    assert checks(world)["store"]["state"] == "ok"


def test_doctor_is_content_on_a_desktop_that_is_set_up(world, desktop):
    world.cli("setup", "--yes")

    assert {check["state"] for check in checks(world, "--notify").values()} == {"ok"}
    assert desktop.shown() == 1


def start_demo(world, **more):
    need("tmux")
    demo = world.spawn(TRAY, "demo", **more)
    until(lambda: "running before" in demo.output(), demo.output, 60)
    return demo


def remains_of(demo):

    (sweeper,) = offspring(demo.pid, lambda child: "sweeper" in child.cmdline())
    root = Path(sweeper.cmdline()[-1])
    return root, [int(path.stem) for path in root.glob("home/stand-in/*.keys")]


@pytest.mark.macos
def test_the_demo_works_in_a_terminal_and_touches_nothing(world):
    mine = world.claude(link="dropped")
    before = set(world.home.rglob("*"))
    demo = start_demo(world, stdin=subprocess.PIPE, bufsize=0)
    root, pids = remains_of(demo)

    # Its number depends on whether a scan saw `api` reconnecting, and offered Show first.
    reconnect = until(lambda: re.search(r"\[(\d+)\] Reconnect api", demo.output()), demo.output)
    demo.stdin.write(f"{reconnect[1]}\n1\n".encode())
    until(lambda: "mobile (yesterday:1): resumed" in demo.output(), demo.output, 60)
    demo.stdin.write(b"q\n")

    assert demo.wait(30) == 0 and "api (work:0): reconnected with one keystroke" in demo.output()
    assert demo.output().startswith("This is a demo") and not root.exists()
    until(lambda: not any(map(running, pids)), "its sessions to end")
    assert set(world.home.rglob("*")) == before and mine.keys_received() == b""


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_demo_is_a_real_tray_and_cleans_up_however_it_ends(world, desktop, ending):
    demo = start_demo(world)
    root, pids = remains_of(demo)
    desktop.turns("red")
    assert desktop.entry("Demo: ")

    getattr(demo, ending)()

    demo.wait(30)
    until(lambda: not any(map(running, pids)), "its sessions to end")
    until(lambda: not root.exists(), lambda: f"the removal of {list(root.rglob('*'))}")
