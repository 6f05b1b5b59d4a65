"""What is said to Claude Code: slash commands, and the arguments that start a session."""

from collections.abc import Sequence

from tray.claude.flags import SELECTORS, Invocation, words_of

PROGRAM = "claude"
RECONNECT = "/remote-control"
EXIT = "/exit"
LOG_IN = "/login"
UPDATE = f"{PROGRAM} update"
WITH_REMOTE_CONTROL = "--remote-control"
CONTINUE = (
    "Your last turn was cut off before it ended. "
    "Check what was and was not done, then carry on from there."
)


def resuming(session_id: str, flags: Sequence[str]) -> list[str]:
    return ["--resume", session_id, *flags]


def with_prompt(arguments: Sequence[str], prompt: str) -> list[str]:
    """Claude Code submits this prompt once, as soon as it has started."""
    return [*arguments, "--", prompt]


def serving(flags: Sequence[str]) -> list[str]:
    return ["remote-control", *flags]


def attaching(job: str) -> list[str]:
    """This starts a background session again too, with the flags that Claude Code has kept."""
    return ["attach", job]


def named(name: str, flags: Sequence[str]) -> list[str]:
    return ["--name", name, *flags]


def name_given(invocation: Invocation) -> str | None:
    return invocation.value("--name", "-n", "--agent-name")


def conversation_resumed(invocation: Invocation) -> str | None:
    return invocation.value("--resume", "-r")


def continues(invocation: Invocation, session_id: str) -> bool:
    is_a_session = invocation.kind == "session" and not invocation.has("--fork-session")
    return is_a_session and conversation_resumed(invocation) == session_id


def selectors_in(invocation: Invocation) -> list[str]:
    return words_of(flag for flag in invocation.flags if flag.name in SELECTORS)


def moves_to_a_worktree(invocation: Invocation) -> bool:
    return invocation.has("-w", "--worktree")
