"""This module parses Claude Code's command line, and finds the permission mode that it asks for.

The tables at the top list the known flags. `split_claude_argv` recognises a process as Claude Code,
and `parse_invocation` says what kind of run it is. Across this package, `words` is a list of
command-line arguments, and a `Flag` is one option among them with its values.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

Arity = Literal["none", "one", "optional", "many"]  # how many values a flag takes

BYPASS_MODE = "bypassPermissions"
MANUAL_MODE = "default"
_MODES_WEAKEST_FIRST = ("plan", "dontAsk", MANUAL_MODE, "acceptEdits", "auto", BYPASS_MODE)
_MODE_FLAG = "--permission-mode"
_BYPASS_FLAG = "--dangerously-skip-permissions"
_ALLOW_BYPASS_FLAG = "--allow-dangerously-skip-permissions"


def _arity_table(*, none: str, one: str, optional: str, many: str) -> dict[str, Arity]:
    """Return each flag's arity, given the flags of each arity separated by whitespace."""
    groups: dict[Arity, str] = {"none": none, "one": one, "optional": optional, "many": many}
    return {name: arity for arity, names in groups.items() for name in names.split()}


# The flags that a resumed session is given again.
KEPT_FLAGS = _arity_table(
    none="""--allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader --bare
    --brief --chrome --no-chrome --dangerously-skip-permissions --disable-slash-commands --ide
    --exclude-dynamic-system-prompt-sections --restricted --safe-mode --strict-mcp-config
    --verbose --create-session-in-dir --no-create-session-in-dir --sandbox --no-sandbox
    --agent-teams --enable-auto-mode --plan-mode-required""",
    one="""--agent --agents --append-system-prompt --append-system-prompt-file --autocompact
    --debug-file --effort --fallback-model --model -n --name --permission-mode --plugin-dir
    --plugin-url --remote-control-session-name-prefix --setting-sources --settings --system-prompt
    --system-prompt-file --system-prompt-snapshot --teammate-mode --spawn --capacity --advisor
    --append-subagent-system-prompt --append-subagent-system-prompt-file --managed-settings
    --max-budget-usd --max-thinking-tokens --max-turns --permission-prompt-tool
    --permission-prompts --plan-mode-instructions --thinking --thinking-display""",
    optional="-d --debug --prompt-suggestions --remote-control --rc",
    many="""--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools
    --mcp-config --tools --channels --dangerously-load-development-channels""",
)
# The "selectors": flags that choose, create or set up a conversation. `--resume ID` replaces them.
SELECTOR_FLAGS = _arity_table(
    none="-c --continue --fork-session --tmux --init --maintenance --desktop",
    one="--session-id --prefill --environment",
    optional="-r --resume -w --worktree --from-pr --teleport --cloud",
    many="--file",
)
# The selector flags that a Remote Control server is given again.
KEPT_IN_SERVER_MODE = ("--session-id",)
# The flags whose value is either inline JSON or the path of a JSON file.
JSON_FLAGS = ("--settings", "--managed-settings", "--mcp-config", "--agents")
# The flags whose value can be the path of a file or a folder.
PATH_FLAGS = (
    *JSON_FLAGS,
    "--add-dir",
    "--append-system-prompt-file",
    "--append-subagent-system-prompt-file",
    "--plugin-dir",
    "--system-prompt-file",
)
# With any of these, the process does one thing and exits, and is no interactive session.
_ONE_SHOT_FLAGS = {"-p", "--print", "-v", "--version", "-h", "--help", "--bg", "--background"}
_SERVER_MODE_SUBCOMMANDS = {"remote-control", "rc"}

# A subcommand that runs no session, such as the "mcp" of `claude mcp list`.
_OTHER_SUBCOMMAND = re.compile(
    "accept-program|agents|attach|auth|auto-mode|bg-.*|config|daemon|doctor|gateway|import|install|"
    "kill|logs|mcp|migrate-installer|plugins?|purge|respawn|rm|setup-token|stop|ultrareview|"
    "update|upgrade"
)
# The file name of Claude Code's program: "claude", "claude.exe", or a version such as "2.1.358".
_PROGRAM_NAME = re.compile(r"claude(\.exe|-code)?|\d+\.\d+\.\d+(-[\w.]+)?")
# The entry point of the npm package, "…/claude-code/cli.js", but no other script in such a folder.
NPM_ENTRY_POINT = re.compile(r"(^|/)claude-code/cli(-wrapper)?\.[cm]?js$")
# "node", "bun" or "python3.11"
_INTERPRETER = re.compile(r"node(js)?|bun|deno|python[\d.]*", re.IGNORECASE)

