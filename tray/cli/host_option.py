"""`--host`: the same command line, run on another machine.

A TARGET that means nothing here may be on a host. That is said, and never acted on.
"""

import contextlib
import functools
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import click

from tray.base.errors import TrayError
from tray.base.text import listed, plain
from tray.cli.common import Call, host_option, print_json, say
from tray.hosts import answers, commands, registry
from tray.model import LOCAL, AnySession, Snapshot, targets

Callback = Callable[..., None]


_SECONDS = 4  # it is mostly a typo, so a silent host gets little patience
_TARGET_PARAMETERS = ("target", "conversation")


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
        status = subprocess.run(commands.in_terminal(remote, arguments)).returncode
    else:
        status = commands.run(remote, arguments, relay, relay_stderr, given, seconds)
        if as_json and status == 0 and not has_sent_json:
            raise answers.Unusable(f"{remote.name} sent no JSON", outdated=remote.name)
    if status == commands.BAD_USAGE:
        say(f"If it lacks that command or option, update claude-tray on {remote.name}.", err=True)
    raise SystemExit(status if status in (0, commands.BAD_USAGE) else 1)


def _unwind_on_signals() -> None:
    """ssh has a session of its own. It would go on without us, and the command with it."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, leave)


def point_to_other_hosts(call: Call) -> None:
    """After a command has failed, and has said why."""
    named = [*call.given.get("targets", ()), *filter(None, map(call.given.get, _TARGET_PARAMETERS))]
    if call.host or not named or not (remotes := list(registry.load().remotes.values())):
        return
    with contextlib.suppress(TrayError, OSError, KeyboardInterrupt):
        here = call.machine.scan_only().snapshot
        known: list[AnySession] = [*here.sessions, *here.lost]
        if missing := [target for target in named if not targets.could_mean(target, known)]:
            there = Snapshot.merged(list(commands.statuses(remotes, _SECONDS)))
            for line in dict.fromkeys(_where_is(target, there) for target in missing):
                if line:
                    say(line, err=True)


def _where_is(target: str, there: Snapshot) -> str | None:
    found = targets.could_mean(target, targets.all_sessions_in(there))
    current = [one for one in found if one not in there.closed]
    hosts = list(dict.fromkeys(one.host for one in current or found))
    if hosts:
        which = hosts[0] if len(hosts) == 1 else "with the one that you mean"
        return f"{plain(target)} is on {listed(hosts)}. Add --host {which}."
    silent = [host.name for host in there.hosts if host.state == "unreachable"]
    return f"{listed(silent)} did not answer, so it may be there." if silent else None
