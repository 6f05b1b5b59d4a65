"""Wrote the files beside it. It runs only at commit 5936d2d, and they are never written again:

tests/sealed env PYTHONPATH=tests .venv/bin/python THIS_FILE
"""

import json
import shutil
import sys
import time
from pathlib import Path

import tray
from support.world import TRAY, entered_world, until
from tray import processes
from tray.actions.perform import perform
from tray.hosts import calls, registry
from tray.offers import Action, Request
from tray.preferences import Quiet
from tray.resume_offer import ResumeOffers
from tray.store.notes import Notes

HERE = Path(__file__).parent
# Runs the command line in the host's world, and writes down both sides.
SSH = """
import json, subprocess, sys
line, given = sys.argv[-1], sys.stdin.read()
run = line + " | head -n 1" * (" watch " in line)
done = subprocess.run(run, shell=True, env=ENV, input=given, capture_output=True, text=True)
said = {"stdout": done.stdout, "stderr": done.stderr, "status": done.returncode}
open(LOG, "w").write(json.dumps({"line": line, "stdin": given, **said}))
print(done.stdout, end=""), print(done.stderr, end="", file=sys.stderr), sys.exit(done.returncode)
"""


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


def hosts(laptop, host):
    (host.root / "bin/claude-tray").symlink_to(TRAY)
    log, script, exchanges = laptop.root / "exchange.json", laptop.root / "ssh.py", {}
    script.write_text(f"ENV, LOG = {host.env!r}, {str(log)!r}{SSH}")
    laptop.program("ssh", f'exec {sys.executable} {script} "$@"')

    def keep(name):
        exchanges[name] = json.loads(until(lambda: log.exists() and log.read_text()))
        log.unlink()

    def typed(command, *arguments):
        laptop.cli(command, "--host", "box", *arguments)
        keep(command)

    def press(action, subject, automatic=False):
        perform(Request(action, (subject,), automatic))
        keep(f"button {action}" + " automatically" * automatic)

    host.claude(name="lost", say="hello"), host.claude(name="closed", say="hello")
    host.cli("status"), host.reboot(), host.cli("dismiss", "closed")
    host.claude(name="api", say="hello", link="dropped")
    laptop.cli("hosts", "add", "box", "me@box.invalid")
    laptop.cli("hosts", "add", "gpu", "gpu.invalid", "--command", host.root / "bin/claude-tray")
    shutil.copy(laptop.home / ".config/claude-tray/hosts.json", HERE)
    now = calls.status(registry.named("box"))
    keep("status")
    laptop.spawn(TRAY, "watch", "--json", "--host", "box")
    keep("watch")
    laptop.kill_everything()
    laptop.configure('terminal = ["env"]')
    host.configure('probe_url = ""')
    for command in ("explain", "read", "show"):
        typed(command, "--json", "api")
    typed("send", "--json", "--wait", "--timeout", "9", "api", "it's 日本語")
    typed("up", "--json", "api", "--cwd", "~", "--trust", "--", "--model", "a b")
    for command in ("sessions", "history", "log", "setup"):
        typed(command, "--json")
    press(Action.RECONNECT, now.sessions[0], automatic=True)
    for action in ("Reconnect", "Last try", "Take back", "Show", "Restart"):
        press(Action(action), now.sessions[0])
    press(Action.DISMISS, now.lost[0])
    press(Action.RESUME, now.lost[0])
    laptop.cli("read", "--host", "box", "nobody")
    keep("refusal")
    exchanges["button Show"] |= {"stdout": "", "status": 0}  # there was no terminal to attach
    save("exchanges.json", exchanges)


with entered_world() as first:
    store_and_setup(first)
with entered_world() as there, entered_world() as here:
    hosts(here, there)