# The next three patterns are left uncompiled to keep the hook fast.
# "-n", "--model", or the start of "--model=opus"
_FLAG = r"--?[A-Za-z][\w-]*(=|$)"
# Several short flags in one word: "-cp".
_COMBINED_SHORT_FLAGS = r"-[cpdr]{2,}"
# "acceptEdits", or any other single word that a later release could use for a mode.
_MODE_NAME = r"\w+"


class Flag(NamedTuple):
    """An option on the command line, with its values."""

    name: str  # with its dashes
    values: tuple[str, ...] = ()
    joined: bool = False  # written as --name=value

    @property
    def words(self) -> list[str]:
        """The command-line arguments that spell this flag."""
        return [f"{self.name}={self.values[0]}"] if self.joined else [self.name, *self.values]


class Invocation(NamedTuple):
    """A parsed Claude Code command line."""

    kind: Literal["session", "server", "other"]  # "server" is `claude remote-control`
    flags: tuple[Flag, ...] = ()
    program: str = ""  # as the command line names it
    attached_to: str | None = None  # for `claude attach ID`, the background session that it shows

    @property
    def lead(self) -> str | None:
        """The conversation id of the team's lead, if this is a teammate in an agent team.

        This is "" for a teammate that does not name its lead, and None for any other session.
        """
        if not (self.has("--agent-id") and self.has("--team-name")):
            return None
        return self.value("--parent-session-id") or ""

    def has(self, *names: str) -> bool:
        """Return True if any of these flags is given. An alias counts only if it is listed too."""
        return any(flag.name in names for flag in self.flags)

    def value(self, *names: str) -> str | None:
        """Return the first value given for any of these flags, or None."""
        for flag in self.flags:
            if flag.name in names and flag.values:
                return flag.values[0]
        return None


# Recognising and parsing a command line


def split_claude_argv(argv: Sequence[str]) -> tuple[str, list[str]] | None:
    """Return Claude Code's program and its arguments, or None if `argv` is not Claude Code's.

    This goes only by the program's name. Where an interpreter such as `node` runs Claude Code, the
    program is the script.
    """
    if not argv:
        return None
    name = os.path.basename(argv[0])
    if _PROGRAM_NAME.fullmatch(name):
        return argv[0], list(argv[1:])
    if not _INTERPRETER.fullmatch(name):
        return None

    for index, word in enumerate(argv[1:], 1):
        if word.startswith("-"):  # an option of the interpreter
            continue
        if _PROGRAM_NAME.fullmatch(os.path.basename(word)) or NPM_ENTRY_POINT.search(word):
            return word, list(argv[index + 1 :])
        break
    return None


def invocation_of(argv: Sequence[str]) -> Invocation:
    """Parse the whole `argv` of a process that is known to be Claude Code.

    If the program's name is not recognised, `argv[0]` is taken to be the program.
    """
    if recognised := split_claude_argv(argv):
        program, arguments = recognised
        return parse_invocation(program, arguments)
    return parse_invocation(argv[0] if argv else "", argv[1:])


def parse_invocation(program: str, arguments: Sequence[str]) -> Invocation:
    """Parse Claude Code's arguments, and decide if they run a session, server mode or neither."""
    items = list(parse(arguments))
    flags = tuple(item for item in items if isinstance(item, Flag))
    positionals = (item for item in items if isinstance(item, str))
    subcommand = next(positionals, "")

    if subcommand == "attach":
        job = next(positionals, "")
        return Invocation(kind="other", flags=flags, program=program, attached_to=job or None)
    if subcommand in _SERVER_MODE_SUBCOMMANDS:
        is_help = any(flag.name in ("-h", "--help") for flag in flags)
        return Invocation("other" if is_help else "server", flags, program)
    if _OTHER_SUBCOMMAND.fullmatch(subcommand) or any(
        flag.name in _ONE_SHOT_FLAGS for flag in flags
    ):
        return Invocation("other", flags, program)
    return Invocation("session", flags, program)


def parse(arguments: Sequence[str]) -> Iterator[Flag | str]:
    """Yield each flag with its values, and each positional word, in order. Stop at `--`."""
    index = 0
    while index < len(arguments) and arguments[index] != "--":
        word = arguments[index]
        index += 1
        if not re.match(_FLAG, word):
            yield word
            continue

        name, equals_sign, value = word.partition("=")
        if equals_sign:
            yield Flag(name, (value,), joined=True)
        elif re.fullmatch(_COMBINED_SHORT_FLAGS, name):
            for letter in name[1:]:
                yield Flag(f"-{letter}")
        else:
            values = _leading_values(arguments[index:], _arity_of(name))
            yield Flag(name, values)
            index += len(values)


