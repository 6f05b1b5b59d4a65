"""This module has the command `demo`, and the text menu that it shows where there is no desktop."""

import os
import select
import signal
from typing import NamedTuple

import click

from tray.actions import offers, runner
from tray.actions.offers import Request
from tray.actions.resume import Resume
from tray.actions.show import OpenPage, Show
from tray.base.text import printable
from tray.base.waiting import Cancel
from tray.cli import tables
from tray.cli.common import Call, print_outcome, say
from tray.demo.demo import run
from tray.hosts import dispatch
from tray.model import Snapshot, wording
from tray.model.groups import has_news
from tray.scanning.machine import Machine

_STDIN = 0
_REFRESH_SECONDS = 0.5


class _Button(NamedTuple):
    """An entry of the text menu."""

    label: str
    request: Request


@click.command()
@click.pass_obj
def demo(call: Call) -> None:
    """Try the tray on pretend sessions that finish, drop, wait and crash.

    It needs tmux but no Claude Code, touches nothing of yours, and cleans up after itself.
    """
    run(lambda: call.machine, _run_text_menu)


def _run_text_menu(machine: Machine) -> None:
    """Print the sessions and numbered buttons at each change, and press those the user picks.

    This scans twice a second, until a signal ends the demo.
    """
    # A label keeps its number for good, so that a number never comes to mean another button.
    number_by_label: dict[str, str] = {}
    printed_state = None
    open_inputs = [_STDIN]
    while True:
        snapshot = machine.scan_only().snapshot
        buttons = {}
        for button in _buttons_for(snapshot):
            number = number_by_label.setdefault(button.label, str(len(number_by_label) + 1))
            buttons[number] = button

        state = _state_to_compare(snapshot)
        if state != printed_state:
            printed_state = state
            _print_menu(snapshot, buttons)

        readable, _, _ = select.select(open_inputs, [], [], _REFRESH_SECONDS)
        if readable:
            typed = os.read(_STDIN, 256)
            if not typed:  # stdin has ended, so from here on select only sleeps
                open_inputs = []
            _handle_input(machine, typed.decode(errors="replace"), buttons)


def _buttons_for(snapshot: Snapshot) -> list[_Button]:
    """Return "Resume all" if any session is lost, and a button for each action on offer.

    `OpenPage` is left out, as are the sessions that are only working, idle or starting.
    """
    buttons = []
    if snapshot.lost:
        buttons.append(_Button(f"{Resume.label} all", offers.for_all(Resume, snapshot.lost)))
    for session in snapshot.sessions:
        if not has_news(session):
            continue
        for action in offers.offered(session):
            if action is not OpenPage:
                label = f"{action.label} {session.title}"
                buttons.append(_Button(label, Request(action, (session,))))
    return buttons


def _state_to_compare(snapshot: Snapshot) -> object:
    """Return a value that changes whenever the menu should be printed again."""
    running = [(session.key, session.verdict, session.turn) for session in snapshot.sessions]
    return running, snapshot.lost


def _print_menu(snapshot: Snapshot, buttons: dict[str, _Button]) -> None:
    """Print the table of sessions, the summary, and the buttons, which are given by number."""
    labels = [f"[{number}] {button.label}" for number, button in buttons.items()]
    lines = [
        "",
        tables.as_text(tables.sessions_table(snapshot)),
        printable(wording.summary(snapshot)),
        printable("  ".join([*labels, "[q] Quit"])),
        "Type a number and press Enter.",
    ]
    click.echo("\n".join(lines))  # in one write, so that no alert of the tray lands in the table


def _handle_input(machine: Machine, typed: str, buttons: dict[str, _Button]) -> None:
    """Press each button whose number was typed. At a "q", send SIGTERM to this process."""
    for word in typed.split():
        if word.lower() == "q":
            os.kill(os.getpid(), signal.SIGTERM)
        elif word in buttons:
            _press(machine, buttons[word].request)
        else:
            say(f"There is no button {word}.")


def _press(machine: Machine, request: Request) -> None:
    """Carry out a button's request, and print its outcomes. Show attaches in this terminal."""
    if request.action is Show:
        say("To come back here, press Ctrl+B and then D.")
        outcomes = runner.press(Show(machine, here=os.isatty(_STDIN)), request.sessions)
    else:
        outcomes = dispatch.press(machine, request, Cancel())
    for outcome in outcomes:
        print_outcome(outcome)
