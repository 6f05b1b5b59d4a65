"""Claude Code's command line: recognising it, and which flags a resumed session gets again.

Permission modes, and the flags that ask for one.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

Arity = Literal["none", "one", "optional", "many"]


BYPASS_MODE, MANUAL_MODE = "bypassPermissions", "default"
_SKIP = "--dangerously-skip-permissions"
_MAY_SKIP = "--allow-dangerously-skip-permissions"
_MODE = "--permission-mode"
_BY_POWER = ("plan", "dontAsk", MANUAL_MODE, "acceptEdits", "auto", BYPASS_MODE)


def _table(**names: str) -> dict[str, Arity]:
    arities: tuple[Arity, ...] = ("none", "one", "optional", "many")
    return {flag: arity for arity in arities for flag in names.get(arity, "").split()}


KEPT = _table(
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
# These choose, create or set up a conversation, and `--resume ID` takes their place.
SELECTORS = _table(
    none="-c --continue --fork-session --tmux --init --maintenance --desktop",
    one="--session-id --prefill --environment",
    optional="-r --resume -w --worktree --from-pr --teleport --cloud",
    many="--file",
)
OF_A_SERVER = ("--session-id",)
MAY_BE_JSON = ("--settings", "--managed-settings", "--mcp-config", "--agents")
NAMES_A_FILE = (
    *MAY_BE_JSON,
    "--add-dir",
    "--append-system-prompt-file",
    "--append-subagent-system-prompt-file",
    "--plugin-dir",
    "--system-prompt-file",
)
_ONE_SHOT = {"-p", "--print", "-v", "--version", "-h", "--help", "--bg", "--background"}
_SERVER = {"remote-control", "rc"}
_SUBCOMMANDS = re.compile(
    "accept-program|agents|attach|auth|auto-mode|bg-.*|config|daemon|doctor|gateway|import|install|"
    "kill|logs|mcp|migrate-installer|plugins?|purge|respawn|rm|setup-token|stop|ultrareview|"
    "update|upgrade"
)
_PROGRAM = re.compile(r"claude(\.exe|-code)?|\d+\.\d+\.\d+(-[\w.]+)?")
# The entry point of its npm package, and not any script under a folder with such a name.
_SCRIPT = re.compile(r"(^|/)claude-code/cli(-wrapper)?\.[cm]?js$")
_INTERPRETER = re.compile(r"node(js)?|bun|deno|python[\d.]*", re.IGNORECASE)


class Flag(NamedTuple):
    name: str
    values: tuple[str, ...] = ()
    joined: bool = False  # written as --name=value

    @property
    def words(self) -> list[str]:
        return [f"{self.name}={self.values[0]}"] if self.joined else [self.name, *self.values]


class Invocation(NamedTuple):
    kind: Literal["session", "server", "other"]
    flags: tuple[Flag, ...] = ()
    program: str = ""
    attached_to: str | None = None  # the background session that it is a view of

    @property
    def lead(self) -> str | None:
        """For a teammate in an agent team, its lead's conversation; "" if that is not said."""
        is_a_teammate = self.has("--agent-id") and self.has("--team-name")
        return (self.value("--parent-session-id") or "") if is_a_teammate else None

    def has(self, *names: str) -> bool:
        return any(flag.name in names for flag in self.flags)

    def value(self, *names: str) -> str | None:
        given = (flag.values[0] for flag in self.flags if flag.name in names and flag.values)
        return next(given, None)


def arguments_of(argv: Sequence[str]) -> tuple[str, list[str]] | None:
    """The program and its arguments, if this command line is Claude Code's."""
    if not argv:
        return None
    name = os.path.basename(argv[0])
    if _PROGRAM.fullmatch(name):
        return argv[0], list(argv[1:])
    if _INTERPRETER.fullmatch(name):
        for index, word in enumerate(argv[1:], 1):
            if not word.startswith("-"):
                is_claude = _PROGRAM.fullmatch(os.path.basename(word)) or _SCRIPT.search(word)
                return (word, list(argv[index + 1 :])) if is_claude else None
    return None


def invocation_of(argv: Sequence[str]) -> Invocation:
    """For a process that is known to be Claude Code, whatever it is called."""
    return invocation(*arguments_of(argv) or (argv[0] if argv else "", argv[1:]))


