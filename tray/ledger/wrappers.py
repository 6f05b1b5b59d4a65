"""The program that a session runs under, where it can be told to run that again."""

import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tray.base import files, processes, secrets, shells
from tray.base.processes import Process, confinement
from tray.claude import flags, variables
from tray.claude.carrying import carried

_MAX_SCRIPT = 2**18
_PASSES_ITS_ARGUMENTS = re.compile(r'claude.*("\$\{?@\}?"|\$argv\b)', re.IGNORECASE)
# After these, `claude` is a whole command or the name of a task, and takes no more words.
_BEFORE_NO_PROGRAM = re.compile(r"-[a-z]*c|--command|--run|run|make|just|task|rake|yarn|pnpm")
# These change their own process before they start the command.
_SELF_CONFINING = ("unshare", "nsenter", "firejail", "nsjail", "sudo", "doas", "runuser")
_FROM_A_DESCRIPTOR = re.compile(r"--(args|(add-)?seccomp(-fd)?|file|(ro-)?bind-(data|fd)|\w+-fd)")


class Wrapper(NamedTuple):
    process: Process
    name: str
    words: tuple[str, ...]  # Claude Code's arguments go after these
    imposed: tuple[str, ...] = ()  # the flags that a script adds by itself


def around(session: Process, under: Sequence[Process], origin: Process | None) -> Wrapper | None:
    """The outermost that can be repeated, and that no other sandbox lies around."""

    def is_no_prompt(parent: Process) -> bool:
        return not shells.is_interactive_shell(processes.argv(parent.pid))

    argv = processes.argv(session.pid)
    _, arguments = flags.arguments_of(argv) or ("", argv[1:])
    for parent in reversed(list(itertools.takewhile(is_no_prompt, under))):
        wrapper = _as_launcher(parent, arguments) or _as_script(parent, arguments)
        if wrapper and not _is_confined_itself(wrapper, origin):
            return wrapper
    return None


def problem_with(wrapper: Wrapper, session: Process, storing: bool) -> str | None:
    if wrapper.name == "bwrap" and any(map(_FROM_A_DESCRIPTOR.fullmatch, wrapper.words)):
        return "which was handed open files"
    if storing and _may_hold_a_secret(wrapper.words, session):
        return "whose arguments may hold a secret"
    return None


def _as_launcher(parent: Process, arguments: list[str]) -> Wrapper | None:
    """Its command line ends with Claude Code's, as in `bwrap … claude --model opus`."""
    argv = processes.argv(parent.pid)
    words, rest = argv[: len(argv) - len(arguments)], argv[len(argv) - len(arguments) :]
    if rest != arguments or len(words) < 2 or flags.arguments_of(argv):
        return None
    is_ambiguous = not arguments and _BEFORE_NO_PROGRAM.fullmatch(os.path.basename(words[-2]))
    if is_ambiguous or not flags.arguments_of(words[-1:]):
        return None
    script = words[1] if shells.is_shell(argv) and len(words) > 2 else words[0]
    return None if script.startswith("-") else Wrapper(parent, shells.name_of([script]), (*words,))


def _as_script(parent: Process, arguments: list[str]) -> Wrapper | None:
    """A shell script that passes its own arguments on, perhaps with some more."""
    argv = processes.argv(parent.pid)
    if len(argv) < 2 or not shells.is_shell(argv):
        return None
    path = os.path.join(processes.cwd(parent.pid) or "", argv[1])
    try:
        text = files.read_text(path, _MAX_SCRIPT, "replace")
    except (OSError, ValueError):
        return None
    added = _around(argv[2:], arguments)
    if added is None or not (argv[2:] or _PASSES_ITS_ARGUMENTS.search(text)):
        return None
    imposed = flags.invocation("", added)
    if imposed.kind != "session" or imposed.has(*flags.SELECTORS):
        return None
    return Wrapper(parent, os.path.basename(path), (argv[0], path), (*carried(imposed).words,))


def _around(own: list[str], arguments: list[str]) -> list[str] | None:
    """The arguments before and after its own."""
    for start in range(len(arguments) - len(own) + 1):
        if arguments[start : start + len(own)] == own:
            return arguments[:start] + arguments[start + len(own) :]
    return None


def _is_confined_itself(wrapper: Wrapper, origin: Process | None) -> bool:
    if origin is None or wrapper.name in _SELF_CONFINING:
        return False
    own_doing = (
        {confinement.NO_NEW_PRIVILEGES, confinement.PROFILE} if wrapper.name == "bwrap" else set()
    )
    return bool(confinement.beyond(wrapper.process.pid, origin.pid) - own_doing)


def _may_hold_a_secret(words: Sequence[str], session: Process) -> bool:
    given = processes.environ_matching(session.pid, variables.OF_A_LAUNCH)
    known = [value for name, value in given.items() if secrets.is_secret(name, value)]
    # As in `--setenv NAME VALUE` or `--token VALUE`.
    pairs = (pair for pair in itertools.pairwise(words) if re.fullmatch(r"[\w-]+", pair[0]))
    named = (pair for pair in pairs if secrets.names_a_secret(pair[0]) and pair[1][:1] != "-")
    return (
        any(secrets.is_secret(*pair) for pair in named if not flags.arguments_of(pair[1:]))
        or any(map(secrets.may_hold_one, words))
        or any(value in word for value in known for word in words)
    )
