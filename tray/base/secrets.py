"""This module decides which values are harmless enough to store and show, and which are private.

Any value that is not known to be harmless is private, since a secret can have any shape. A short
fingerprint can be stored in place of a private value, to notice later that the value has changed.
"""

import os
import re

from tray.base import mounts

PRIVATE = "<private>"  # stands for a private value in the store, and wherever a launch is shown

_CREDENTIAL_NAME = re.compile(
    r"key|token(?!s)|secret|passw|passphrase|credential|authorization|headers?$|cookie|bearer"
    r"|(?<![a-z])(pass|pwd|pw|pin|pat|otp|auth|salt)(?![a-z])|pass$",
    re.IGNORECASE,
)

# The shapes of harmless values.
_SWITCH = re.compile(r"|0|1|true|false|yes|no|on|off|(Bearer )?\$\{\w+\}", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,10}|v?\d{1,4}(\.\d{1,4}){1,3}|\d{1,6}([kmg]i?b?|ms|[sh%])", re.I)
_OPTION = re.compile(r"-[A-Za-z]{1,4}|--[a-z-]{1,40}(=\d{1,6})?")
# One part of a plain word: `staging`, `UTF`, `acceptEdits`, `2025` or `s3`, but not `hunter2`.
_WORD_PART = re.compile(r"[A-Z]?[a-z]{1,14}([A-Z][a-z]{2,14}){0,3}|[A-Z]{1,14}|\d{1,8}|[^\W_]{,3}")
_WORD_AND_NUMBER = re.compile(r"[A-Za-z]{4,}[-_.]\d+")  # like `summer-2025`, a typical password
_LONGEST_WORD = 24
_MODEL = re.compile(r"[\w.:/@\[\]-]{1,200}", re.ASCII)
_HOST = r"(\*?[\w.-]+|\[[\d:a-f]+\])"
# A URL with no user, path or query, or `host:port`.
_BARE_URL = re.compile(rf"[a-z][a-z\d+]*://{_HOST}(:\d+)?/?|{_HOST}:\d{{2,5}}", re.IGNORECASE)
_LIST_OF_HOSTS = re.compile(r"[\w.*/:\[\], -]*", re.ASCII)

_FINGERPRINT_HEX_DIGITS = 4


def suggests_a_credential(name: str) -> bool:
    """Return True if the name of a variable, flag or setting suggests that it holds a secret.

    Such a name contains a word like `key`, `token` or `password`. `tokens` does not count.
    """
    return _CREDENTIAL_NAME.search(name) is not None


def is_harmless(name: str, value: str) -> bool:
    """Guess whether the value of the variable, flag or setting `name` may be stored and shown.

    An on/off value or an existing path always may. Otherwise `name` must not suggest a credential,
    and the value must look like a number, option, plain word, path or bare URL. PATH, NO_PROXY and
    names that end in "model" allow more. Pass "" for a value that has no name.
    """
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
    return has_a_harmless_shape or _is_plain_word(value) or _looks_like_a_path(value)


def is_a_switch(value: str) -> bool:
    """Return True for an empty value, one that means on or off, or a `${VARIABLE}` reference."""
    return _SWITCH.fullmatch(value) is not None


def is_a_number(value: str) -> bool:
    """Return True for a short integer, a version, or a quantity such as `512mb` or `30s`."""
    return _NUMBER.fullmatch(value) is not None


def _is_plain_word(value: str) -> bool:
    """Return True for a short word such as `staging`, `us-east-1` or `en_US.UTF-8`, or for "".

    One that resembles a password, such as `hunter2` or `summer-2025`, does not count.
    """
    if value.startswith("-") or _WORD_AND_NUMBER.fullmatch(value):  # `-psecret` is a password
        return False
    parts = re.split(r"[-_.,]", value)
    return len(value) <= _LONGEST_WORD and all(_WORD_PART.fullmatch(part) for part in parts)


def is_an_existing_path(value: str) -> bool:
    """Return True if the value begins with `/` or `~/`, and names something that exists."""
    if not value.startswith(("/", "~/")) or mounts.hangs(value):
        return False
    return os.path.lexists(os.path.expanduser(value))


def _looks_like_a_path(value: str) -> bool:
    """Return True if the value is plausibly a path, which need not exist.

    A slash is not enough, since a key in base64 can hold slashes too. The path must lie under a
    top-level folder that exists, or consist of plain words.
    """
    if "/" not in value or re.search(r"[\s=?:;|&$]", value):
        return False
    if value.startswith("/"):
        top_folder, _, rest = value.removeprefix("/").partition("/")
        if top_folder and rest and (mounts.hangs(value) or os.path.isdir(f"/{top_folder}")):
            return True
    return all(_is_plain_word(part) for part in value.split("/"))


def fingerprint(salt: str, name: str, value: str) -> str:
    """Return a 16-bit hash of the private value of `name`, as four hex digits.

    That is enough to notice that the value has changed, and too little to confirm a guess at it.
    """
    return _digest(salt, name, value)[:_FINGERPRINT_HEX_DIGITS]


def has_fingerprint(salt: str, name: str, value: str, wanted: str) -> bool:
    """Return True if the value matches the stored fingerprint `wanted`, or if `wanted` is ""."""
    return _digest(salt, name, value).startswith(wanted)


def _digest(salt: str, name: str, value: str) -> str:
    """Return a hash of the salt, name and value as six hex digits. A fingerprint is its start."""
    import hashlib  # noqa: PLC0415 - imported here, since most runs of `status` hash nothing

    return hashlib.blake2s(os.fsencode(f"{salt}{name}={value}"), digest_size=3).hexdigest()
