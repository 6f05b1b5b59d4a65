"""Spells Claude Code's slash commands, and builds and reads the arguments that start a session."""

from collections.abc import Sequence

from tray.claude.flags import SELECTORS, Invocation, words_of

PROGRAM = "claude"
RECONNECT = "/remote-control"
EXIT = "/exit"
LOG_IN = "/login"
UPDATE = f"{PROGRAM} update"
WITH_REMOTE_CONTROL = "--remote-control"
# The prompt that is sent to a session whose last turn was cut off.
CONTINUE = (
    "Your last turn was cut off before it ended. "
    "Check what was and was not done, then carry on from there."
)


def resuming(session_id: str, flags: Sequence[str]) -> list[str]:
    """Return the arguments that resume this conversation with these flags."""
    return ["--resume", session_id, *flags]


def with_prompt(arguments: Sequence[str], prompt: str) -> list[str]:
    """Return the arguments plus a prompt, which Claude Code submits once as soon as it starts."""
    return [*arguments, "--", prompt]


def serving(flags: Sequence[str]) -> list[str]:
    """Return the arguments that start a Remote Control server with these flags."""
    return ["remote-control", *flags]


def attaching(job: str) -> list[str]:
    """Return the arguments that attach to a background session.

    Attaching also starts the session again if need be, with the flags that Claude Code has kept.
    """
    return ["attach", job]


def named(name: str, flags: Sequence[str]) -> list[str]:
    """Return the flags with `--name NAME` in front."""
    return ["--name", name, *flags]


def name_given(invocation: Invocation) -> str | None:
    """Return the name that the command line gives the session or the teammate, or None."""
    return invocation.value("--name", "-n", "--agent-name")


def conversation_resumed(invocation: Invocation) -> str | None:
    """Return the value of `--resume`, which is usually a conversation id, or None."""
    return invocation.value("--resume", "-r")


def continues(invocation: Invocation, session_id: str) -> bool:
    """Return True if the command line resumes this very conversation, and does not fork it."""
    keeps_its_id = invocation.kind == "session" and not invocation.has("--fork-session")
    return keeps_its_id and conversation_resumed(invocation) == session_id


def selectors_in(invocation: Invocation) -> list[str]:
    """Return the arguments that choose, create or set up the conversation, such as `--continue`."""
    return words_of(flag for flag in invocation.flags if flag.name in SELECTORS)


def moves_to_a_worktree(invocation: Invocation) -> bool:
    """Return True if the session leaves the folder where it was started for a git worktree."""
    return invocation.has("-w", "--worktree")
