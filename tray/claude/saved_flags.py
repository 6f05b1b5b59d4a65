"""Which of a session's flags are repeated, and which of their values may be stored."""

import itertools
import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tray.base import secrets
from tray.base.secrets import PRIVATE
from tray.base.text import plain
from tray.claude.flags import (
    KEPT,
    MAY_BE_JSON,
    NAMES_A_FILE,
    OF_A_SERVER,
    SELECTORS,
    Flag,
    Invocation,
    flags_in,
    is_inline,
    words_of,
)

_NAMES_A_SESSION = (
    "-n",
    "--name",
    "--rc",
    "--remote-control",
    "--remote-control-session-name-prefix",
    *OF_A_SERVER,
)
_TAKES_NAMES = ("--agent", "--betas", "--channels", "--setting-sources")
_TAKES_RULES = re.compile(r"--((dis)?allowed-?)?tools", re.IGNORECASE)
_TAKES_FREE_TEXT = re.compile(r"--[\w-]*-(prompt|instructions)")
_KEYS_OF_RULES = ("allow", "deny", "ask", "tools", "disallowedTools")
# One plain word among these can be a password. Only a command that is just a path is harmless.
_KEYS_OF_FREE_TEXT = re.compile(r"command|args|prompt|description|\w+(Helper|Refresh|Export)")
# A hook, an MCP server or an agent is useless without one of these.
_ESSENTIAL_KEYS = ("command", "args", "url", "prompt", "description")
_NAME = re.compile(r"[\w$@./ -]{1,64}")
_RULE = re.compile(r"([A-Za-z*][\w*-]*)(?:\(([^()]*)\))?[\s,]*")


class Repeated(NamedTuple):
    words: tuple[str, ...]
    missing: tuple[str, ...]  # in words, each flag that is left out


def repeated(invocation: Invocation) -> Repeated:
    """Return the flags to start it with again. Private values are left in, so never store them."""
    words: list[str] = []
    missing = []
    for flag in _each_once(invocation.flags):
        is_known = flag.name in KEPT or (invocation.kind == "server" and flag.name in OF_A_SERVER)
        if is_known:
            if flag.values or KEPT.get(flag.name) in ("none", "optional"):
                words += flag.words
        elif flag.name in SELECTORS:
            continue
        elif flag.joined or all(map(_cannot_be_a_prompt, flag.values)):
            words += flag.words
        else:
            # If the flag takes no value, that word was the prompt, which is never sent again.
            missing.append(f"{plain(flag.name, 60)}, whose value cannot be told from a prompt")
    return Repeated(tuple(words), tuple(missing))


def _cannot_be_a_prompt(word: str) -> bool:
    return secrets.is_a_switch(word) or secrets.is_a_number(word)


def _each_once(flags: Iterable[Flag]) -> list[Flag]:
    """Drop repeats, which a launcher adds at each start. The last counts, so that one stays."""
    return list(dict.fromkeys(reversed(list(flags))))[::-1]


def redacted(words: Sequence[str]) -> tuple[str, ...]:
    """Return the flags with PRIVATE in place of each private value, inside JSON too."""
    shown = []
    for flag in flags_in(words):
        values = tuple(_redacted_value(flag.name, value) for value in flag.values)
        shown.append(flag._replace(values=values))
    return tuple(words_of(shown))


def _redacted_value(name: str, value: str) -> str:
    if name in MAY_BE_JSON and is_inline(value):
        try:
            document = json.loads(value)
            shown = redacted_json(document)
        except (ValueError, RecursionError):
            return PRIVATE
        if shown == PRIVATE:
            return PRIVATE
        return value if shown == document else as_json(shown)
    if name in _NAMES_A_SESSION or name in NAMES_A_FILE or name == "--debug-file":
        return value
    if _TAKES_RULES.fullmatch(name):
        is_harmless = _are_harmless_rules(value)
    elif name in _TAKES_NAMES:
        is_harmless = re.fullmatch(r"[\w.:,@-]{0,80}", value) is not None
    elif _TAKES_FREE_TEXT.fullmatch(name):
        is_harmless = not value
    else:
        is_harmless = secrets.is_harmless(name, value)
    return value if is_harmless else PRIVATE


