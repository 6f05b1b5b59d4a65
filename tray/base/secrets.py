"""Telling a secret from a setting. In doubt it is a secret."""

import os
import re

_NAME = re.compile(
    r"key|token(?!s)|secret|passw|passphrase|(?<![a-z])(pass|pat|auth)(?![a-z])|authorization"
    r"|credential|headers?$|cookie|bearer",
    re.IGNORECASE,
)
NAMES = re.compile(rf"\w*?({_NAME.pattern})\w*", re.IGNORECASE | re.ASCII)  # of variables
_OF_A_KNOWN_MAKE = re.compile(
    r"(?<![\w-])(sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|ASIA|AIza|eyJ)[\w-]{8,}"
    r"|://[^/\s]*@|://\S*\?\S*=|Bearer\s+[\w.-]{8,}"
)
_RANDOM = re.compile(r"(?=[A-Za-z_+=-]*\d)[A-Za-z0-9_+=]{24,}")
_ASSIGNMENT = re.compile(r"([\w-]+)\s*[=:]\s*[\"']?(?![$\"'])\S|--([\w-]+)\s+(?![$-])\S")
_TRIVIAL = re.compile(r"\d{0,3}|true|false|yes|no|on|off|\$\{\w+\}", re.IGNORECASE)


def is_secret(name: str, value: str) -> bool:
    """A setting, by its name and its value."""
    if is_trivial(value) or (value.startswith("/") and os.path.exists(value)):
        return False
    return names_a_secret(name) or may_hold_one(value)


def names_a_secret(name: str) -> bool:
    return _NAME.search(name) is not None


def is_trivial(value: str) -> bool:
    """A switch, a small number, or the name of a variable that holds the real value."""
    return _TRIVIAL.fullmatch(value) is not None


def shows_one(prose: str) -> bool:
    """For free text, in which only the shape of a known token or of a URL with a login counts."""
    return _OF_A_KNOWN_MAKE.search(prose.replace("?", " ")) is not None


def may_hold_one(text: str) -> bool:
    """For a command line, or one of its words."""
    assigned = (found[1] or found[2] for found in _ASSIGNMENT.finditer(text))
    is_random = not text.startswith("/") and _RANDOM.search(text)
    return bool(_OF_A_KNOWN_MAKE.search(text) or is_random or any(map(names_a_secret, assigned)))


def fingerprint(name: str, value: str) -> str:
    """Enough to notice another value, and too short to work this one out."""
    import hashlib  # noqa: PLC0415 - few sessions have a secret, and the hook is spared it

    return hashlib.blake2s(os.fsencode(f"{name}={value}"), digest_size=3).hexdigest()
