"""This module finds the programs between a session and its shell: a sandbox, or a launcher.

`programs_above` lists those programs. Among them `sandbox_around` finds a sandbox that is safe to
start again, and `launcher_around` a script or program of the user's. `services_of` and
`sockets_set_by` find the local ports and sockets that the session depends on.

`origin` is always the program that opened the session's terminal, or None if that is not known.
"""

import itertools
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tray.base import files, mounts, processes, sandboxes
from tray.base.processes import Process, confinement, shells
from tray.base.text import one_line
from tray.claude import environment, flags, saved_flags
from tray.ledger.launch import Launcher, Service

_MAX_SCRIPT_SIZE = 2**18
_MAX_NAME_LENGTH = 40
_MAX_PORT = 65535

_INTERPRETER = re.compile(r"python[\d.]*|node(js)?|bun|deno|ruby|perl", re.IGNORECASE)
# A line of a script that runs Claude Code with the script's arguments.
_PASSES_ARGUMENTS_TO_CLAUDE = re.compile(
    r'claude.*("\$\{?@\}?"|\$argv\b|sys\.argv|process\.argv|ARGV)', re.IGNORECASE
)
# A shell script's use of all its arguments at once. `re` compiles this only if it is needed.
_ALL_SHELL_ARGUMENTS = r"\$\{?[@*]|\$argv\b"
# After one of these words, `claude` is a whole command (`sh -c claude`) or the name of a task
# (`make claude`), so words that are added after it would not reach Claude Code.
_TAKES_A_COMMAND_OR_TASK = re.compile(r"-[a-z]*c|--command|--run|run|make|just|task|rake|yarn|pnpm")
# These programs confine their own process, or change its user, before they start the command.
_SELF_CONFINING = ("unshare", "nsenter", "firejail", "nsjail", "sudo", "doas", "runuser")
_LOCAL_PORT = re.compile(r"(?:\b127(?:\.\d+){3}|\blocalhost|\[::1\]|\b0\.0\.0\.0):(\d{2,5})\b")


class Sandbox(NamedTuple):
    """A running sandbox program, such as bwrap, that has started Claude Code."""

    process: Process
    words: tuple[str, ...]  # its command line; Claude Code's arguments go after these words


def programs_above(session: Process, origin: Process | None) -> list[Process]:
    """Return the session's ancestors, innermost first, that lie between it and its shell.

    The list stops before the interactive shell, the terminal or `origin`, whichever comes first.
    """
    programs = []
    for child, parent in itertools.pairwise([session, *processes.ancestors(session)]):
        argv = processes.argv(parent.pid)
        # A sandbox can start its command in a new terminal session, without being a terminal.
        is_terminal = parent.leader != child.leader and not shells.is_a_sandbox(argv)
        # A subshell has the command line of its shell, but is part of the job.
        is_prompt_shell = shells.is_interactive_shell(argv) and parent.group != child.group
        if parent == origin or is_terminal or is_prompt_shell:
            break
        programs.append(parent)
    return programs


def is_only_a_launcher(program: Process, session: Process) -> bool:
    """Return True if the program is a shell, or a command or script that wraps the session.

    Anything else, such as an editor, has other work to do.
    """
    if shells.is_shell(processes.argv(program.pid)):
        return True
    return _recognise_launcher(program, session) is not None


def is_user_program(program: Process) -> bool:
    """Return True if this program above a session is one of the user's.

    A known sandbox is not, nor is the script by which npm starts Claude Code, nor a process whose
    command line cannot be read.
    """
    argv = processes.argv(program.pid)
    if not argv:
        return False
    return sandboxes.program_name(argv) not in sandboxes.REPEATABLE_SANDBOXES and not _is_claude(
        argv
    )


def program_display_name(argv: Sequence[str]) -> str:
    """Return the name to show for a command line: that of its script, or else of its program."""
    has_a_script = _is_interpreter(argv) and len(argv) > 1 and not argv[1].startswith("-")
    name = shells.program_name(argv[1:] if has_a_script else argv)
    return one_line(name, _MAX_NAME_LENGTH)


def sandbox_around(
    session: Process, above: Sequence[Process], origin: Process | None
) -> Sandbox | None:
    """Return the outermost known sandbox that runs Claude Code directly, or None if there is none.

    `above` comes from `programs_above`. A sandbox inside some other confinement does not count,
    since its command line would repeat only a part of the session's confinement.
    """
    for parent in reversed(above):
        words = _wrapping_command(parent, session)
        if not words or not sandboxes.runs_program_directly(words):
            continue
        if not _is_confined_from_outside(parent, origin):
            return Sandbox(parent, words)
    return None


