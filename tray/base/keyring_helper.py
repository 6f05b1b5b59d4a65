"""The process that talks to the keyring. It reads one request on stdin, and prints the answer."""

import json
import signal
import sys
from typing import Any

from keyring import errors
from keyring.backend import KeyringBackend

from tray.base import macos, paths
from tray.base.keyring import PROMPT_SECONDS, NoKeyring


def main() -> None:
    signal.alarm(PROMPT_SECONDS + 5)  # in case claude-tray is killed while the keyring hangs
    request = json.load(sys.stdin)
    answer: dict[str, object]
    try:
        answer = {"entries": _carry_out(request)}
    except NoKeyring:
        answer = {"problem": "absent"}
    except errors.KeyringLocked:
        answer = {"problem": "locked"}
    json.dump(answer, sys.stdout)


def _carry_out(request: dict[str, Any]) -> dict[str, Any]:
    account, may_prompt = request["account"], request["may_prompt"]
    # The backend is named here: the library's own choice can be one that writes a plain file.
    backend = _keychain(may_prompt) if sys.platform == "darwin" else _secret_service(may_prompt)
    try:
        stored = _entries_in(backend.get_password(paths.APP, account))
    except errors.KeyringError as error:
        # The Keychain has no error of its own for "the user would have to be asked".
        raise errors.KeyringLocked from error
    if "keep" not in request:
        return stored
    wanted = {key: entry for key, entry in stored.items() if key in request["keep"]}
    wanted |= request["add"]
    if wanted and wanted != stored:
        backend.set_password(paths.APP, account, json.dumps(wanted))
    elif stored and not wanted:
        backend.delete_password(paths.APP, account)
    return wanted


def _entries_in(text: str | None) -> dict[str, Any]:
    """Return the entries of the item. An item that the user has edited counts as empty."""
    try:
        entries = json.loads(text or "{}")
    except ValueError:
        return {}
    return entries if isinstance(entries, dict) else {}


def _keychain(may_prompt: bool) -> KeyringBackend:
    from keyring.backends import macOS  # noqa: PLC0415 - macOS only

    if not may_prompt:
        macos.forbid_keychain_prompts()
    return macOS.Keyring()  # type: ignore[no-untyped-call]


def _secret_service(may_prompt: bool) -> KeyringBackend:
    """Return the backend. Left alone, it would prompt to create a keyring, or to unlock one."""
    import secretstorage  # noqa: PLC0415 - not on macOS
    from keyring.backends import SecretService  # noqa: PLC0415 - as above

    try:
        collection = secretstorage.Collection(secretstorage.dbus_init())
        # KeePassXC locks each item by itself, until the user has allowed this program to read it.
        ours = collection.search_items({"service": paths.APP})
        is_locked = collection.is_locked() or any(item.is_locked() for item in ours)
    except secretstorage.SecretStorageException as error:
        raise NoKeyring from error
    if is_locked and not may_prompt:
        raise errors.KeyringLocked
    backend = SecretService.Keyring()  # type: ignore[no-untyped-call]
    backend.appid = paths.APP
    return backend


if __name__ == "__main__":
    main()
