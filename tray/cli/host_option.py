"""This module implements `--host`, which runs the same command line on another machine.

Most commands get the option from the `on_any_host` decorator. A command that has to prepare
something first takes `host_option`, and calls `run_on_host_and_exit` itself. `cli/remote.py` is the
other end.

When a command fails without `--host`, `suggest_hosts_for_unknown_targets` tells the user if the
TARGET is on a host. The command is never run there by itself.
"""

import contextlib
import functools
import math
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import click

from tray.base.errors import TrayError
from tray.base.text import join_names, one_line
from tray.cli.common import Call, host_option, is_remote, print_json, say
from tray.hosts import answers, commands, registry
from tray.hosts.registry import Remote
from tray.hosts.status import unreachable_hosts
from tray.model import AnySession, Snapshot, json_format, targets

CommandFunction = Callable[..., None]
DocumentPrinter = Callable[[json_format.Json], None]
OptionsTest = Callable[[dict[str, Any]], bool]  # is given a command's parameters, by name

_SEARCH_SECONDS = 4  # an unknown TARGET is mostly a typo, so the wait for a silent host is short
_SINGLE_TARGET_PARAMETERS = ("target", "conversation")


def on_any_host(
    command: CommandFunction,
    needs_terminal: OptionsTest = lambda _: False,
    print_as_text: DocumentPrinter | None = None,
) -> CommandFunction:
    """Decorate a command so that it takes --host, and then runs on that host instead of here.

    On the host, the command gets the user's terminal if `needs_terminal` is true of its options.
    With `print_as_text`, the host is always asked for JSON, and that function prints it here unless
    the user gave --json.
    """

    @host_option
    @functools.wraps(command)
    def run_here_or_on_host(host: str | None, **options: Any) -> None:
        """Run the command here, or if `host` is another machine, run it there and exit."""
        if is_remote(host):
            arguments = click.get_current_context().obj.arguments
            as_json = options.get("as_json", False)
            if print_as_text and not as_json:
                arguments = with_option(arguments, "--json")
                run_on_host_and_exit(host, arguments, as_json=True, print_document=print_as_text)
            run_on_host_and_exit(host, arguments, as_json=as_json, terminal=needs_terminal(options))
        command(**options)

    return run_here_or_on_host


def on_any_host_printed_here(
    print_as_text: DocumentPrinter,
) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator like `on_any_host`, for a command that prints times.

    A host's answer is printed here, so that the times are in the user's zone and not in the host's.
    """
    return functools.partial(on_any_host, print_as_text=print_as_text)


def on_any_host_with_terminal(
    if_asks_questions: OptionsTest,
) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator like `on_any_host`, for a command that may ask the user questions.

    On the host, the command gets the user's terminal if there is one, and if `if_asks_questions` is
    true of its options.
    """

    def needs_terminal(options: dict[str, Any]) -> bool:
        return if_asks_questions(options) and os.isatty(0)

    return functools.partial(on_any_host, needs_terminal=needs_terminal)


def run_on_host_and_exit(
    host: str,
    arguments: Sequence[str],
    *,
    as_json: bool = False,
    terminal: bool = False,
    stdin: bytes = b"",
    seconds: float = math.inf,
    print_document: DocumentPrinter = print_json,
) -> NoReturn:
    """Run claude-tray on a host, show its output, and exit: with 0 or 2 as it did, else with 1.

    `seconds` limits the run. With `as_json`, each JSON document goes to `print_document`. With
    `terminal`, ssh takes over the user's terminal, and the other keyword arguments have no effect.
    Raises TrayError if the host is unknown and, without `terminal`, if its answer is missing, late
    or unusable.
    """
    remote = registry.find_remote(host)
    _exit_cleanly_on_signals()
    if terminal:
        exit_status = subprocess.run(commands.interactive_ssh_argv(remote, arguments)).returncode
    else:
        exit_status = _run_and_relay(
            remote,
            arguments,
            print_document=print_document if as_json else None,
            stdin=stdin,
            seconds=seconds,
        )

    if exit_status == commands.EXIT_BAD_USAGE:
        say(f"If it lacks that command or option, update claude-tray on {remote.name}.", err=True)
    raise SystemExit(exit_status if exit_status in (0, commands.EXIT_BAD_USAGE) else 1)


def with_option(arguments: Sequence[str], option: str) -> list[str]:
    """Return the arguments with one more option, which goes before any "--"."""
    end_of_options = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end_of_options], option, *arguments[end_of_options:]]


