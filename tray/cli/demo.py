"""The `demo` command, with buttons for a terminal that has no desktop."""

import os
import select
import signal

import click

from tray.actions import offers, runner
from tray.actions.offers import Request
from tray.actions.resume import Resume
from tray.actions.show import OpenPage, Show
from tray.base.waiting import Cancel
from tray.cli import tables
from tray.cli.common import Call, print_outcome, say
from tray.demo.demo import run
from tray.hosts import dispatch
from tray.model import Snapshot, wording
from tray.model.groups import has_news
from tray.scanning.machine import Machine


@click.command()
@click.pass_obj
def demo(call: Call) -> None:
    """Try the tray on stand-in sessions that finish, drop, wait and crash.

    It needs tmux but no Claude Code, touches nothing of yours, and cleans up after itself.
    """
    run(lambda: call.machine, _console)


def _console(machine: Machine) -> None:
    shown, inputs = None, [0]
    numbers: dict[tuple[str, str], str] = {}  # a number never comes to mean another button
    while True:
        now = machine.scan_only().snapshot
        buttons = {
            numbers.setdefault((request.action.label, name), str(len(numbers) + 1)): (request, name)
            for request, name in _buttons(now)
        }
        if (state := ([(s.key, s.verdict, s.turn) for s in now.sessions], now.lost)) != shown:
            shown = state
            say()
            tables.print_trimmed(tables.sessions(now))
            say(wording.summary(now))
            labels = (f"[{n}] {r.action.label} {name}" for n, (r, name) in buttons.items())
            say("  ".join([*labels, "[q] Quit"]) + "\nType a number and press Enter.")
        if not select.select(inputs, [], [], 0.5)[0]:
            continue
        typed = os.read(0, 256)
        inputs = inputs if typed else []
        for word in typed.decode(errors="replace").split():
            if word.lower() == "q":
                os.kill(os.getpid(), signal.SIGTERM)
            elif word in buttons:
                _press(machine, buttons[word][0])
            else:
                say(f"There is no button {word}.")


def _buttons(now: Snapshot) -> list[tuple[Request, str]]:
    found = [(offers.for_all(Resume, now.lost), "all")] if now.lost else []
    for session in now.sessions:
        actions = offers.offered(session) if has_news(session) else ()
        found += [(Request(a, (session,)), session.title) for a in actions if a is not OpenPage]
    return found


def _press(machine: Machine, request: Request) -> None:
    if request.action is Show:
        say("Ctrl+B and then D comes back here.")
        outcomes = runner.press(Show(machine, here=os.isatty(0)), request.sessions)
    else:
        outcomes = dispatch.press(machine, request, Cancel())
    for outcome in outcomes:
        print_outcome(outcome)
