"""This program talks to the keyring library on behalf of `tray.base.keyring`.

It reads one JSON request from stdin: `account` and `may_prompt`, plus `add` and `keep` for an
update. It prints either {"entries": {...}} or {"problem": "absent" or "locked"}.
"""

import json
import signal
import sys
from typing import Any

from keyring import errors
from keyring.backend import KeyringBackend

from tray.base import macos, paths
from tray.base.keyring import PROMPT_SECONDS, NoKeyring


def main() -> None:
    """Carry out the JSON request on stdin, and print the entries or the problem as JSON."""
    # The alarm ends this process in case claude-tray is killed while the keyring hangs.
    signal.alarm(PROMPT_SECONDS + 5)
    request = json.load(sys.stdin)
    answer: dict[str, object]
    try:
        answer = {"entries": _read_or_update(request)}
    except NoKeyring:
        answer = {"problem": "absent"}
    except errors.KeyringLocked:
        answer = {"problem": "locked"}
    json.dump(answer, sys.stdout)


def _read_or_update(request: dict[str, Any]) -> dict[str, Any]:
    """Update the keyring item if the request has `keep`, and return its entries either way.

    An update writes the entries in `add`, and deletes all others not named in `keep`. An item with
    no entry left is deleted. Raises NoKeyring, or an error of the library such as KeyringLocked.
    """
    account = request["account"]
    # The backend is chosen explicitly, since the library may pick one that writes a plain file.
    if sys.platform == "darwin":
        backend = _keychain_backend(request["may_prompt"])
    else:
        backend = _secret_service_backend(request["may_prompt"])

    try:
        stored = _parse_entries(backend.get_password(paths.APP, account))
    except errors.KeyringError as error:
        if sys.platform == "darwin":
            # The Keychain has no specific error for "the user would have to be asked".
            raise errors.KeyringLocked from error
        raise
    if "keep" not in request:
        return stored

    wanted = {name: entry for name, entry in stored.items() if name in request["keep"]}
    wanted |= request["add"]
    if wanted and wanted != stored:
        backend.set_password(paths.APP, account, json.dumps(wanted))
    elif stored and not wanted:
        backend.delete_password(paths.APP, account)
    return wanted


def _parse_entries(text: str | None) -> dict[str, Any]:
    """Return the entries in the item's text, or {} if there is no text or it is no JSON object."""
    try:
        entries = json.loads(text or "{}")
    except ValueError:
        return {}
    return entries if isinstance(entries, dict) else {}


def _keychain_backend(may_prompt: bool) -> KeyringBackend:
    """Return the backend for macOS's Keychain, first turning its prompts off unless `may_prompt`.

    They stay off for the rest of this process.
    """
    from keyring.backends import macOS  # noqa: PLC0415 - macOS only

    if not may_prompt:
        macos.forbid_keychain_prompts()
    return macOS.Keyring()  # type: ignore[no-untyped-call]


def _secret_service_backend(may_prompt: bool) -> KeyringBackend:
    """Return the backend for Linux's Secret Service.

    Raises NoKeyring if there is no keyring, and KeyringLocked if it is locked and `may_prompt` is
    False. Without these checks the backend would prompt the user to create or unlock a keyring.
    """
    import secretstorage  # noqa: PLC0415 - not installed on macOS
    from keyring.backends import SecretService  # noqa: PLC0415 - as above

    try:
        collection = secretstorage.Collection(secretstorage.dbus_init())
        # KeePassXC locks each item separately, until the user has allowed this program to read it.
        items = collection.search_items({"service": paths.APP})
        is_locked = collection.is_locked() or any(item.is_locked() for item in items)
    except secretstorage.SecretStorageException as error:
        raise NoKeyring from error
    if is_locked and not may_prompt:
        raise errors.KeyringLocked

    backend = SecretService.Keyring()  # type: ignore[no-untyped-call]
    backend.appid = paths.APP
    return backend


if __name__ == "__main__":
    main()