def launcher_around(
    session: Process, above: Sequence[Process], origin: Process | None
) -> Launcher | None:
    """Return the outermost of the programs `above` that passes arguments on to Claude Code.

    A bare sandbox does not count, nor does a program that is itself confined from outside. Failing
    that, return the outermost program of the user's, with no `words` to run it by, or else None.
    """
    for parent in reversed(above):
        launcher = _recognise_launcher(parent, session)
        if launcher and not _is_confined_from_outside(parent, origin):
            variables_set = _variables_set_by(parent, session)
            return launcher._replace(folder=processes.cwd(parent.pid) or "", sets=variables_set)

    for parent in reversed(above):
        if is_user_program(parent):
            return Launcher(program_display_name(processes.argv(parent.pid)), words=())
    return None


def _variables_set_by(launcher: Process, session: Process) -> tuple[str, ...]:
    """Return the names of the session's variables that are new or changed since the launcher began.

    The result is empty if the launcher's variables cannot be read.
    """
    before = processes.whole_environ(launcher.pid)
    after = processes.whole_environ(session.pid)
    if not before:
        return ()
    return tuple(sorted(name for name, value in after.items() if before.get(name) != value))


def _recognise_launcher(parent: Process, session: Process) -> Launcher | None:
    """Return the parent as a launcher if it seems to pass arguments to Claude Code, else None."""
    return _recognise_command(parent, session) or _recognise_script(parent, session)


def _recognise_command(parent: Process, session: Process) -> Launcher | None:
    """Return the parent as a launcher if it is a command such as `op run claude`, else None.

    A bare sandbox is not a launcher, nor is a shell that was given options.
    """
    words = _wrapping_command(parent, session)
    if not words or sandboxes.runs_program_directly(words):
        return None
    if shells.is_shell(words) and words[1].startswith("-"):
        return None
    return Launcher(program_display_name(words[:-1]), words)


def _recognise_script(parent: Process, session: Process) -> Launcher | None:
    """Return the parent as a launcher if it is a script that seems to pass its arguments on.

    That is guessed from the two command lines and the script's source. Returns None otherwise, if
    the source cannot be read, or if the script adds flags that choose the conversation.
    """
    argv = processes.argv(parent.pid)
    if len(argv) < 2 or not _is_interpreter(argv) or _is_claude(argv):
        return None
    interpreter, script, *script_arguments = argv
    path = os.path.join(processes.cwd(parent.pid) or "", script)
    try:
        source = files.read_text(path, _MAX_SCRIPT_SIZE, "replace")
    except (OSError, ValueError):
        return None

    added_words = _words_added_to(script_arguments, _claude_arguments(session))
    if added_words is None:
        return None
    # If the script was given no arguments, only its source can show that it would pass some on.
    if not script_arguments and not _PASSES_ARGUMENTS_TO_CLAUDE.search(source):
        return None
    # `claude --name "$1"` holds the script's argument too, but would not take `--resume ID`.
    if shells.is_shell(argv) and not re.search(_ALL_SHELL_ARGUMENTS, source):
        return None

    added = flags.parse_invocation("", added_words)
    if added.kind != "session" or added.has(*flags.SELECTOR_FLAGS):
        return None
    adds_flags = saved_flags.redact_flags(saved_flags.flags_to_repeat(added).words)
    return Launcher(program_display_name(argv), (interpreter, path), adds_flags=adds_flags)


def _wrapping_command(parent: Process, session: Process) -> tuple[str, ...]:
    """Return the parent's command line up to `claude`, if it ends in the session's command line.

    For `op run -- claude -c` that is `op run -- claude`. The result is empty if the parent is no
    such wrapper, or if further arguments might not reach Claude Code.
    """
    argv = processes.argv(parent.pid)
    arguments = _claude_arguments(session)
    split = len(argv) - len(arguments)
    words, rest = argv[:split], argv[split:]
    if rest != arguments or len(words) < 2:
        return ()
    if _is_claude(argv) or not _is_claude(words[-1:]):
        return ()

    word_before_claude = os.path.basename(words[-2])
    if not arguments and _TAKES_A_COMMAND_OR_TASK.fullmatch(word_before_claude):
        return ()
    return tuple(words)


def _words_added_to(script_arguments: list[str], claude_arguments: list[str]) -> list[str] | None:
    """Return the words that a script added to its own arguments when it ran Claude Code.

    Returns None unless `script_arguments` occur in `claude_arguments` in one unbroken run.
    """
    count = len(script_arguments)
    for start in range(len(claude_arguments) - count + 1):
        end = start + count
        if claude_arguments[start:end] == script_arguments:
            return claude_arguments[:start] + claude_arguments[end:]
    return None