def invocation(program: str, arguments: Sequence[str]) -> Invocation:
    parsed = list(parse(arguments))
    flags = tuple(item for item in parsed if isinstance(item, Flag))
    first, second, *_ = *(item for item in parsed if isinstance(item, str)), "", ""
    if first == "attach":
        return Invocation("other", flags, program, second or None)
    if first in _SERVER:
        is_help = any(flag.name in ("-h", "--help") for flag in flags)
        return Invocation("other" if is_help else "server", flags, program)
    if _SUBCOMMANDS.fullmatch(first) or any(flag.name in _ONE_SHOT for flag in flags):
        return Invocation("other", flags, program)
    return Invocation("session", flags, program)


def is_inline(value: str) -> bool:
    """Return True if the value of a flag is JSON, and not the name of a file."""
    return value.lstrip().startswith(("{", "["))


def flags_in(words: Sequence[str]) -> list[Flag]:
    return [item for item in parse(words) if isinstance(item, Flag)]


def words_of(flags: Iterable[Flag]) -> list[str]:
    return [word for flag in flags for word in flag.words]


def parse(arguments: Sequence[str]) -> Iterator[Flag | str]:
    """Flags with their values, and the words that belong to none."""
    index = 0
    while index < len(arguments) and arguments[index] != "--":
        word = arguments[index]
        index += 1
        if not re.match(r"--?[A-Za-z][\w-]*(=|$)", word):
            yield word
            continue
        name, joined, value = word.partition("=")
        # An unknown flag takes the next word along, so that it is not read as a subcommand.
        arity = "none" if name in _ONE_SHOT else KEPT.get(name) or SELECTORS.get(name, "optional")
        if joined:
            yield Flag(name, (value,), joined=True)
        elif re.fullmatch(r"-[cpdr]{2,}", name):
            yield from (Flag(f"-{letter}") for letter in name[1:])
        else:
            end = index + (arity in ("one", "many") and index < len(arguments))
            most = {"many": len(arguments), "optional": index + 1}.get(arity, end)
            while end < min(most, len(arguments)) and not arguments[end].startswith("-"):
                end += 1
            yield Flag(name, tuple(arguments[index:end]))
            index = end


def mode_asked_by(flag: Flag) -> str | None:
    if flag.name == _MODE and flag.values:
        return MANUAL_MODE if flag.values[0] == "manual" else flag.values[0]
    return BYPASS_MODE if flag.name == _SKIP else None


def mode_asked_in(words: Sequence[str]) -> set[str]:
    return {mode for mode in map(mode_asked_by, flags_in(words)) if mode}


def mode_chosen_by(words: Sequence[str]) -> str | None:
    """Return the mode in which these flags start a session, if they name one."""
    asked = [mode for mode in map(mode_asked_by, flags_in(words)) if mode]
    return BYPASS_MODE if BYPASS_MODE in asked else next(reversed(asked), None)


def bypasses_permissions(words: Sequence[str]) -> bool:
    return BYPASS_MODE in mode_asked_in(words)


def lesser_mode(one: str, other: str) -> str:
    """A mode that is not known may allow anything."""
    return min(one, other, key=lambda mode: (*_BY_POWER, mode).index(mode))


def with_mode(words: Sequence[str], mode: str | None, *, bypass_is_default: bool) -> list[str]:
    """The mode is always named, since Claude Code's own memory of it lags.

    Bypass is named only for a session whose launch allowed it.
    """
    flags = flags_in(words)
    if mode is None or mode_asked_in(words) == {mode} or not re.fullmatch(r"\w+", mode):
        return list(words)
    if mode == BYPASS_MODE and bypasses_permissions(words):
        return list(words)
    if mode == BYPASS_MODE and not (bypass_is_default or any(f.name == _MAY_SKIP for f in flags)):
        mode = MANUAL_MODE
    return [*words_of(flag for flag in flags if not mode_asked_by(flag)), _MODE, mode]


def still_able_to_bypass(words: Sequence[str]) -> list[str]:
    """Return the flags with the one that lets Shift+Tab reach bypass mode."""
    return list(words) if _MAY_SKIP in words else [*words, _MAY_SKIP]


def mode_in_words(mode: str) -> str:
    return "manual" if mode == MANUAL_MODE else mode
