"""The system keyring, as one item that holds a JSON object.

Each read or update runs `keyring_helper` in a process of its own. The keyring library would add
25 MB to the tray, and a keyring that hangs can be given up only by ending the process that waits.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Collection, Mapping
from typing import Any

from tray.base import paths
from tray.base.errors import TrayError, reason
from tray.base.waiting import Cancel

ANSWER_SECONDS, PROMPT_SECONDS = 10, 120
_BUS = "DBUS_SESSION_BUS_ADDRESS"
_DEFAULT_COLLECTION = (
    "/org/freedesktop/secrets/aliases/default",
    "org.freedesktop.secrets",
    "org.freedesktop.Secret.Collection",
)


class KeyringError(TrayError):
    """The keyring could not be used. The message says why."""


class NoKeyring(KeyringError):
    pass


class KeyringLocked(KeyringError):
    pass


def check_it_is_unlocked() -> None:
    """Raise KeyringError if an update would fail. On Linux this costs far less than trying one."""
    if sys.platform == "darwin":
        return
    address = _environment()[_BUS]
    import jeepney  # noqa: PLC0415 - `status` is spared it
    from jeepney.io.blocking import open_dbus_connection  # noqa: PLC0415 - as above

    question = jeepney.Properties(jeepney.DBusAddress(*_DEFAULT_COLLECTION)).get("Locked")
    try:
        with open_dbus_connection(address) as bus:
            answer = bus.send_and_get_reply(question, timeout=ANSWER_SECONDS)
    except TimeoutError:
        raise KeyringError("the keyring does not answer") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise NoKeyring("there is no keyring") from error
    if answer.header.message_type is jeepney.MessageType.error:
        raise NoKeyring("there is no keyring")
    ((_, is_locked),) = answer.body
    if is_locked:
        raise KeyringLocked("the keyring is locked")


def read(cancel: Cancel) -> dict[str, Any]:
    """Return every entry. If the keyring is locked, it asks the user to unlock it."""
    try:
        return _ask({"may_prompt": False}, ANSWER_SECONDS, cancel)
    except KeyringLocked:
        return _ask({"may_prompt": True}, PROMPT_SECONDS, cancel)


def update(
    add: Mapping[str, object], keep: Collection[str], *, may_prompt: bool = False
) -> dict[str, Any]:
    """Add entries, delete all others that are not in `keep`, and return those that are left."""
    request = {"may_prompt": may_prompt, "add": dict(add), "keep": list(keep)}
    return _ask(request, PROMPT_SECONDS if may_prompt else ANSWER_SECONDS, Cancel())


def _ask(request: dict[str, Any], seconds: float, cancel: Cancel) -> dict[str, Any]:
    # One item for each store, so that a second store never deletes the entries of the first.
    request = request | {"account": str(paths.state_dir())}
    try:
        helper = subprocess.Popen(
            [sys.executable, "-P", "-m", "tray.base.keyring_helper"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_environment(),
            cwd="/",
        )
    except OSError as error:
        raise KeyringError(f"the keyring cannot be asked: {reason(error)}") from error
    with helper:
        try:
            output = _output_of(helper, json.dumps(request).encode(), seconds, cancel)
        finally:
            helper.kill()
    match json.loads(output) if helper.returncode == 0 else {}:
        case {"entries": dict(entries)}:
            return entries
        case {"problem": "absent"}:
            raise NoKeyring("there is no keyring")
        case {"problem": "locked"}:
            raise KeyringLocked("the keyring is locked")
    raise KeyringError("the keyring answered with an error")


def _output_of(
    helper: subprocess.Popen[bytes], request: bytes | None, seconds: float, cancel: Cancel
) -> bytes:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        cancel.check()
        with contextlib.suppress(subprocess.TimeoutExpired):
            output, _ = helper.communicate(request, timeout=0.5)
            return output
        request = None
    raise KeyringError("the keyring does not answer")


def _environment() -> dict[str, str]:
    """Return the helper's environment. Raises NoKeyring where no session bus could lead to one."""
    if sys.platform == "darwin" or os.environ.get(_BUS):
        return dict(os.environ)
    runtime_folder = os.environ.get("XDG_RUNTIME_DIR")
    if runtime_folder and os.path.exists(f"{runtime_folder}/bus"):
        return {**os.environ, _BUS: f"unix:path={runtime_folder}/bus"}
    raise NoKeyring("there is no keyring")