def _claude_arguments(session: Process) -> list[str]:
    """Return the session's arguments, without Claude Code's program or its interpreter."""
    argv = processes.argv(session.pid)
    command = flags.split_claude_argv(argv)
    if command is None:
        return argv[1:]
    _program, arguments = command
    return arguments


def _is_claude(argv: Sequence[str]) -> bool:
    """Return True if the command line runs Claude Code, directly or through an interpreter."""
    return flags.split_claude_argv(argv) is not None


def _is_interpreter(argv: Sequence[str]) -> bool:
    """Return True if the command line runs a shell, or an interpreter such as Python."""
    return shells.is_shell(argv) or _INTERPRETER.fullmatch(shells.program_name(argv)) is not None


def _is_confined_from_outside(program: Process, origin: Process | None) -> bool:
    """Return True if the program is more confined than `origin`, and did not do that to itself.

    The result is False if `origin` is None, and for any program that is known to confine itself,
    such as `unshare` or `sudo`.
    """
    name = shells.program_name(processes.argv(program.pid))
    if origin is None or name in _SELF_CONFINING:
        return False
    traits = confinement.restrictions_beyond(program.pid, origin.pid)
    if name == "bwrap":  # bwrap itself always brings these two restrictions
        traits = traits - {confinement.NO_NEW_PRIVILEGES, confinement.SECURITY_PROFILE}
    return bool(traits)


def services_of(
    session: Process, above: Sequence[Process], user_variables: Mapping[str, str]
) -> tuple[Service, ...]:
    """Return the local ports in the session's variables and flags that it seems to depend on.

    A port counts if the launcher serves it, or if its variable gives the address of an API or
    proxy. `user_variables` are those that the session did not just inherit from its terminal.
    """
    named_ports = list(_local_ports_named(session, user_variables))
    if not named_ports:
        return ()  # this saves a sweep of the process table

    launcher_ports = _ports_served_by_launcher(session, above)
    services = []
    for port, named_by in dict.fromkeys(named_ports):  # without duplicates, in order
        is_served_by_launcher = port in launcher_ports
        if is_served_by_launcher or environment.is_service_address_variable(
            named_by.removeprefix("$")
        ):
            services.append(Service(port, named_by, ends_with_the_launcher=is_served_by_launcher))
    return tuple(services)


def _local_ports_named(
    session: Process, user_variables: Mapping[str, str]
) -> Iterator[tuple[int, str]]:
    """Yield each local port in the variables and the session's flags, with where it was found.

    An item is, for example, (8080, "$HTTPS_PROXY"). For a flag, the text is the flag's name.
    """
    named_values = [(f"${name}", value) for name, value in user_variables.items()]
    for flag in flags.flags_in(_claude_arguments(session)):
        named_values += [(flag.name, value) for value in flag.values]

    for named_by, value in named_values:
        for digits in _LOCAL_PORT.findall(value):
            port = int(digits)
            if port <= _MAX_PORT:
                yield port, named_by


def _ports_served_by_launcher(session: Process, above: Sequence[Process]) -> set[int]:
    """Return the ports at which the launcher, or a process that it seems to have started, listens.

    Every other process in the session's process group is taken for one of those. The session itself
    does not count, nor do its descendants in other process groups.
    """
    launcher_pids = [program.pid for program in above if is_user_program(program)]
    pids = set(launcher_pids)
    if launcher_pids:
        outermost = launcher_pids[-1]
        pids.update(processes.descendants(outermost))
    pids -= set(processes.descendants(session.pid))
    # A script that ends in `exec claude` leaves its helpers in the session's process group.
    pids |= {process.pid for process in processes.all_processes() if process.group == session.group}
    pids.discard(session.pid)
    return {port for pid in pids for port in processes.listening_ports(pid)}


def sockets_set_by(launcher: Launcher, variables: Mapping[str, str]) -> Iterator[Service]:
    """Yield each existing socket whose path the launcher has put in one of these variables.

    `ssh-agent` does that, for example. Each socket is assumed to end with the launcher.
    """
    for name in launcher.sets:
        value = variables.get(name, "")
        if _is_socket_path(value):
            yield Service(value, f"${name}", ends_with_the_launcher=True)


def _is_socket_path(value: str) -> bool:
    """Return True if the value is the absolute path of a socket that exists."""
    if mounts.hangs(value):
        return False
    try:
        return os.path.isabs(value) and stat.S_ISSOCK(os.stat(value).st_mode)
    except (OSError, ValueError):
        return False
