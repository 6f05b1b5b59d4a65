"""The programs between a session and its shell: a sandbox, or a launcher of the user's."""

import contextlib
import itertools
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tray.base import files, processes, sandboxes
from tray.base.processes import Process, confinement, shells
from tray.base.text import plain
from tray.claude import environment, flags, saved_flags
from tray.ledger.launch import Launcher, Service

_MAX_SCRIPT = 2**18
_INTERPRETER = re.compile(r"python[\d.]*|node(js)?|bun|deno|ruby|perl", re.IGNORECASE)
_PASSES_ITS_ARGUMENTS = re.compile(
    r'claude.*("\$\{?@\}?"|\$argv\b|sys\.argv|process\.argv|ARGV)', re.IGNORECASE
)
# After these, `claude` is a whole command or the name of a task, and takes no more words.
_BEFORE_NO_PROGRAM = re.compile(r"-[a-z]*c|--command|--run|run|make|just|task|rake|yarn|pnpm")
# These change their own process before they start the command.
_SELF_CONFINING = ("unshare", "nsenter", "firejail", "nsjail", "sudo", "doas", "runuser")
_LOCAL_PORT = re.compile(r"(?:\b127(?:\.\d+){3}|\blocalhost|\[::1\]|\b0\.0\.0\.0):(\d{2,5})\b")


class Sandbox(NamedTuple):
    process: Process
    words: tuple[str, ...]  # Claude Code's arguments go after these


def programs_above(session: Process, origin: Process | None) -> list[Process]:
    """Return the session's parents, innermost first, up to its prompt or its terminal."""
    found = []
    for child, parent in itertools.pairwise([session, *processes.ancestors(session)]):
        argv = processes.argv(parent.pid)
        # A sandbox can give its command a terminal session of its own.
        is_its_terminal = parent.leader != child.leader and not shells.is_a_sandbox(argv)
        # A subshell has the command line of its shell, but is part of the job.
        is_its_prompt = shells.is_interactive_shell(argv) and parent.group != child.group
        if parent == origin or is_its_terminal or is_its_prompt:
            break
        found.append(parent)
    return found


def only_launches(program: Process, session: Process) -> bool:
    """Return True for a script, or a program whose command line is there to start the session."""
    is_a_shell = shells.is_shell(processes.argv(program.pid))
    return is_a_shell or bool(_as_command(program, session) or _as_script(program, session))


def is_the_users(program: Process) -> bool:
    """Return False for a known sandbox, and for the script by which npm starts Claude Code."""
    argv = processes.argv(program.pid)
    return bool(argv) and not (sandboxes.name_of(argv) in sandboxes.KNOWN or _is_claude(argv))


def _is_claude(argv: Sequence[str]) -> bool:
    return flags.arguments_of(argv) is not None


def sandbox_around(
    session: Process, above: Sequence[Process], origin: Process | None
) -> Sandbox | None:
    """Return the known sandbox that runs Claude Code directly, with no other one around it."""
    for parent in reversed(above):
        words = _words_before_the_arguments(parent, session)
        is_direct = words and sandboxes.runs_its_last_word(words)
        if is_direct and not _is_confined_itself(parent, origin):
            return Sandbox(parent, words)
    return None


def launcher_around(
    session: Process, above: Sequence[Process], origin: Process | None
) -> Launcher | None:
    """Return the outermost program that passes arguments on to Claude Code, and is no bare sandbox.

    Failing that, it is the outermost program of the user's, with no words to run it by.
    """
    for parent in reversed(above):
        launcher = _as_command(parent, session) or _as_script(parent, session)
        if launcher and not _is_confined_itself(parent, origin):
            before, after = (processes.whole_environ(one.pid) for one in (parent, session))
            changed = (name for name, value in after.items() if before.get(name) != value)
            sets = tuple(sorted(changed)) if before else ()
            return launcher._replace(folder=processes.cwd(parent.pid) or "", sets=sets)
    outermost = next(filter(is_the_users, reversed(above)), None)
    return Launcher(name_of(processes.argv(outermost.pid)), ()) if outermost else None


def _arguments_of(session: Process) -> list[str]:
    argv = processes.argv(session.pid)
    _, arguments = flags.arguments_of(argv) or ("", argv[1:])
    return arguments


def _words_before_the_arguments(parent: Process, session: Process) -> tuple[str, ...]:
    """Return the start of a command line that ends in Claude Code's, as `op run claude -c` does."""
    argv, arguments = processes.argv(parent.pid), _arguments_of(session)
    split = len(argv) - len(arguments)
    words, rest = argv[:split], argv[split:]
    if rest != arguments or len(words) < 2 or _is_claude(argv) or not _is_claude(words[-1:]):
        return ()
    is_ambiguous = not arguments and _BEFORE_NO_PROGRAM.fullmatch(os.path.basename(words[-2]))
    return () if is_ambiguous else tuple(words)


