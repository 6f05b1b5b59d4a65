"""A `Launch` describes how a session was started: its flags, variables, limits and sandbox.

A launch that is read from a process holds private values, and must not be stored or shown.
`redacted` takes those values out, `private_values_in` collects them for the keyring, and
`revealed` puts them back. The field names of these named tuples are the stored keys.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from tray.base import sandboxes, secrets
from tray.base.processes.limits import Limits
from tray.claude import saved_flags
from tray.claude.programs import Chosen

# What `redacted` takes out of a launch, as the keyring holds it. Each key is optional: "flags",
# "sandbox" and "launcher" hold whole lists of words, and "variables" maps names to values.
PrivateValues = dict[str, Any]


class Variable(NamedTuple):
    """An environment variable of the session. It is stored as a list, so the order is fixed."""

    name: str
    value: str | None  # None if the value is private, and has not been fetched from the keyring
    fingerprint: str = ""  # a short salted hash of a private value, to recognise that value again
    is_inherited: bool = False  # the terminal passed it on; the user did not set it for the session


class Launcher(NamedTuple):
    """A script or program of the user's that started Claude Code. It is run only on request."""

    name: str  # the name that the user is shown
    # The command that runs the launcher; Claude Code's arguments go after it. Empty if the launcher
    # does not pass arguments on, and so cannot be used to resume.
    words: tuple[str, ...]
    folder: str = ""  # the launcher's working folder
    adds_flags: tuple[str, ...] = ()  # the flags that it adds to the arguments it is given
    sets: tuple[str, ...] = ()  # the names of the variables that it set
    needed_for: tuple[str, ...] = ()  # in words, each thing that the session would lack without it


class Service(NamedTuple):
    """A local port or socket that the session was told to use, such as a proxy."""

    address: int | str  # a port number, or the path of a socket
    named_by: str  # the variable ("$NAME") or the flag that holds the address
    ends_with_the_launcher: bool = False  # the launcher, or a process that it started, serves it


class Launch(NamedTuple):
    """How a session was started, in enough detail to start it in the same way again."""

    id: str = ""  # the name of the keyring entry that has this launch's private values
    program: str = ""  # the path of Claude Code
    program_chosen: str = Chosen.BY_NAME  # a value of `Chosen`
    flags: tuple[str, ...] = ()  # the flags to repeat, with their values
    began_in: str = ""  # the folder that it was started in, which a session in a worktree has left
    config_dir: str | None = None  # the Claude home, if CLAUDE_CONFIG_DIR was set
    # The `variables` as JSON text. Every record is decoded whenever the store changes, and few
    # need their variables.
    packed_variables: str = "[]"
    has_every_variable: bool = False  # the whole environment was recorded
    never_had: str = ""  # if it was not, a regular expression for the variable names to unset
    salt: str = ""  # the salt of the variables' fingerprints
    limits: Limits = Limits()  # the umask, niceness and resource limits
    # The command line of the sandbox, up to and including Claude Code's program. Empty if there was
    # no sandbox, or none that can be started again.
    sandbox: tuple[str, ...] = ()
    sandbox_folder: str = ""  # the working folder of the sandbox's process
    confinement: tuple[str, ...] = ()  # in words, each way in which the session was confined
    launcher: Launcher | None = None  # None if no script or program of the user's started it
    services: tuple[Service, ...] = ()  # the local ports and sockets that the session depends on
    missing: tuple[str, ...] = ()  # in words, each thing that could not be recorded
    in_keyring: bool = False  # the keyring has the private values, under `id`
    stored_in_clear: str = ""  # `PrivateValues` that an earlier release kept in the store, as JSON

    @property
    def variables(self) -> list[Variable]:
        """The session's environment variables, unpacked anew at each use."""
        return [Variable(*fields) for fields in json.loads(self.packed_variables)]

    def with_variables(self, variables: Iterable[Variable]) -> "Launch":
        """Return a copy that has these variables in place of its present ones."""
        return self._replace(packed_variables=json.dumps(list(variables), separators=(",", ":")))

    def value_of(self, name: str) -> str | None:
        """Return a variable's value, or None if the variable was not set or is redacted."""
        for variable in self.variables:
            if variable.name == name:
                return variable.value
        return None

    def had_value(self, variable: Variable, value: str) -> bool:
        """Return True if this variable of the launch had the given value.

        A redacted variable is compared by fingerprint. An empty fingerprint matches any value.
        """
        if variable.value is not None:
            return value == variable.value
        return secrets.has_fingerprint(
            self.salt, name=variable.name, value=value, wanted=variable.fingerprint
        )


def redacted(launch: Launch) -> Launch:
    """Return the launch with its flags, variables, sandbox and launcher cleared of private values.

    The result may be stored and shown. `stored_in_clear` is left as it is.
    """
    variables = [_redact_variable(variable, launch.salt) for variable in launch.variables]
    launcher = launch.launcher
    if launcher:
        launcher = launcher._replace(words=sandboxes.redacted(launcher.words))
    stored = launch._replace(
        flags=saved_flags.redact_flags(launch.flags),
        sandbox=sandboxes.redacted(launch.sandbox),
        launcher=launcher,
    )
    return stored.with_variables(variables)


def _redact_variable(variable: Variable, salt: str) -> Variable:
    """Return the variable with a fingerprint in place of its value, if that value is private."""
    if variable.value is None or secrets.is_harmless(variable.name, variable.value):
        return variable
    fingerprint = secrets.fingerprint(salt, variable.name, variable.value)
    return variable._replace(value=None, fingerprint=fingerprint)


def private_values_in(unredacted: Launch, stored: Launch) -> PrivateValues:
    """Return the parts of the unredacted launch that are redacted in the stored launch."""
    private: PrivateValues = {}
    if saved_flags.redacted_flag_names(stored.flags):
        private["flags"] = unredacted.flags
    if secrets.PRIVATE in stored.sandbox and unredacted.sandbox:
        private["sandbox"] = unredacted.sandbox
    if unredacted.launcher and stored.launcher and secrets.PRIVATE in stored.launcher.words:
        private["launcher"] = unredacted.launcher.words

    redacted_names = {variable.name for variable in stored.variables if variable.value is None}
    values = {
        variable.name: variable.value
        for variable in unredacted.variables
        if variable.value is not None and variable.name in redacted_names
    }
    if values:
        private["variables"] = values
    return private


def revealed(launch: Launch, from_keyring: PrivateValues) -> Launch:
    """Return a stored launch with its private values put back. Never store or show the result.

    The keyring's values take precedence over those in `stored_in_clear`. A value that neither has
    stays redacted, and counts as lost: the result has `in_keyring` and `stored_in_clear` cleared.
    """
    in_clear: PrivateValues = json.loads(launch.stored_in_clear or "{}")
    private = in_clear | from_keyring
    private_variables = in_clear.get("variables", {}) | from_keyring.get("variables", {})

    launcher = launch.launcher
    if launcher and "launcher" in private:
        launcher = launcher._replace(words=tuple(private["launcher"]))
    unredacted = launch._replace(
        flags=tuple(private.get("flags", launch.flags)),
        sandbox=tuple(private.get("sandbox", launch.sandbox)),
        launcher=launcher,
        # There is nothing more to fetch, so whatever is still redacted counts as lost.
        in_keyring=False,
        stored_in_clear="",
    )
    return unredacted.with_variables(
        variable._replace(value=private_variables.get(variable.name, variable.value))
        for variable in launch.variables
    )
