"""Wrote the files beside it. It runs only at commit d412afe, and they are never written again:

tests/sealed env PYTHONPATH=tests .venv/bin/python THIS_FILE
"""

import json
import shutil
import time
from pathlib import Path

import tray
from support.world import entered_world, until

HERE = Path(__file__).parent
HOOKS = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true -u bob:PLANT-hook"}]}]}}

with entered_world() as world:

    def start(name, *flags, prefix=()):
        return world.claude("--name", name, *flags, prefix=prefix, folder=name, say="hello")

    start("plain", "--model", "opus", prefix=["env", "AWS_PROFILE=work"])
    start("key", prefix=["env", "ANTHROPIC_API_KEY=PLANT-key"])
    start("prompt", "--append-system-prompt", "log in with PLANT-prompt")
    start("hook", "--settings", json.dumps(HOOKS))
    start("boxed", prefix=["bwrap", "--dev-bind", "/", "/", "--setenv", "MYSQL_PWD", "PLANT-box"])
    world.program("mine", 'shift; claude "$@"; true')
    start("script", prefix=["mine"])
    closed = start("closed", "--append-system-prompt", "log in with PLANT-closed " * 100)
    tray.scan()
    closed.exit()
    tray.scan()
    world.reboot()
    start_up = (world.root / "bin/claude").read_text()
    world.program("claude", "echo PLANT-screen; echo; exit 1")
    tray.restore(["plain"], apply=True)
    (world.root / "bin/claude").write_text(start_up)
    until(lambda: len(tray.scan().lost) == 6)
    status = world.json("status")
    shutil.copy(world.state / "store.sqlite", HERE)
    facts = {"at": time.time(), "root": str(world.root), "status": status}
    (HERE / "store.json").write_text(json.dumps(facts, indent=1) + "\n")
