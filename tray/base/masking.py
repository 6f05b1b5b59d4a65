"""Hiding tokens and passwords in text that is quoted from a session.

Free text cannot be proven harmless, so this goes by names, by places and by shapes.
"""

import re

from tray.base.secrets import suggests_a_credential
from tray.base.text import plain

MASK = "***"
_SEARCHED_PAST_THE_CUT = 400  # characters

_VALUE = r"""(?P<secret>\\?"[^"]*"?|'[^']*'?|[^\s"'&;|)]+)"""
# `NAME=value`, `"name": "value"`, `Name: value` and `--name value`.
_NAMED = re.compile(
    r"""(?<![\w.-])(?:(?P<name>[\w.-]{1,80})\\?["'`]?[ \t]*(?P<sign>=>|:=|=|:)"""
    rf"|(?P<option>--?[a-z][\w-]{{1,60}}) (?!-))[ \t]*(?={_VALUE})",
    re.IGNORECASE,
)
_IN_A_KNOWN_PLACE = [
    re.compile(pattern)
    for pattern in (
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?P<secret>[^-]+)",
        r"://[^\s/:@]*:(?P<secret>[^\s/]+)@",
        r"(?i)\b(?:authorization|cookie)\\?[\"']?: *\\?[\"']?(?P<secret>[^\"'\n]+)",
        r"\bBearer (?P<secret>[\w.~+/=-]{8,})",
        r"\bcurl\b[^|;&\n]{0,300}? (?:-u|-U|--user|--proxy-user)[ =]?[\"']?[^\s:]*:"
        r"(?P<secret>[^\s\"']+)",
        rf"\b(?:mysql\w*|mariadb[\w-]*)\b[^|;&\n]{{0,300}}? -p{_VALUE}",
        rf"\b(?:sshpass|login|mongo\w*|htpasswd)\b[^|;&\n]{{0,300}}? -p ?{_VALUE}",
        rf"\bredis-cli\b[^|;&\n]{{0,300}}? -a {_VALUE}",
        rf"\becho {_VALUE} *\|[^|;&\n]{{0,300}}?(?:sudo -S|-stdin|--with-token|passwd)",
        rf"(?i)\b(?:identified by|with (?:encrypted )?password) {_VALUE}",
        rf"(?i)\bset [\w.-]{{0,60}}(?:secret|token|password|_key)\w* {_VALUE}",
        rf"(?i)\b(?:password|passphrase)\b[^.\n=:]{{0,40}}? (?:is|was|to)(?: now)?:? "
        rf"(?=[\"'`]|\S*[\d!@#$%^*_]){_VALUE}",
        rf"(?i)\b(?:password|passphrase) (?=[\"'`]|[A-Za-z]+[\d!@#$%^*]){_VALUE}",
    )
]
_WITH_A_KNOWN_PREFIX = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|github_pat|[spr]k_(?:live|test)|whsec|dop_v1|shpat)_[\w-]{6,}"
    r"|(?:sk|glpat|xox[a-z]|xapp|pypi)-(?=[\w-]*\d|ant-|proj-)[\w-]{6,}"
    r"|(?:npm|hf)_[A-Za-z0-9]{20,}|(?:AKIA|ASIA)[A-Z0-9]{12,}|AIza[\w-]{20,}|ya29\.[\w-]{10,}"
    r"|eyJ[\w-]{8,}(?:\.[\w-]+){1,4})"
)
_LONG_WORD = re.compile(r"[\w+-]{16,}={0,2}", re.ASCII)
_SHORTEST_RANDOM_PART = 16
# Before a colon, these are ordinary words of a sentence or a test report.
_ALSO_IN_PROSE = re.compile(r"keys?|pass|auth|headers?|tokens?|secrets|credentials", re.IGNORECASE)


def masked(text: str) -> str:
    """Return the text with `***` in place of each token or password."""
    text = _WITH_A_KNOWN_PREFIX.sub(MASK, text)
    for pattern in _IN_A_KNOWN_PLACE:
        text = pattern.sub(_without_its_secret, text)
    return _LONG_WORD.sub(_unless_random, _without_named_secrets(text))


def safe_line(text: str, limit: int = 300) -> str:
    """Return the start of the text as one printable line, masked before it is cut."""
    words = text[: limit * 20].split()
    line, reach = " ".join(words), limit + _SEARCHED_PAST_THE_CUT
    # It ends with a whole word, since half of a secret may not be known for one.
    end = line.find(" ", reach)
    return plain(masked(line if end < 0 else f"{line[:end]} …"), limit)


def _without_its_secret(found: re.Match[str]) -> str:
    start, end = found.span("secret")
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


def _without_named_secrets(text: str) -> str:
    pieces, position = [], 0
    for found in _NAMED.finditer(text):
        start, end = found.span("secret")
        if start >= position and _names_a_secret(found):
            pieces += [text[position:start], MASK]
            position = end
    return "".join(pieces) + text[position:]


def _names_a_secret(found: re.Match[str]) -> bool:
    name, value = found["name"] or found["option"], found["secret"]
    if not suggests_a_credential(name) or name in ("--header", "--headers"):
        return False
    if found["sign"] == ":" and _ALSO_IN_PROSE.fullmatch(name):
        return not value.rstrip(".,").isalpha()
    return not value.startswith(("$", "=", ":", "//"))


def _unless_random(found: re.Match[str]) -> str:
    parts = re.split(r"[-_]", found[0])
    return MASK if any(map(_looks_random, parts)) else found[0]


def _looks_random(part: str) -> bool:
    """Return True if letters and digits take turns, as they do not in a name or a date."""
    return len(part) >= _SHORTEST_RANDOM_PART and len(re.findall(r"\d+[A-Za-z]", part)) >= 2
