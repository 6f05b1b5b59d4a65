"""Telling a plainly harmless value from a private one.

Whatever is not known to be harmless is private, since a secret can have any shape.
"""

import os
import re

PRIVATE = "<private>"  # stands for a private value in the store, and wherever a launch is shown

_CREDENTIAL = re.compile(
    r"key|token(?!s)|secret|passw|passphrase|credential|authorization|headers?$|cookie|bearer"
    r"|(?<![a-z])(pass|pwd|pw|pin|pat|otp|auth|salt)(?![a-z])|pass$",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"|0|1|true|false|yes|no|on|off|(Bearer )?\$\{\w+\}", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,10}|v?\d{1,4}(\.\d{1,4}){1,3}|\d{1,6}([kmg]i?b?|ms|[sh%])", re.I)
_OPTION = re.compile(r"-[A-Za-z]{1,4}|--[a-z-]{1,40}(=\d{1,6})?")
# One part of a plain word: `staging`, `UTF`, `acceptEdits`, `2025`, `s3`. Not `hunter2`.
_PART = re.compile(r"[A-Z]?[a-z]{1,14}([A-Z][a-z]{2,14}){0,3}|[A-Z]{1,14}|\d{1,8}|[^\W_]{,3}")
_WORD_AND_NUMBER = re.compile(r"[A-Za-z]{4,}[-_.]\d+")
_LONGEST_WORD = 24
_MODEL = re.compile(r"[\w.:/@\[\]-]{1,200}", re.ASCII)
_HOST = r"(\*?[\w.-]+|\[[\d:a-f]+\])"
_BARE_URL = re.compile(rf"[a-z][a-z\d+]*://{_HOST}(:\d+)?/?|{_HOST}:\d{{2,5}}", re.IGNORECASE)
_LIST_OF_HOSTS = re.compile(r"[\w.*/:\[\], -]*", re.ASCII)
_FINGERPRINT_DIGITS = 4


def suggests_a_credential(name: str) -> bool:
    return _CREDENTIAL.search(name) is not None


def is_harmless(name: str, value: str) -> bool:
    """Return True if the value of the variable, flag or setting `name` may be stored and shown."""
    if is_a_switch(value) or is_an_existing_path(value):
        return True
    if suggests_a_credential(name):
        return False
    if name.lower().endswith("model") and "://" not in value:
        return _MODEL.fullmatch(value) is not None
    if name.lower() == "no_proxy":
        return _LIST_OF_HOSTS.fullmatch(value) is not None
    if name == "PATH":
        return True
    if name.endswith(("PATH", "_DIRS")):
        return all(is_harmless("", entry) for entry in value.split(os.pathsep))
    has_a_harmless_shape = any(shape.fullmatch(value) for shape in (_NUMBER, _OPTION, _BARE_URL))
    return has_a_harmless_shape or is_a_plain_word(value) or _is_a_path(value)


def is_a_switch(value: str) -> bool:
    """Return True for on or off, or for the name of a variable that holds the real value."""
    return _SWITCH.fullmatch(value) is not None


def is_a_number(value: str) -> bool:
    return _NUMBER.fullmatch(value) is not None


def is_a_plain_word(value: str) -> bool:
    """Return True for a short word such as `staging`, `us-east-1` or `en_US.UTF-8`."""
    if value.startswith("-") or _WORD_AND_NUMBER.fullmatch(value):  # `-psecret` is a password
        return False
    parts = re.split(r"[-_.,]", value)
    return len(value) <= _LONGEST_WORD and all(_PART.fullmatch(part) for part in parts)


def is_an_existing_path(value: str) -> bool:
    return value.startswith(("/", "~/")) and os.path.lexists(os.path.expanduser(value))


def _is_a_path(value: str) -> bool:
    """Return True for a path that need not exist. A key in base64 can begin with a slash too."""
    if "/" not in value or re.search(r"[\s=?:;|&$]", value):
        return False
    top, _, rest = value[1:].partition("/")
    is_under_a_real_folder = value[0] == "/" and top and rest and os.path.isdir(f"/{top}")
    return bool(is_under_a_real_folder) or all(map(is_a_plain_word, value.split("/")))


def fingerprint(salt: str, name: str, value: str) -> str:
    """Return 16 bits: enough to notice another value, and too few to single out a guess."""
    return _digest(salt, name, value)[:_FINGERPRINT_DIGITS]


def has_fingerprint(salt: str, name: str, value: str, wanted: str) -> bool:
    return _digest(salt, name, value).startswith(wanted)


def _digest(salt: str, name: str, value: str) -> str:
    import hashlib  # noqa: PLC0415 - most runs of `status` record nothing, and are spared it

    return hashlib.blake2s(os.fsencode(f"{salt}{name}={value}"), digest_size=3).hexdigest()
