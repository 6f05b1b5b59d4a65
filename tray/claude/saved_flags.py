"""This module decides which of a session's flags are repeated, and which values may be stored.

`flags_to_repeat` picks the flags. `redact_flags` replaces every value that is not provably harmless
with PRIVATE, so that the rest can be stored. The last functions work on such redacted flags.
"""

import itertools
import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tray.base import secrets
from tray.base.secrets import PRIVATE
from tray.base.text import one_line
from tray.claude.flags import (
    JSON_FLAGS,
    KEPT_FLAGS,
    KEPT_IN_SERVER_MODE,
    PATH_FLAGS,
    SELECTOR_FLAGS,
    Flag,
    Invocation,
    flags_in,
    is_inline_json,
    words_of,
)

# The patterns that few sessions need are left uncompiled, to keep the hook fast.

_SESSION_NAME_FLAGS = (
    "-n",
    "--name",
    "--rc",
    "--remote-control",
    "--remote-control-session-name-prefix",
    *KEPT_IN_SERVER_MODE,
)
_IDENTIFIER_FLAGS = ("--agent", "--betas", "--channels", "--setting-sources")
# The value of one of `_IDENTIFIER_FLAGS`: "reviewer" or "user,project".
_IDENTIFIERS = r"[\w.:,@-]{0,80}"
# "--tools", "--allowedTools" or "--disallowed-tools"
_TOOL_RULES_FLAG = re.compile(r"--((dis)?allowed-?)?tools", re.IGNORECASE)
# "--append-system-prompt" or "--plan-mode-instructions"
_FREE_TEXT_FLAG = re.compile(r"--[\w-]*-(prompt|instructions)")

# The JSON keys whose values are tool rules, or the tool names that a hook matches.
_TOOL_RULES_KEYS = ("allow", "deny", "ask", "tools", "disallowedTools", "matcher")
# A JSON key whose value is free text or a command: "prompt" or "apiKeyHelper".
_FREE_TEXT_KEY = re.compile(r"command|args|prompt|description|\w+(Helper|Refresh|Export)")
# A hook, an MCP server or an agent is useless if the value of one of these JSON keys is missing.
_ESSENTIAL_KEYS = ("command", "args", "url", "prompt", "description")
# A JSON key that is safe to store: "mcpServers" or "$schema".
_ORDINARY_KEY = re.compile(r"[\w$@./ -]{1,64}")

# A tool rule with the separator after it: "Edit, " or "Bash(git push:*)".
_TOOL_RULE = re.compile(r"([A-Za-z*][\w*-]*)(?:\(([^()]*)\))?[\s,]*")
# The pattern of a rule for any tool but Bash: "src/**/*.py" or "domain:example.com".
_PATH_OR_DOMAIN = r"(domain:)?[\w*./~{}, -]*"
# The first word of a Bash rule: "git" or "./build.sh".
_COMMAND_NAME = r"[\w./+-]{1,40}"
# An option with no value attached: "--force" or "-rf".
_BARE_OPTION = r"--[a-z-]*|-[A-Za-z]{1,3}"


class RepeatedFlags(NamedTuple):
    """The flags with which a session is started again, and those that had to be left out."""

    words: tuple[str, ...]
    missing: tuple[str, ...]  # a message for the user about each flag that was left out


def flags_to_repeat(invocation: Invocation) -> RepeatedFlags:
    """Return the flags to start the session with again, without its selectors and its prompt.

    An unknown flag whose value could be a prompt is left out too, and is reported in `missing`.
    Private values are left in, so never store the result without redacting it.
    """
    words: list[str] = []
    missing = []
    is_server = invocation.kind == "server"
    for flag in _without_duplicates(invocation.flags):
        if flag.name in KEPT_FLAGS or (is_server and flag.name in KEPT_IN_SERVER_MODE):
            is_complete = flag.values or KEPT_FLAGS.get(flag.name) in ("none", "optional")
            if is_complete:
                words += flag.words
        elif flag.name in SELECTOR_FLAGS:
            continue
        elif flag.joined or all(map(_cannot_be_a_prompt, flag.values)):
            words += flag.words
        else:
            # If this unknown flag takes no value, the word after it was the prompt, which must
            # never be sent again.
            missing.append(f"{one_line(flag.name, 60)}, whose value cannot be told from a prompt")
    return RepeatedFlags(tuple(words), tuple(missing))


def _cannot_be_a_prompt(word: str) -> bool:
    """Return True for a number, an on/off word, an empty word or a `${VARIABLE}` reference."""
    return secrets.is_a_switch(word) or secrets.is_a_number(word)


def _without_duplicates(flags: Iterable[Flag]) -> list[Flag]:
    """Return the flags without exact repeats, which a launcher adds at each start.

    The last of each is kept, since a later flag overrides an earlier one.
    """
    last_first = dict.fromkeys(reversed(list(flags)))
    return list(reversed(last_first))


# Redacting


def redact_flags(words: Sequence[str]) -> tuple[str, ...]:
    """Return the flags with PRIVATE in place of each private value, inside JSON too."""
    redacted_flags = []
    for flag in flags_in(words):
        values = tuple(_redacted_value(flag.name, value) for value in flag.values)
        redacted_flags.append(flag._replace(values=values))
    return tuple(words_of(redacted_flags))