def _arity_of(name: str) -> Arity:
    """Return how many values the flag with this name takes; "optional" for an unknown flag."""
    if name in _ONE_SHOT_FLAGS:
        return "none"
    # An unknown flag takes the next word with it, so that the word is not read as a subcommand.
    return KEPT_FLAGS.get(name) or SELECTOR_FLAGS.get(name, "optional")


def _leading_values(following: Sequence[str], arity: Arity) -> tuple[str, ...]:
    """Return the words at the start of `following` that a flag of this arity takes as values."""
    if arity == "none" or not following:
        return ()
    if arity == "optional" and following[0].startswith("-"):
        return ()
    values = [following[0]]  # a required value may begin with a dash
    if arity == "many":
        for word in following[1:]:
            if word.startswith("-"):
                break
            values.append(word)
    return tuple(values)


def flags_in(words: Sequence[str]) -> list[Flag]:
    """Return the flags among these arguments, without positional words such as a prompt."""
    return [item for item in parse(words) if isinstance(item, Flag)]


def words_of(flags: Iterable[Flag]) -> list[str]:
    """Return the command-line arguments that spell these flags."""
    return [word for flag in flags for word in flag.words]


def is_inline_json(value: str) -> bool:
    """Return True if a flag's value begins with "{" or "[", and so counts as JSON, not a path."""
    return value.lstrip().startswith(("{", "["))


# Permission modes


def mode_asked_by(flag: Flag) -> str | None:
    """Return the permission mode that this flag asks for, or None if it is another kind of flag."""
    if flag.name == _MODE_FLAG and flag.values:
        return MANUAL_MODE if flag.values[0] == "manual" else flag.values[0]
    return BYPASS_MODE if flag.name == _BYPASS_FLAG else None


def modes_asked_in(words: Sequence[str]) -> set[str]:
    """Return every permission mode that a flag among these arguments asks for."""
    return {mode for mode in map(mode_asked_by, flags_in(words)) if mode}


def mode_chosen_by(words: Sequence[str]) -> str | None:
    """Return the permission mode in which these flags start a session, or None if they name none.

    Bypass wins over any other mode. Otherwise the last flag wins.
    """
    modes = [mode for mode in map(mode_asked_by, flags_in(words)) if mode]
    if BYPASS_MODE in modes:
        return BYPASS_MODE
    return modes[-1] if modes else None


def bypasses_permissions(words: Sequence[str]) -> bool:
    """Return True if a flag asks to start in bypass mode. Merely allowing it is not enough."""
    return BYPASS_MODE in modes_asked_in(words)


def lesser_mode(one: str, other: str) -> str:
    """Return the permission mode that allows less, or the first if they rank the same."""
    return min(one, other, key=_power_of)


def _power_of(mode: str) -> int:
    """Return a mode's rank: 0 for the mode that allows least, and highest for an unknown mode."""
    if mode in _MODES_WEAKEST_FIRST:
        return _MODES_WEAKEST_FIRST.index(mode)
    return len(_MODES_WEAKEST_FIRST)


def with_mode(words: Sequence[str], mode: str | None, *, bypass_is_default: bool) -> list[str]:
    """Return the flags, changed so that they start a session in this permission mode.

    A flag always names the mode, since the one that Claude Code remembers can be out of date.
    Bypass becomes manual unless the flags or the settings (`bypass_is_default`) already allowed it.
    A mode that is None or malformed changes nothing.
    """
    flags = flags_in(words)
    if mode is None or modes_asked_in(words) == {mode} or not re.fullmatch(_MODE_NAME, mode):
        return list(words)

    if mode == BYPASS_MODE:
        if bypasses_permissions(words):
            return list(words)
        may_bypass = bypass_is_default or any(flag.name == _ALLOW_BYPASS_FLAG for flag in flags)
        if not may_bypass:
            mode = MANUAL_MODE

    other_words = words_of(flag for flag in flags if not mode_asked_by(flag))
    return [*other_words, _MODE_FLAG, mode]


def with_bypass_allowed(words: Sequence[str]) -> list[str]:
    """Return the flags, plus the flag that lets Shift+Tab reach bypass mode."""
    return list(words) if _ALLOW_BYPASS_FLAG in words else [*words, _ALLOW_BYPASS_FLAG]


def mode_display_name(mode: str) -> str:
    """Return the name by which the user knows a permission mode: "manual" for "default"."""
    return "manual" if mode == MANUAL_MODE else mode
