"""Commands that drive a session: read, send, wait, up, reauth."""

import math
import sys
from collections.abc import Callable

import click

from tray.actions.reauth import keep_token, log_in
from tray.actions.send import read_screen
from tray.actions.send import send as send_prompt
from tray.actions.up import up as bring_up
from tray.actions.wait import Ending, WaitOptions
from tray.actions.wait import wait as wait_for
from tray.base import files
from tray.base.errors import UsageError
from tray.claude import input_box
from tray.cli.common import (
    Call,
    conclude,
    host_option,
    json_option,
    print_json,
    say,
    target_argument,
)
from tray.cli.host_option import Callback, forward, on_any_host
from tray.model import LOCAL, json_format
from tray.model.targets import as_shown

_OVERDUE_SECONDS = 15  # past --timeout, after which a host is taken to hang


def _timeout_option(help_text: str) -> Callable[[Callback], Callback]:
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
    prompt = input_box.as_prompt(_from_stdin(input_box.MAX_PROMPT) if text == "-" else text)
    if host and host != LOCAL:
        flags = ["--wait"] * wait + ["--json"] * as_json + [f"--timeout={timeout}"] * bool(timeout)
        flags += ["--ignore-background"] if ignore_background else []
        forward(host, ["send", *flags, "--", target], as_json, given=prompt.encode())
    patience = _patience(timeout, ignore_background)._replace(for_the_user=False) if wait else None
    _conclude(send_prompt(call.machine, call.cancel, target, prompt, patience), as_json)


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
    if host and host != LOCAL:
        forward(host, call.arguments, as_json, seconds=(timeout or math.inf) + _OVERDUE_SECONDS)
    patience = _patience(timeout, ignore_background)
    _conclude(wait_for(call.machine, call.cancel, target, patience), as_json)


def _patience(timeout: float | None, ignore_background: bool) -> WaitOptions:
    return WaitOptions(
        timeout, for_background=not ignore_background, on_delay=lambda why: say(why, err=True)
    )


def _conclude(ending: Ending, as_json: bool) -> None:
    if as_json:
        more = {"activity": ending.activity, "reply": ending.reply}
        print_json(json_format.outcomes_json([ending.outcome]) | more)
        raise SystemExit(not ending.outcome.ok)
    conclude([ending.outcome], as_json)
    if ending.reply:
        say(ending.reply)


def _from_stdin(limit: int) -> str:
    if sys.stdin.isatty():
        say("Type the prompt, and end it with Ctrl+D.", err=True)
    data = sys.stdin.buffer.read(4 * limit + 4)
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
    outcome = bring_up(call.machine, call.cancel, as_shown(name), cwd, flags, trust=trust)
    conclude([outcome], as_json)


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
    if host and host != LOCAL:
        forward(host, ["reauth", *["--setup-token"] * setup_token], False, terminal=True)
    say(keep_token(call.machine) if setup_token else log_in(call.machine))
