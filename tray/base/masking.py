"""This module hides tokens and passwords in text that is quoted from a session.

Free text cannot be proven harmless, so secrets are recognised in four ways: by a known prefix, by
their place in a command or a sentence, by the name that they are assigned to, and by looking
random. In the patterns, the group `secret` is the part that gets masked.
"""

import re

from tray.base.secrets import suggests_a_credential
from tray.base.text import one_line

MASK = "***"
_SEARCHED_PAST_THE_CUT = 400  # characters beyond the limit that `masked_line` still masks
_MAX_READ_FACTOR = 20  # `masked_line` reads this many times its limit, since whitespace collapses

# A quoted string, whose closing quote may be missing, or a bare shell word.
_VALUE = r"""(?P<secret>\\?"[^"]*"?|'[^']*'?|[^\s"'&;|)]+)"""
# `NAME=value`, `"name": "value"`, `Name: value` and `--name value`.
_NAMED_VALUE = re.compile(
    r"""(?<![\w.-])(?:(?P<name>[\w.-]{1,80})\\?["'`]?[ \t]*(?P<sign>=>|:=|=|:)"""
    rf"|(?P<option>--?[a-z][\w-]{{1,60}}) (?!-))[ \t]*(?={_VALUE})",
    re.IGNORECASE,
)
_IN_A_KNOWN_PLACE = [
    re.compile(pattern)
    for pattern in (
        # A private key in PEM format
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?P<secret>[^-]+)",
        # scheme://user:SECRET@host
        r"://[^\s/:@]*:(?P<secret>[^\s/]+)@",
        # HTTP headers
        r"(?i)\b(?:authorization|cookie)\\?[\"']?: *\\?[\"']?(?P<secret>[^\"'\n]+)",
        r"\bBearer (?P<secret>[\w.~+/=-]{8,})",
        # curl -u user:SECRET
        r"\bcurl\b[^|;&\n]{0,300}? (?:-u|-U|--user|--proxy-user)[ =]?[\"']?[^\s:]*:"
        r"(?P<secret>[^\s\"']+)",
        # mysql -pSECRET, sshpass -p SECRET, redis-cli -a SECRET
        rf"\b(?:mysql\w*|mariadb[\w-]*)\b[^|;&\n]{{0,300}}? -p{_VALUE}",
        rf"\b(?:sshpass|login|mongo\w*|htpasswd)\b[^|;&\n]{{0,300}}? -p ?{_VALUE}",
        rf"\bredis-cli\b[^|;&\n]{{0,300}}? -a {_VALUE}",
        # echo SECRET | sudo -S
        rf"\becho {_VALUE} *\|[^|;&\n]{{0,300}}?(?:sudo -S|-stdin|--with-token|passwd)",
        # SQL: IDENTIFIED BY 'SECRET'
        rf"(?i)\b(?:identified by|with (?:encrypted )?password) {_VALUE}",
        # set api_token SECRET
        rf"(?i)\bset [\w.-]{{0,60}}(?:secret|token|password|_key)\w* {_VALUE}",
        # Prose: "the password is SECRET" and "password SECRET", unless it is a plain word
        rf"(?i)\b(?:password|passphrase)\b[^.\n=:]{{0,40}}? (?:is|was|to)(?: now)?:? "
        rf"(?=[\"'`]|\S*[\d!@#$%^*_]){_VALUE}",
        rf"(?i)\b(?:password|passphrase) (?=[\"'`]|[A-Za-z]+[\d!@#$%^*]){_VALUE}",
    )
]
# The tokens of GitHub, Stripe, Anthropic, Slack, npm, AWS, Google and others, and JWTs.
_WITH_A_KNOWN_PREFIX = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|github_pat|[spr]k_(?:live|test)|whsec|dop_v1|shpat)_[\w-]{6,}"
    r"|(?:sk|glpat|xox[a-z]|xapp|pypi)-(?=[\w-]*\d|ant-|proj-)[\w-]{6,}"
    r"|(?:npm|hf)_[A-Za-z0-9]{20,}|(?:AKIA|ASIA)[A-Z0-9]{12,}|AIza[\w-]{20,}|ya29\.[\w-]{10,}"
    r"|eyJ[\w-]{8,}(?:\.[\w-]+){1,4})"
)
_LONG_WORD = re.compile(r"[\w+-]{16,}={0,2}", re.ASCII)
_SHORTEST_RANDOM_PART = 16
# Before a colon, these names may be ordinary words in a sentence or a test report.
_ALSO_IN_PROSE = re.compile(r"keys?|pass|auth|headers?|tokens?|secrets|credentials", re.IGNORECASE)


def mask_secrets(text: str) -> str:
    """Return the text with `***` in place of whatever looks like a token or a password.

    This is a guess, which can miss a secret or mask a harmless word.
    """
    text = _WITH_A_KNOWN_PREFIX.sub(MASK, text)
    for pattern in _IN_A_KNOWN_PLACE:
        text = pattern.sub(_mask_secret_group, text)
    text = _mask_named_secrets(text)
    return _LONG_WORD.sub(_mask_if_random, text)


def masked_line(text: str, limit: int = 300) -> str:
    """Return the text as one printable line of at most `limit` characters, with secrets masked."""
    line = " ".join(text[: limit * _MAX_READ_FACTOR].split())
    # Mask more than will be shown, up to the end of a word: half a secret may not be recognised.
    end = line.find(" ", limit + _SEARCHED_PAST_THE_CUT)
    if end >= 0:
        line = f"{line[:end]} …"
    return one_line(mask_secrets(line), limit)


def _mask_secret_group(match: re.Match[str]) -> str:
    """Return the matched text with its group `secret` masked."""
    start, end = match.span("secret")
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


def _mask_named_secrets(text: str) -> str:
    """Return the text with each value masked whose name suggests a credential."""
    # The pattern only looks ahead at the value, which can itself hold a name and a value.
    # So `re.sub` cannot replace it, and the result is put together by hand.
    pieces = []
    copied_up_to = 0
    for match in _NAMED_VALUE.finditer(text):
        start, end = match.span("secret")
        if start >= copied_up_to and _is_named_secret(match):
            pieces += [text[copied_up_to:start], MASK]
            copied_up_to = end
    return "".join(pieces) + text[copied_up_to:]


def _is_named_secret(match: re.Match[str]) -> bool:
    """Guess whether the value in a match of `_NAMED_VALUE` is a secret, mainly from its name.

    `password=abc` gives True. `token=$VARIABLE`, and prose such as `keys: none`, give False.
    """
    name = match["name"] or match["option"]
    value = match["secret"]
    if not suggests_a_credential(name) or name in ("--header", "--headers"):
        return False
    if match["sign"] == ":" and _ALSO_IN_PROSE.fullmatch(name):
        return not value.rstrip(".,").isalpha()
    # These assign no secret: `token=$VARIABLE`, `token == other`, `Token::new` and `auth://host`.
    return not value.startswith(("$", "=", ":", "//"))


def _mask_if_random(match: re.Match[str]) -> str:
    """Return the mask if any part of the matched word looks random, or else the word itself."""
    word = match.group()
    parts = re.split(r"[-_]", word)
    return MASK if any(_looks_random(part) for part in parts) else word


def _looks_random(part: str) -> bool:
    """Return True if `part` has at least 16 characters, and twice has a letter after a digit."""
    return len(part) >= _SHORTEST_RANDOM_PART and len(re.findall(r"\d+[A-Za-z]", part)) >= 2