def _run_and_relay(
    remote: Remote,
    arguments: Sequence[str],
    *,
    print_document: DocumentPrinter | None,
    stdin: bytes,
    seconds: float,
) -> int:
    """Run claude-tray on a host, print its output as it comes, and return its exit status.

    With `print_document`, only the JSON documents on its stdout are printed, with the host's name
    in them. A success without any, or a document that cannot be printed, raises UnusableAnswer.
    Raises Unreachable if the connection fails, or the command takes longer than `seconds`.
    """
    has_sent_json = False

    def relay_stdout(line: bytes) -> None:
        """Print a line of the host's stdout, or with `print_document`, only a document in it."""
        nonlocal has_sent_json
        if print_document is None:
            say(line.decode(errors="replace"))
        elif document := answers.parse_document(line, remote.name):
            has_sent_json = True
            answers.set_host_name(document, remote.name)
            try:
                print_document(document)
            except (LookupError, TypeError, ValueError, AttributeError):
                # A field is missing, or has the wrong type.
                why = f"{remote.name} sent an answer that cannot be read"
                raise answers.UnusableAnswer(why, outdated=remote.name) from None

    def relay_stderr(line: bytes) -> None:
        say(line.decode(errors="replace"), err=True)

    exit_status = commands.run(
        remote,
        arguments,
        on_stdout=relay_stdout,
        on_stderr=relay_stderr,
        stdin=stdin,
        seconds=seconds,
    )
    if print_document and exit_status == 0 and not has_sent_json:
        raise answers.UnusableAnswer(f"{remote.name} sent no JSON", outdated=remote.name)
    return exit_status


def _exit_cleanly_on_signals() -> None:
    """Turn SIGTERM and SIGHUP into SystemExit, so that ssh is ended on the way out.

    ssh runs in a separate process session. It would otherwise outlive this process, and so would
    the command on the host. A signal that is ignored, or already has a handler, is left as it is.
    """

    def exit_now(signal_number: int, _frame: object) -> None:
        raise SystemExit(128 + signal_number)  # as a shell reports death by a signal

    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is signal.SIG_DFL:
            signal.signal(signal_number, exit_now)


def suggest_hosts_for_unknown_targets(call: Call) -> None:
    """Ask the hosts over ssh for each TARGET that this machine lacks, and say on stderr who has it.

    This is for a command that has failed. It scans this machine, and waits up to 4 s for the hosts.
    Nothing is done if the user gave --host. Errors are ignored, since the command has said why it
    failed.
    """
    typed_targets = _typed_targets(call)
    if call.host or not typed_targets:
        return
    remotes = list(registry.load().remotes.values())
    if not remotes:
        return

    with contextlib.suppress(TrayError, OSError, KeyboardInterrupt):
        local = call.machine.scan_only().snapshot
        known: list[AnySession] = [*local.sessions, *local.lost, *local.parked]
        unknown = [
            target for target in typed_targets if not targets.possible_matches(target, known)
        ]
        if unknown:
            on_hosts = Snapshot.merged(list(commands.fetch_statuses(remotes, _SEARCH_SECONDS)))
            hints = [_host_hint(target, on_hosts) for target in unknown]
            for hint in dict.fromkeys(hints):  # each hint once
                if hint:
                    say(hint, err=True)


def _typed_targets(call: Call) -> list[str]:
    """Return the TARGETs and conversation ids that the command was given."""
    typed = list(call.parameters.get("targets", ()))
    for parameter in _SINGLE_TARGET_PARAMETERS:
        if target := call.parameters.get(parameter):
            typed.append(target)
    return typed


def _host_hint(target: str, on_hosts: Snapshot) -> str | None:
    """Return a line that names the hosts that have this TARGET, or else those that did not answer.

    None means that every host has answered, and none has the TARGET.
    """
    matches = targets.possible_matches(target, targets.all_sessions_in(on_hosts))
    not_closed = [session for session in matches if session not in on_hosts.closed]
    hosts = list(dict.fromkeys(session.host for session in not_closed or matches))
    if hosts:
        which = hosts[0] if len(hosts) == 1 else "with the one that you mean"
        return f"{one_line(target)} is on {join_names(hosts)}. Add --host {which}."
    if silent := [host.name for host in unreachable_hosts(on_hosts)]:
        return f"{join_names(silent)} did not answer, so it may be there."
    return None
