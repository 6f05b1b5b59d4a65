"""Wrote store.*, settings.json and claude-tray.desktop. It runs only at commit 5936d2d:

tests/sealed env PYTHONPATH=tests .venv/bin/python THIS_FILE
"""

import json
import shutil
import time
from pathlib import Path

import tray
from support.world import TRAY, entered_world, until
from tray import processes
from tray.preferences import Quiet
from tray.resume_offer import ResumeOffers
from tray.store.table import Notes

HERE = Path(__file__).parent


def save(name, value):
    (HERE / name).write_text(json.dumps(value, indent=1) + "\n")


def store_and_setup(world):
    (program := world.root / "bin/claude-tray").symlink_to(TRAY)
    world.run(program, "setup", "--yes")
    shutil.copy(world.claude_home / "settings.json", HERE)
    entry = (world.home / ".config/autostart/claude-tray.desktop").read_text()
    (HERE / "claude-tray.desktop").write_text(entry)

    def start(name, *flags, **state):
        return world.claude("--name", name, *flags, folder=name, say="hello", **state)

    api = start("api", "--model", "opus", "--permission-mode", "plan")
    api.pane.tmux("rename-window", "edit")
    with api.transcript.open("a") as transcript:
        asked = json.loads(api.transcript.read_text().splitlines()[0])
        transcript.write(json.dumps(asked | {"permissionMode": "acceptEdits"}) + "\n")
    world.claude("remote-control", "--name", "srv", folder="srv")
    closed = start("closed")
    tray.scan()
    closed.exit()
    world.reboot()
    (world.home / "stand-in/service-down").touch()
    running, crashed = start("running", link="dropped"), start("crashed")
    tray.revive(["running"], apply=True)
    crashed.kill()
    until(lambda: {s.verdict for s in tray.scan().sessions} == {"no_claude", "reconnectable"})
    tray.restore(["running"], apply=True)
    Quiet(Notes()).switch_mute(running.id)
    for note in ("offered", "forwarded"):
        ResumeOffers(Notes(), note).made(tray.scan().lost)
    Quiet(Notes()).snooze(3600)
    status, log = world.json("status"), world.json("log")
    shutil.copy(world.state / "store.sqlite", HERE)
    server = processes.look(int(running.pane.get("pid"))).key
    facts = {"at": time.time(), "root": str(world.root), "tmux": server}
    save("store.json", facts | {"status": status, "log": log})


with entered_world() as first:
    store_and_setup(first)
