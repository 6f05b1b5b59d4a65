"""`--host`: the same command line, run on another machine."""

import functools
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import click

from tray.cli.base import host_option, print_json, say
from tray.hosts import answers, calls, registry
from tray.model import LOCAL

Callback = Callable[..., None]


def on_any_host(
    command: Callback, needs_terminal: Callable[[dict[str, Any]], object] = lambda _: False
) -> Callback:
    @host_option
    @functools.wraps(command)
    def here_or_there(host: str | None, **options: Any) -> None:
        if host in (None, LOCAL):
            command(**options)
        else:
            arguments = click.get_current_context().obj.arguments
            forward(
                str(host),
                arguments,
                options.get("as_json", False),
                terminal=bool(needs_terminal(options)),
            )

    return here_or_there


def with_terminal_if(needed: Callable[[dict[str, Any]], object]) -> Callable[[Callback], Callback]:
    """For a command that asks questions, which it can only where the user has a terminal."""
    return lambda command: on_any_host(command, lambda given: needed(given) and os.isatty(0))


def forward(
    host: str,
    arguments: Sequence[str],
    as_json: bool,
    *,
    terminal: bool = False,
    given: bytes = b"",
    seconds: float = float("inf"),
) -> NoReturn:
    """Exits as the command did there."""
    remote = registry.named(host)
    has_sent_json = False

    def relay(line: bytes) -> None:
        nonlocal has_sent_json
        if not as_json:
            say(line.decode(errors="replace"))
        elif document := answers.document_in(line, remote.name):
            has_sent_json = True
            print_json(answers.relabelled(document, remote.name))

    def relay_stderr(line: bytes) -> None:
        say(line.decode(errors="replace"), err=True)

    _unwind_on_signals()
    if terminal:
        status = subprocess.run(calls.in_terminal(remote, arguments)).returncode
    else:
        status = calls.run(remote, arguments, relay, relay_stderr, given, seconds)
        if as_json and status == 0 and not has_sent_json:
            raise answers.Unusable(f"{remote.name} sent no JSON", outdated=remote.name)
    if status == calls.BAD_USAGE:
        say(f"If it lacks that command or option, update claude-tray on {remote.name}.", err=True)
    raise SystemExit(status if status in (0, calls.BAD_USAGE) else 1)


def _unwind_on_signals() -> None:
    """ssh has a session of its own. It would go on without us, and the command with it."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, leave)
