"""`--host`: the same command line, run on another machine."""

import functools
import os
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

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
) -> None:
    remote = registry.named(host)
    if terminal:
        status, said = subprocess.run(calls.in_terminal(remote, arguments)).returncode, ""
    else:

        def relay(line: bytes) -> None:
            if not as_json:
                say(line.decode(errors="replace"))
            elif document := answers.document_in(line):
                print_json(answers.relabelled(document, remote.name))

        status, said = calls.run(remote, arguments, relay, given)
    if said:
        say(said, err=True)
    raise SystemExit(status if status in (0, 2) else 1)
