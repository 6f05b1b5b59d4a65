"""This module has the commands that drive a session: `read`, `send`, `wait`, `up` and `reauth`."""

import math
import sys
from collections.abc import Callable

import click

from tray.actions.reauth import keep_token, log_in
from tray.actions.send import read_screen
from tray.actions.send import send as send_prompt
from tray.actions.up import up as bring_up
from tray.actions.wait import TurnEnd, WaitOptions
from tray.actions.wait import wait as wait_for
from tray.base import files
from tray.base.errors import UsageError
from tray.claude import input_box
from tray.cli.common import (
    Call,
    host_option,
    is_remote,
    json_option,
    print_json,
    report_outcomes,
    say,
    target_argument,
)
from tray.cli.host_option import CommandFunction, on_any_host, run_on_host_and_exit
from tray.model import json_format
from tray.model.targets import normalize_spaces

_HOST_OVERDUE_SECONDS = 15  # a host that runs so far past --timeout is taken to hang
_SUBMIT_SECONDS = 15  # to paste a prompt and see it arrive, which --timeout does not count
_MAX_BYTES_PER_CHARACTER = 4


def _timeout_option(help_text: str) -> Callable[[CommandFunction], CommandFunction]:
    """Return the decorator for a --timeout option, which takes a positive number of seconds."""
    seconds = click.FloatRange(0, min_open=True)
    return click.option("--timeout", type=seconds, metavar="SECONDS", help=help_text)


_ignore_background_option = click.option(
    "--ignore-background",
    is_flag=True,
    help="Take the first reply, even if a shell, monitor or agent still runs.",
)


@click.command()
@target_argument
@json_option
@on_any_host
@click.pass_obj
def read(call: Call, target: str, as_json: bool) -> None:
    """Print a session's screen."""
    session, screen = read_screen(call.machine, target)
    if as_json:
        print_json(json_format.document(**json_format.session_json(session), screen=screen))
    else:
        say(screen)


@click.command()
@target_argument
@click.argument("text", default="-")
@click.option("--wait", is_flag=True, help="Wait for the reply. Fail at a dialog, or without one.")
@_timeout_option("With --wait, give up waiting after this long.")
@_ignore_background_option
@json_option
@host_option
@click.pass_obj
def send(
    call: Call,
    target: str,
    text: str,
    wait: bool,
    timeout: float | None,
    ignore_background: bool,
    as_json: bool,
    host: str | None,
) -> None:
    """Submit a prompt to a session that is proven ready. Without TEXT, it is read from stdin."""
    if text == "-":
        text = _read_prompt_from_stdin()
    prompt = input_box.validate_prompt(text)

    if is_remote(host):
        # The command line is built again without TEXT, since the prompt goes over stdin.
        flags = []
        if wait:
            flags.append("--wait")
        if as_json:
            flags.append("--json")
        if timeout:
            flags.append(f"--timeout={timeout}")
        if ignore_background:
            flags.append("--ignore-background")
        arguments = ["send", *flags, "--", target]
        seconds = _SUBMIT_SECONDS + (timeout or math.inf) + _HOST_OVERDUE_SECONDS
        run_on_host_and_exit(
            host, arguments, as_json=as_json, stdin=prompt.encode(), seconds=seconds
        )

    wait_options = _wait_options(timeout, ignore_background, for_the_user=False) if wait else None
    ending = send_prompt(call.machine, call.cancel, target=target, prompt=prompt, wait=wait_options)
    _report_ending(ending, as_json)


@click.command("wait")
@target_argument
@_timeout_option("Give up after this long.")
@_ignore_background_option
@json_option
@host_option
@click.pass_obj
def wait_for_turn(
    call: Call,
    target: str,
    timeout: float | None,
    ignore_background: bool,
    as_json: bool,
    host: str | None,
) -> None:
    """Wait until a session's turn is over, and succeed only if it ended with a reply.

    It also waits for the shells, monitors and agents that the turn left running, and for the reply
    that follows them. A dialog or a usage limit does not end a turn.
    """
    if is_remote(host):
        seconds = (timeout or math.inf) + _HOST_OVERDUE_SECONDS
        run_on_host_and_exit(host, call.arguments, as_json=as_json, seconds=seconds)

    wait_options = _wait_options(timeout, ignore_background, for_the_user=True)
    _report_ending(
        wait_for(call.machine, call.cancel, target=target, options=wait_options), as_json
    )


def _wait_options(
    timeout: float | None, ignore_background: bool, *, for_the_user: bool
) -> WaitOptions:
    """Return the options for a wait that prints the reason for each delay on stderr.

    With `for_the_user`, the wait goes on through a dialog or a usage limit.
    """
    return WaitOptions(
        timeout=timeout,
        for_background=not ignore_background,
        for_the_user=for_the_user,
        on_delay=lambda why: say(why, err=True),
    )


def _report_ending(ending: TurnEnd, as_json: bool) -> None:
    """Print the outcome of `send` or `wait`, and any reply. Exit with 1 if it did not succeed.

    A failure prints the reply only with `as_json`, which also exits on success, with 0.
    """
    if as_json:
        turn_fields = {"activity": ending.activity, "reply": ending.reply}
        print_json(json_format.outcomes_json([ending.outcome]) | turn_fields)
        raise SystemExit(0 if ending.outcome.ok else 1)
    report_outcomes([ending.outcome], as_json=False)
    if ending.reply:
        say(ending.reply)


def _read_prompt_from_stdin() -> str:
    """Read and return stdin to its end, or until the prompt is certain to be too long.

    At a terminal, first say how to end the input. Raises UsageError if the input cannot be decoded.
    """
    if sys.stdin.isatty():
        say("Type the prompt, and end it with Ctrl+D.", err=True)
    data = sys.stdin.buffer.read(_MAX_BYTES_PER_CHARACTER * (input_box.MAX_PROMPT_LENGTH + 1))
    try:
        return data.decode(files.encoding_of(data))
    except UnicodeDecodeError as error:
        raise UsageError(f"the prompt is not UTF-8 (at byte {error.start})") from None


@click.command()
@click.argument("name")
@click.argument("flags", nargs=-1, metavar="[-- FLAGS...]")
@click.option("--cwd", metavar="DIR", help="Its folder. Needed to create it.")
@click.option("--trust", is_flag=True, help="Accept the folder-trust prompt.")
@json_option
@on_any_host
@click.pass_obj
def up(
    call: Call, name: str, flags: tuple[str, ...], cwd: str | None, trust: bool, as_json: bool
) -> None:
    """Bring the session NAME to ready: create it, relaunch it, or leave it be if it runs.

    It fails if the session waits at a dialog, is logged out, or runs without FLAGS.
    FLAGS go to Claude Code. No dialog is answered, except the folder-trust prompt with --trust.
    """
    outcome = bring_up(
        call.machine, call.cancel, name=normalize_spaces(name), cwd=cwd, flags=flags, trust=trust
    )
    report_outcomes([outcome], as_json)


@click.command()
@click.option(
    "--setup-token",
    is_flag=True,
    help="Keep a long-lived token for the sessions that claude-tray starts. Not for a host that "
    "uses Remote Control.",
)
@host_option
@click.pass_obj
def reauth(call: Call, setup_token: bool, host: str | None) -> None:
    """Run Claude Code's own login in this terminal, and check that it worked."""
    if is_remote(host):
        arguments = ["reauth", "--setup-token"] if setup_token else ["reauth"]
        run_on_host_and_exit(host, arguments, terminal=True)
    say(keep_token(call.machine) if setup_token else log_in(call.machine))
