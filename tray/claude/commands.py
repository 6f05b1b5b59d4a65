"""This module spells Claude Code's slash commands, and the arguments that start a session."""

from collections.abc import Sequence

from tray.claude.flags import SELECTOR_FLAGS, Invocation, words_of

PROGRAM = "claude"
RECONNECT = "/remote-control"
EXIT = "/exit"
LOG_IN = "/login"
UPDATE = f"{PROGRAM} update"
REMOTE_CONTROL_FLAG = "--remote-control"
# The prompt that is sent to a session whose last turn was cut off.
CONTINUE_PROMPT = (
    "Your last turn was cut off before it ended. "
    "Check what was and was not done, then carry on from there."
)


def resume_arguments(session_id: str, flags: Sequence[str]) -> list[str]:
    """Return the arguments that resume this conversation with these flags."""
    return ["--resume", session_id, *flags]


def with_prompt(arguments: Sequence[str], prompt: str) -> list[str]:
    """Return the arguments plus a prompt, which Claude Code submits once as soon as it starts."""
    return [*arguments, "--", prompt]


def server_mode_arguments(flags: Sequence[str]) -> list[str]:
    """Return the arguments that start a Remote Control server with these flags."""
    return ["remote-control", *flags]


def attach_arguments(job: str) -> list[str]:
    """Return the arguments that attach to the background session with this background job id.

    Attaching also starts the session again if need be, with the flags that Claude Code has kept.
    """
    return ["attach", job]


def with_session_name(name: str, flags: Sequence[str]) -> list[str]:
    """Return the flags with `--name NAME` in front."""
    return ["--name", name, *flags]


def session_name_in(invocation: Invocation) -> str | None:
    """Return the name that the command line gives the session or the teammate, or None."""
    return invocation.value("--name", "-n", "--agent-name")


def resumed_id_or_name(invocation: Invocation) -> str | None:
    """Return the value of `--resume`, which is the id or the name of a conversation, or None."""
    return invocation.value("--resume", "-r")


def resumes_conversation(invocation: Invocation, session_id: str) -> bool:
    """Return True if the command line resumes this very conversation, and does not fork it."""
    keeps_its_id = invocation.kind == "session" and not invocation.has("--fork-session")
    return keeps_its_id and resumed_id_or_name(invocation) == session_id


def reopens_a_conversation(invocation: Invocation) -> bool:
    """Return True if the command line opens a named or the latest conversation, and no fork."""
    opens_one = invocation.has("--continue", "-c") or bool(resumed_id_or_name(invocation))
    return opens_one and not invocation.has("--fork-session")


def selectors_in(invocation: Invocation) -> list[str]:
    """Return the arguments that choose, create or set up the conversation, such as `--continue`."""
    return words_of(flag for flag in invocation.flags if flag.name in SELECTOR_FLAGS)


def moves_to_a_worktree(invocation: Invocation) -> bool:
    """Return True if the session leaves the folder where it was started for a git worktree."""
    return invocation.has("-w", "--worktree")
