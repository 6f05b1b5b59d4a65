"""The demo's buttons, for a terminal with no desktop."""

import os
import select
import signal

from tray.actions import offers
from tray.actions.offers import Action, Request
from tray.actions.show import attach
from tray.cli import tables
from tray.cli.base import print_outcome, say
from tray.hosts.perform import perform
from tray.model import Snapshot
from tray.scanning.machine import Machine


def run() -> None:
    machine, shown, inputs = Machine(), None, [0]
    numbers: dict[tuple[Action, str], str] = {}  # a number never comes to mean another button
    while True:
        now = machine.scan()
        buttons = {
            numbers.setdefault((request.action, name), str(len(numbers) + 1)): (request, name)
            for request, name in _buttons(now)
        }
        if (state := ([(s.key, s.verdict) for s in now.sessions], now.lost)) != shown:
            shown = state
            say()
            tables.print_trimmed(tables.sessions(now))
            labels = (f"[{n}] {r.action} {name}" for n, (r, name) in buttons.items())
            say("  ".join([*labels, "[q] Quit"]) + "\nType a number and press Enter.")
        if not select.select(inputs, [], [], 0.5)[0]:
            continue
        typed = os.read(0, 256)
        inputs = inputs if typed else []
        for word in typed.decode(errors="replace").split():
            if word.lower() == "q":
                os.kill(os.getpid(), signal.SIGTERM)
            elif word in buttons:
                _press(buttons[word][0])
            else:
                say(f"There is no button {word}.")


def _buttons(now: Snapshot) -> list[tuple[Request, str]]:
    found = [(offers.for_all(Action.RESUME, now.lost), "all")] if now.lost else []
    for session in now.sessions:
        actions = offers.offered(session) if session.colour != "green" else ()
        found += [(Request(a, (session,)), session.name) for a in actions if a is not Action.OPEN]
    return found


def _press(request: Request) -> None:
    if request.action is Action.SHOW:
        say("Ctrl+B and then D comes back here.")
        outcomes = [attach(offers.target_of(request.subjects[0]), here=os.isatty(0))]
    else:
        outcomes = perform(request)
    for outcome in outcomes:
        print_outcome(outcome)
