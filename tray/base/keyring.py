"""This module keeps entries in the system keyring, as a JSON object in a single keyring item.

Each read or update runs `keyring_helper` in a separate process. The keyring library would add
25 MB to the tray, and a call that hangs can be abandoned only by killing the process that made it.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Collection, Mapping
from typing import Any

from tray.base import paths
from tray.base.errors import TrayError, describe_error
from tray.base.waiting import Cancel

ANSWER_SECONDS = 10  # how long the keyring may take to answer
PROMPT_SECONDS = 120  # the same, where the user may be asked to unlock it
_CANCEL_CHECK_SECONDS = 0.5
_BUS_VARIABLE = "DBUS_SESSION_BUS_ADDRESS"
# The D-Bus object path, bus name and interface of the user's default keyring on Linux.
_DEFAULT_COLLECTION = (
    "/org/freedesktop/secrets/aliases/default",
    "org.freedesktop.secrets",
    "org.freedesktop.Secret.Collection",
)


class KeyringError(TrayError):
    """The keyring could not be used. The message says why."""


class NoKeyring(KeyringError):
    """This login has no keyring."""


class KeyringLocked(KeyringError):
    """The keyring exists, but the user has not unlocked it."""


def require_unlocked() -> None:
    """Ask the keyring for its state, and raise KeyringError if it is missing, locked or silent.

    On Linux this is one D-Bus call of up to 10 s, which costs far less than trying an update.
    On macOS it checks nothing.
    """
    if sys.platform == "darwin":
        return
    address = _helper_environment()[_BUS_VARIABLE]
    import jeepney  # noqa: PLC0415 - imported here to keep `status` fast
    from jeepney.io.blocking import open_dbus_connection  # noqa: PLC0415 - as above

    query = jeepney.Properties(jeepney.DBusAddress(*_DEFAULT_COLLECTION)).get("Locked")
    try:
        with open_dbus_connection(address) as bus:
            answer = bus.send_and_get_reply(query, timeout=ANSWER_SECONDS)
    except TimeoutError:
        raise KeyringError("the keyring does not answer") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise NoKeyring("there is no keyring") from error

    if answer.header.message_type is jeepney.MessageType.error:
        raise NoKeyring("there is no keyring")
    (variant,) = answer.body
    _signature, is_locked = variant
    if is_locked:
        raise KeyringLocked("the keyring is locked")


def read(cancel: Cancel) -> dict[str, Any]:
    """Return claude-tray's keyring entries by name, asking the user to unlock it if need be.

    Waits up to 10 s for the keyring, and 120 s more for the user. Raises KeyringError on a timeout
    or any other failure, and Cancelled on `cancel`.
    """
    try:
        return _run_helper({"may_prompt": False}, ANSWER_SECONDS, cancel)
    except KeyringLocked:
        return _run_helper({"may_prompt": True}, PROMPT_SECONDS, cancel)


def update(
    add: Mapping[str, object], keep: Collection[str], *, may_prompt: bool = False
) -> dict[str, Any]:
    """Write the entries in `add`, delete all others not named in `keep`, and return what is left.

    Raises KeyringError on a failure, or after 10 s. With `may_prompt`, the user is asked to unlock
    a locked keyring, and has 120 s to do so.
    """
    request = {"may_prompt": may_prompt, "add": dict(add), "keep": list(keep)}
    seconds = PROMPT_SECONDS if may_prompt else ANSWER_SECONDS
    return _run_helper(request, seconds, Cancel())


def _run_helper(request: dict[str, Any], seconds: float, cancel: Cancel) -> dict[str, Any]:
    """Run `keyring_helper` with a request, wait for it, and return the entries that it reports.

    Raises KeyringError if it fails or is killed after `seconds`, and Cancelled on `cancel`.
    """
    # The keyring item is named for the state folder, so that claude-tray with another state folder
    # never deletes these entries.
    request = request | {"account": str(paths.state_dir())}
    try:
        helper = subprocess.Popen(
            [sys.executable, "-P", "-m", "tray.base.keyring_helper"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_helper_environment(),
            cwd="/",
        )
    except OSError as error:
        raise KeyringError(f"the keyring cannot be asked: {describe_error(error)}") from error

    with helper:
        try:
            output = _send_and_wait(
                helper, json.dumps(request).encode(), seconds=seconds, cancel=cancel
            )
        finally:
            helper.kill()

    answer = json.loads(output) if helper.returncode == 0 else {}
    match answer:
        case {"entries": dict(entries)}:
            return entries
        case {"problem": "absent"}:
            raise NoKeyring("there is no keyring")
        case {"problem": "locked"}:
            raise KeyringLocked("the keyring is locked")
    raise KeyringError("the keyring answered with an error")


def _send_and_wait(
    helper: subprocess.Popen[bytes], request: bytes, *, seconds: float, cancel: Cancel
) -> bytes:
    """Send the request to the helper, and return its output once it has exited.

    Raises KeyringError after `seconds`, and Cancelled if the user cancels first.
    """
    deadline = time.monotonic() + seconds
    unsent: bytes | None = request
    while time.monotonic() < deadline:
        cancel.check()
        try:
            output, _ = helper.communicate(unsent, timeout=_CANCEL_CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            unsent = None  # communicate() accepts input only in its first call
        else:
            return output
    raise KeyringError("the keyring does not answer")


def _helper_environment() -> dict[str, str]:
    """Return this process's environment, on Linux with the session bus's address added if unset.

    Raises NoKeyring if Linux has no session bus.
    """
    if sys.platform == "darwin" or os.environ.get(_BUS_VARIABLE):
        return dict(os.environ)
    runtime_folder = os.environ.get("XDG_RUNTIME_DIR")
    if runtime_folder and os.path.exists(f"{runtime_folder}/bus"):
        return {**os.environ, _BUS_VARIABLE: f"unix:path={runtime_folder}/bus"}
    raise NoKeyring("there is no keyring")
