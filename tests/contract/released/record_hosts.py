"""Wrote exchanges.json and hosts.json, at commit d412afe:

tests/sealed env PYTHONPATH=tests .venv/bin/python THIS_FILE
"""

import json
import shutil
import sys
from pathlib import Path

from support.world import TRAY, entered_world, until
from tray.actions.offers import ACTIONS, Request
from tray.actions.reconnect import PendingReconnect
from tray.base.waiting import Cancel
from tray.hosts import commands, dispatch, registry
from tray.scanning.machine import Machine

HERE = Path(__file__).parent
BUTTONS = {action.__name__: action for action in (*ACTIONS, PendingReconnect)}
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


def record_exchanges(laptop, host):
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

    def press(button, subject, automatic=False):
        dispatch.press(Machine(), Request(BUTTONS[button], (subject,), automatic), Cancel())
        keep(f"button {button} automatically" if automatic else f"button {button}")

    host.claude(name="lost", say="hello"), host.claude(name="closed", say="hello")
    host.cli("status"), host.reboot(), host.cli("dismiss", "closed")
    host.claude(name="api", say="hello", link="dropped")
    laptop.cli("hosts", "add", "box", "me@box.invalid")
    laptop.cli("hosts", "add", "gpu", "gpu.invalid", "--command", host.root / "bin/claude-tray")
    shutil.copy(laptop.home / ".config/claude-tray/hosts.json", HERE)
    now = commands.status(registry.named("box"))
    keep("status")
    laptop.spawn(TRAY, "watch", "--json", "--host", "box")
    keep("watch")
    laptop.kill_everything()
    laptop.configure('terminal = ["env"]')
    host.configure('probe_url = ""')
    for command in ("explain", "read", "show"):
        typed(command, "--json", "api")
    typed("send", "--json", "--wait", "--timeout", "9", "api", "it's 日本語")
    typed("wait", "--json", "--timeout", "9", "api")
    typed("up", "--json", "api", "--cwd", "~", "--trust", "--", "--model", "a b")
    for command in ("sessions", "history", "log", "setup"):
        typed(command, "--json")

    # Each button is sent whether or not it is on offer, and with no `status` before it.
    dispatch.still_offered = lambda action, subject, now: subject
    commands.status = lambda remote: now
    press("Reconnect", now.sessions[0], automatic=True)
    for button in (
        *("Reconnect", "PendingReconnect", "CancelReconnect", "LastTry", "TakeBack", "Show"),
        *("Continue", "KeepAsItIs", "RestartWithItsFlags", "Restart"),
    ):
        press(button, now.sessions[0])
    for button in ("Dismiss", "Resume", "ResumeAnyway", "ResumeInTmux"):
        press(button, now.lost[0])
    laptop.cli("read", "--host", "box", "nobody")
    keep("refusal")
    exchanges["button Show"] |= {"stdout": "", "status": 0}  # there was no terminal to attach
    (HERE / "exchanges.json").write_text(json.dumps(exchanges, indent=1) + "\n")


with entered_world() as there, entered_world() as here:
    record_exchanges(here, there)