def redacted_json(node: object, key: str = "") -> object:
    """Return settings, MCP servers or agents with PRIVATE in place of each private value."""
    if isinstance(node, dict):
        if not all(map(_NAME.fullmatch, node)):
            return PRIVATE
        if key == "headers":  # any of them can be a credential
            return {name: redacted_json(value, key) for name, value in node.items()}
        return {name: redacted_json(value, name) for name, value in node.items()}
    if isinstance(node, list):
        return [redacted_json(item, key) for item in node]
    if node is None or isinstance(node, bool):
        return node
    if key in _KEYS_OF_RULES or key == "matcher":
        is_harmless = _are_harmless_rules(str(node).replace("|", " "))
    elif _KEYS_OF_FREE_TEXT.fullmatch(key):
        is_harmless = key != "args" and secrets.is_an_existing_path(str(node))
    else:
        is_harmless = secrets.is_harmless(key, str(node))
    return node if is_harmless else PRIVATE


def as_json(document: object) -> str:
    return json.dumps(document, separators=(",", ":"))


def _are_harmless_rules(text: str) -> bool:
    """Return True for tool rules such as `Edit, Bash(git push:*)`, made only of plain words."""
    if _RULE.sub("", text):
        return False
    return all(_is_harmless_pattern(tool, pattern) for tool, pattern in _RULE.findall(text))


def _is_harmless_pattern(tool: str, pattern: str) -> bool:
    if tool != "Bash":  # a path with wildcards, or a domain
        return re.fullmatch(r"(domain:)?[\w*./~{}, -]*", pattern) is not None
    words = pattern.removesuffix(":*").replace("*", "").split()
    if words and not re.fullmatch(r"[\w./+-]{1,40}", words[0]):
        return False
    for before, word in itertools.pairwise(words):
        is_an_option = re.fullmatch(r"--[a-z-]*|-[A-Za-z]{1,3}", word) is not None
        if not is_an_option and (word[0] == "-" or not secrets.is_harmless(before, word)):
            return False
    return True


def without_those_in(words: Sequence[str], stored: Sequence[str]) -> list[str]:
    """Return the flags that are not among the `stored` ones, which are redacted."""
    unwanted = {tuple(flag.words) for flag in flags_in(stored)}
    return words_of(flag for flag in flags_in(words) if redacted(flag.words) not in unwanted)


def with_private_values(words: Sequence[str]) -> list[str]:
    """Return the names of the redacted flags whose values are private, in whole or in part."""
    names = (flag.name for flag in flags_in(words) if any(map(_is_redacted, flag.values)))
    return list(dict.fromkeys(names))


def _is_redacted(value: str) -> bool:
    return value == PRIVATE or (is_inline(value) and f'"{PRIVATE}"' in value)


def without_private_values(words: Sequence[str]) -> list[str]:
    """Return what can be used of redacted flags. The rest of inline JSON, such as rules, stays."""
    kept = []
    for flag in flags_in(words):
        values = tuple(
            as_json(_pruned(json.loads(value))) if _is_redacted(value) else value
            for value in flag.values
            if value != PRIVATE
        )
        if values or not flag.values:
            kept.append(flag._replace(values=values))
    return words_of(kept)


def _pruned(node: object) -> object:
    if isinstance(node, dict):
        return {name: _pruned(value) for name, value in node.items() if not _is_useless(value)}
    if isinstance(node, list):
        return [_pruned(item) for item in node if not _is_useless(item)]
    return node


def _is_useless(node: object) -> bool:
    if isinstance(node, dict):
        return any(PRIVATE in as_json(node.get(key)) for key in _ESSENTIAL_KEYS)
    return node == PRIVATE