def _as_command(parent: Process, session: Process) -> Launcher | None:
    words = _words_before_the_arguments(parent, session)
    if not words or sandboxes.runs_its_last_word(words):
        return None
    if shells.is_shell(words) and words[1].startswith("-"):
        return None
    return Launcher(name_of(words[:-1]), words)


def _as_script(parent: Process, session: Process) -> Launcher | None:
    """Recognise a script that passes its own arguments on, perhaps with some more."""
    argv = processes.argv(parent.pid)
    if len(argv) < 2 or not _runs_scripts(argv) or _is_claude(argv):
        return None
    path = os.path.join(processes.cwd(parent.pid) or "", argv[1])
    try:
        text = files.read_text(path, _MAX_SCRIPT, "replace")
    except (OSError, ValueError):
        return None
    added = _words_around(argv[2:], _arguments_of(session))
    if added is None or not (argv[2:] or _PASSES_ITS_ARGUMENTS.search(text)):
        return None
    # `claude --name "$1"` holds the script's argument too, but would not take `--resume ID`.
    if shells.is_shell(argv) and not re.search(r"\$\{?[@*]|\$argv\b", text):
        return None
    its_own = flags.invocation("", added)
    if its_own.kind != "session" or its_own.has(*flags.SELECTORS):
        return None
    adds_flags = saved_flags.redacted(saved_flags.repeated(its_own).words)
    return Launcher(name_of(argv), (argv[0], path), adds_flags=adds_flags)


def _runs_scripts(argv: Sequence[str]) -> bool:
    return shells.is_shell(argv) or _INTERPRETER.fullmatch(shells.name_of(argv)) is not None


def name_of(argv: Sequence[str]) -> str:
    has_a_script = _runs_scripts(argv) and len(argv) > 1 and not argv[1].startswith("-")
    return plain(shells.name_of(argv[1:] if has_a_script else argv), 40)


def _words_around(own: list[str], arguments: list[str]) -> list[str] | None:
    """Return the arguments before and after the script's own, or None if those are not there."""
    for start in range(len(arguments) - len(own) + 1):
        if arguments[start : start + len(own)] == own:
            return arguments[:start] + arguments[start + len(own) :]
    return None


def _is_confined_itself(program: Process, origin: Process | None) -> bool:
    name = shells.name_of(processes.argv(program.pid))
    if origin is None or name in _SELF_CONFINING:
        return False
    own_doing = {confinement.NO_NEW_PRIVILEGES, confinement.PROFILE} if name == "bwrap" else set()
    return bool(confinement.beyond(program.pid, origin.pid) - own_doing)


def services_of(
    session: Process, above: Sequence[Process], own_variables: Mapping[str, str]
) -> tuple[Service, ...]:
    """Return the local ports that the session depends on: its launcher's, and that of its API.

    `own_variables` are those that it did not just inherit from its terminal.
    """
    named = list(_ports_named(session, own_variables))
    served = _ports_served_beside(session, above) if named else set()
    services = []
    for port, named_by in dict.fromkeys(named):
        if port in served or environment.leads_to_the_service(named_by.removeprefix("$")):
            services.append(Service(port, named_by, ends_with_the_launcher=port in served))
    return tuple(services)


def _ports_named(session: Process, own_variables: Mapping[str, str]) -> Iterator[tuple[int, str]]:
    texts = [(f"${name}", value) for name, value in own_variables.items()]
    given = flags.flags_in(_arguments_of(session))
    texts += [(flag.name, value) for flag in given for value in flag.values]
    for named_by, text in texts:
        ports = map(int, _LOCAL_PORT.findall(text))
        yield from ((port, named_by) for port in ports if port < 2**16)


def _ports_served_beside(session: Process, above: Sequence[Process]) -> set[int]:
    """Return the ports of the launcher and of what it started. The agent's own do not count."""
    launchers = [program.pid for program in above if is_the_users(program)]
    family = {*launchers, *processes.descendants(launchers[-1])} if launchers else set()
    family -= set(processes.descendants(session.pid))
    # A script that ends in `exec claude` leaves its helpers in the session's own job.
    family |= {one.pid for one in processes.everyone() if one.group == session.group}
    return {port for pid in family - {session.pid} for port in processes.listening_ports(pid)}


def sockets_set_by(launcher: Launcher, environment: Mapping[str, str]) -> Iterator[Service]:
    """Yield each socket that the launcher has put in a variable, as `ssh-agent` does."""
    for name in launcher.sets:
        with contextlib.suppress(OSError, ValueError):
            path = environment.get(name, "")
            if os.path.isabs(path) and stat.S_ISSOCK(os.stat(path).st_mode):
                yield Service(path, f"${name}", ends_with_the_launcher=True)