def _redacted_value(flag_name: str, value: str) -> str:
    """Return one value of a flag as it may be stored: unchanged, partly redacted, or PRIVATE."""
    if flag_name in JSON_FLAGS and is_inline_json(value):
        return _redacted_json_text(value)
    if flag_name in _SESSION_NAME_FLAGS or flag_name in PATH_FLAGS or flag_name == "--debug-file":
        return value

    if _TOOL_RULES_FLAG.fullmatch(flag_name):
        is_harmless = _are_harmless_rules(value)
    elif flag_name in _IDENTIFIER_FLAGS:
        is_harmless = re.fullmatch(_IDENTIFIERS, value) is not None
    elif _FREE_TEXT_FLAG.fullmatch(flag_name):
        is_harmless = not value
    else:
        is_harmless = secrets.is_harmless(flag_name, value)
    return value if is_harmless else PRIVATE


def _redacted_json_text(text: str) -> str:
    """Return inline JSON with its private values redacted, or PRIVATE if it cannot be parsed."""
    try:
        document = json.loads(text)
        redacted_document = redacted_json(document)
    except (ValueError, RecursionError):
        return PRIVATE
    if redacted_document == PRIVATE:
        return PRIVATE
    return text if redacted_document == document else compact_json(redacted_document)


def redacted_json(node: object, key: str = "") -> object:
    """Return parsed settings, MCP servers or agents with PRIVATE in place of each private value.

    `key` is the JSON key that the node is under, which decides how its values are judged.
    """
    if isinstance(node, dict):
        if not all(map(_ORDINARY_KEY.fullmatch, node)):
            return PRIVATE
        if key == "headers":  # any header can be a credential, whatever its name
            return {name: redacted_json(value, key) for name, value in node.items()}
        return {name: redacted_json(value, name) for name, value in node.items()}
    if isinstance(node, list):
        return [redacted_json(item, key) for item in node]
    if node is None or isinstance(node, bool):
        return node

    if key in _TOOL_RULES_KEYS:
        is_harmless = _are_harmless_rules(str(node).replace("|", " "))
    elif _FREE_TEXT_KEY.fullmatch(key):
        # Even one plain word here can be a password. Only a command that is just a path is safe.
        is_harmless = key != "args" and secrets.is_an_existing_path(str(node))
    else:
        is_harmless = secrets.is_harmless(key, str(node))
    return node if is_harmless else PRIVATE


def compact_json(document: object) -> str:
    return json.dumps(document, separators=(",", ":"))


def _are_harmless_rules(text: str) -> bool:
    """Return True for tool rules such as `Edit, Bash(git push:*)`, made only of plain words."""
    text_outside_rules = _TOOL_RULE.sub("", text)
    if text_outside_rules:
        return False
    return all(_is_harmless_pattern(tool, pattern) for tool, pattern in _TOOL_RULE.findall(text))


def _is_harmless_pattern(tool: str, pattern: str) -> bool:
    """Return True if the part of a tool rule in parentheses may be stored."""
    if tool != "Bash":
        return re.fullmatch(_PATH_OR_DOMAIN, pattern) is not None

    words = pattern.removesuffix(":*").replace("*", "").split()
    if words and not re.fullmatch(_COMMAND_NAME, words[0]):
        return False
    for previous_word, word in itertools.pairwise(words):
        if re.fullmatch(_BARE_OPTION, word):
            continue
        if word.startswith("-") or not secrets.is_harmless(previous_word, word):
            return False
    return True


# Working with redacted flags


def without_stored_flags(words: Sequence[str], stored: Sequence[str]) -> list[str]:
    """Return the flags that are not among the `stored` flags, comparing them in redacted form."""
    unwanted = {tuple(flag.words) for flag in flags_in(stored)}
    return words_of(flag for flag in flags_in(words) if redact_flags(flag.words) not in unwanted)


def redacted_flag_names(words: Sequence[str]) -> list[str]:
    """Return the names of the flags that have had a value redacted, in whole or in part."""
    names = (flag.name for flag in flags_in(words) if any(map(_is_redacted, flag.values)))
    return list(dict.fromkeys(names))


def _is_redacted(value: str) -> bool:
    """Return True if the value is PRIVATE, or is inline JSON with PRIVATE somewhere in it."""
    return value == PRIVATE or (is_inline_json(value) and f'"{PRIVATE}"' in value)


def without_private_values(words: Sequence[str]) -> list[str]:
    """Return the part of redacted flags that a session can be started with.

    Redacted values are removed, and so is a flag that loses all its values. The rest of inline
    JSON, such as its permission rules, stays.
    """
    kept = []
    for flag in flags_in(words):
        values = tuple(_usable_part(value) for value in flag.values if value != PRIVATE)
        if values or not flag.values:
            kept.append(flag._replace(values=values))
    return words_of(kept)


def _usable_part(value: str) -> str:
    """Return partly redacted JSON without its redacted parts, and any other value unchanged."""
    if not _is_redacted(value):
        return value
    return compact_json(_pruned(json.loads(value)))


def _pruned(node: object) -> object:
    """Return parsed JSON without the members that redaction has made unusable."""
    if isinstance(node, dict):
        return {name: _pruned(value) for name, value in node.items() if not _is_unusable(value)}
    if isinstance(node, list):
        return [_pruned(item) for item in node if not _is_unusable(item)]
    return node


def _is_unusable(node: object) -> bool:
    """Return True for PRIVATE, and for an object with PRIVATE under one of `_ESSENTIAL_KEYS`."""
    if isinstance(node, dict):
        return any(PRIVATE in compact_json(node.get(key)) for key in _ESSENTIAL_KEYS)
    return node == PRIVATE
