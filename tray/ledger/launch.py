"""How a session was started. A Launch is stored only after its private values are taken out."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from tray.base import sandboxes, secrets
from tray.base.processes.limits import Limits
from tray.claude import saved_flags

PrivateValues = dict[str, Any]  # what `redacted` takes out, as the keyring holds it


class Variable(NamedTuple):
    name: str
    value: str | None  # None if it is private, and has not been fetched from the keyring
    fingerprint: str = ""  # of a private value
    is_inherited: bool = False  # its terminal passed it on, so the user did not set it


class Launcher(NamedTuple):
    """A script or program of the user's that started Claude Code. It is run only on request."""

    name: str
    words: tuple[str, ...]  # Claude Code's arguments go after these; empty if it takes none
    folder: str = ""
    adds_flags: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()  # the names of the variables that it set
    needed_for: tuple[str, ...] = ()  # in words, what the session would lack without it


class Service(NamedTuple):
    """A local port or socket that the session was pointed at."""

    address: int | str
    named_by: str  # a variable or a flag
    ends_with_the_launcher: bool = False


class Launch(NamedTuple):
    id: str = ""  # under which the keyring has its private values
    program: str = ""
    flags: tuple[str, ...] = ()
    began_in: str = ""  # its shell's folder, which a session in a worktree has left
    config_dir: str | None = None  # CLAUDE_CONFIG_DIR, if it was set
    # The variables as JSON. Every record is read at each change, and few need them unpacked.
    packed_variables: str = "[]"
    has_every_variable: bool = False
    never_had: str = ""  # in a record that lacks some variables, a pattern of names to unset
    salt: str = ""
    limits: Limits = Limits()
    sandbox: tuple[str, ...] = ()  # its command line, up to and with Claude Code's program
    sandbox_folder: str = ""
    confinement: tuple[str, ...] = ()
    launcher: Launcher | None = None
    services: tuple[Service, ...] = ()
    missing: tuple[str, ...] = ()  # in words, what could not be recorded
    in_keyring: bool = False
    stored_in_clear: str = ""  # private values that an earlier release stored, as JSON

    @property
    def variables(self) -> list[Variable]:
        return [Variable(*fields) for fields in json.loads(self.packed_variables)]

    def with_variables(self, variables: Iterable[Variable]) -> "Launch":
        return self._replace(packed_variables=json.dumps(list(variables), separators=(",", ":")))

    def value_of(self, name: str) -> str | None:
        return next((one.value for one in self.variables if one.name == name), None)

    def had_value(self, variable: Variable, value: str) -> bool:
        """Return True if this is the value that the variable had, by its fingerprint if need be."""
        if variable.value is not None:
            return value == variable.value
        return secrets.has_fingerprint(self.salt, variable.name, value, variable.fingerprint)


def redacted(launch: Launch) -> Launch:
    """Return the launch as it may be stored and shown: without its private values."""
    variables = []
    for variable in launch.variables:
        name, value = variable.name, variable.value
        if value is not None and not secrets.is_harmless(name, value):
            fingerprint = secrets.fingerprint(launch.salt, name, value)
            variable = variable._replace(value=None, fingerprint=fingerprint)
        variables.append(variable)
    launcher = launch.launcher
    stored = launch._replace(
        flags=saved_flags.redacted(launch.flags),
        sandbox=sandboxes.redacted(launch.sandbox),
        launcher=launcher and launcher._replace(words=sandboxes.redacted(launcher.words)),
    )
    return stored.with_variables(variables)


def private_values_in(whole: Launch, stored: Launch) -> PrivateValues:
    """Return the parts of the whole launch that the stored one has only in redacted form."""
    private: PrivateValues = {}
    if saved_flags.with_private_values(stored.flags):
        private["flags"] = whole.flags
    if secrets.PRIVATE in stored.sandbox and whole.sandbox:
        private["sandbox"] = whole.sandbox
    if whole.launcher and stored.launcher and secrets.PRIVATE in stored.launcher.words:
        private["launcher"] = whole.launcher.words
    names = {one.name for one in stored.variables if one.value is None}
    known = (one for one in whole.variables if one.value is not None)
    if values := {one.name: one.value for one in known if one.name in names}:
        private["variables"] = values
    return private


def revealed(launch: Launch, from_keyring: PrivateValues) -> Launch:
    """Return a stored launch with its private values put back. Never store or show the result."""
    in_clear: PrivateValues = json.loads(launch.stored_in_clear or "{}")
    private = in_clear | from_keyring
    values = in_clear.get("variables", {}) | from_keyring.get("variables", {})
    launcher = launch.launcher
    if launcher and "launcher" in private:
        launcher = launcher._replace(words=tuple(private["launcher"]))
    whole = launch._replace(
        flags=tuple(private.get("flags", launch.flags)),
        sandbox=tuple(private.get("sandbox", launch.sandbox)),
        launcher=launcher,
        in_keyring=False,
        stored_in_clear="",
    )
    return whole.with_variables(
        one._replace(value=values.get(one.name, one.value)) for one in launch.variables
    )
