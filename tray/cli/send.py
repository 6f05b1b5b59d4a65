"""This module has the commands that drive a session: `read`, `send`, `up` and `reauth`."""

import math
import sys

import click

from tray.actions.reauth import keep_token, log_in
from tray.actions.send import read_screen
from tray.actions.send import send as send_prompt
from tray.actions.up import up as bring_up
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
from tray.cli.host_option import on_any_host, run_on_host_and_exit
from tray.cli.wait import (
    HOST_OVERDUE_SECONDS,
    ignore_background_option,
    options_for_waiting,
    report_ending,
    timeout_option,
)
from tray.model import json_format
from tray.model.targets import normalize_spaces

_SUBMIT_SECONDS = 15  # to paste a prompt and see it arrive, which --timeout does not count
_MAX_BYTES_PER_CHARACTER = 4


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
@click.option(
    "--wait",
    is_flag=True,
    help="Wait for the reply, and print it. Fail if a dialog opens, or no reply comes.",
)
@timeout_option("With --wait, give up waiting after this long.")
@ignore_background_option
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
    """Send a prompt to an idle session in tmux.

    Without TEXT, the prompt is read from stdin.
    """
    if text == "-":
        text = _read_prompt_from_stdin()
    prompt = input_box.validate_prompt(text)

    if is_remote(host):
        # The command line is built again without TEXT, since the prompt goes over stdin.
        flags = ["--host", host]  # for the commands in the host's advice
        if wait:
            flags.append("--wait")
        if as_json:
            flags.append("--json")
        if timeout:
            flags.append(f"--timeout={timeout}")
        if ignore_background:
            flags.append("--ignore-background")
        arguments = ["send", *flags, "--", target]
        seconds = _SUBMIT_SECONDS + (timeout or math.inf) + HOST_OVERDUE_SECONDS
        run_on_host_and_exit(
            host, arguments, as_json=as_json, stdin=prompt.encode(), seconds=seconds
        )

    wait_options = (
        options_for_waiting(timeout, ignore_background, for_the_user=False) if wait else None
    )
    ending = send_prompt(call.machine, call.cancel, target=target, prompt=prompt, wait=wait_options)
    report_ending(ending, as_json)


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
@click.option("--cwd", metavar="DIR", help="The folder to work in. A new session needs this.")
@click.option("--trust", is_flag=True, help="Accept the folder-trust prompt.")
@json_option
@on_any_host
@click.pass_obj
def up(
    call: Call, name: str, flags: tuple[str, ...], cwd: str | None, trust: bool, as_json: bool
) -> None:
    """Start the session NAME if it is not running.

    A lost, crashed or parked session of that name is resumed. FLAGS go to Claude Code. This fails
    if the session is waiting at a dialog, is logged out, or is already running without FLAGS. No
    dialog is answered, except the folder-trust prompt with --trust.
    """
    outcome = bring_up(
        call.machine, call.cancel, name=normalize_spaces(name), cwd=cwd, flags=flags, trust=trust
    )
    report_outcomes([outcome], as_json)


@click.command()
@click.option(
    "--setup-token",
    is_flag=True,
    help="Save a long-lived token for the sessions that claude-tray starts. Such a token does not "
    "work with Remote Control.",
)
@host_option
@click.pass_obj
def reauth(call: Call, setup_token: bool, host: str | None) -> None:
    """Log in to Claude Code again, and check that it worked."""
    if is_remote(host):
        arguments = ["reauth", "--setup-token"] if setup_token else ["reauth"]
        run_on_host_and_exit(host, arguments, terminal=True)
    say(keep_token(call.machine) if setup_token else log_in(call.machine))
