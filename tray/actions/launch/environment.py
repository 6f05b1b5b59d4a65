"""This module works out the variables that a session comes back with.

They are the session's own, except those that belong to the new login, terminal or shell.
docs/architecture/resuming.md has the rules as a table.
"""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tray.base.text import join_names, one_line
from tray.claude import environment as claude_environment
from tray.ledger.launch import Launch, Variable
from tray.terminal import variable_names

# What is in these folders does not outlast a boot or a login.
_RUNTIME_FOLDERS = ("/run", "/var/run", "/tmp", "/private", "/var/folders", "/dev")
_VARIABLES_WITH_RUNTIME_FOLDERS = ("XDG_RUNTIME_DIR", "TMPDIR")


class Restored(NamedTuple):
    """The variables for a session, with what could not be restored."""

    variables: dict[str, str]
    unrecovered: tuple[str, ...] = ()  # names with no known value; they hold the session back
    notes: tuple[str, ...] = ()  # for the user


def shell_variables_for(launch: Launch, shell: Mapping[str, str]) -> dict[str, str]:
    """Return the new shell's variables, with the session's own Claude home and HOME put back.

    The variables that Claude Code sets only for a session's children are left out.
    """
    variables = {
        name: value
        for name, value in shell.items()
        if name not in claude_environment.SESSION_ONLY_VARIABLES
    }
    claude_home = claude_environment.HOME
    variables.pop(claude_home, None)
    if launch.config_dir:
        variables[claude_home] = launch.value_of(claude_home) or launch.config_dir
    if home := launch.value_of("HOME"):
        variables["HOME"] = home
    return variables


def with_values_found_in(environment: Mapping[str, str], launch: Launch) -> Launch:
    """Return the launch with its private values filled in from `environment`, where they match.

    A value is taken only if it has the recorded fingerprint. This works because the login usually
    passes the same variables to claude-tray as to a session.
    """

    def with_its_value(variable: Variable) -> Variable:
        value = environment.get(variable.name)
        if variable.fingerprint and value and launch.had_value(variable, value):
            return variable._replace(value=value)
        return variable

    return launch.with_variables(map(with_its_value, launch.variables))


def may_be_new_in_every_shell(launch: Launch, shell: Mapping[str, str]) -> list[str]:
    """Return the names of the session's variables that each new shell may generate afresh.

    This is a guess: the new shell's value differs, and either the old one is unknown or the new one
    has a digit. The caller settles it by comparing with a second new shell.
    """
    doubtful = []
    for variable in launch.variables:
        name = variable.name
        new_value = shell.get(name)
        if new_value is None or name == "PATH" or launch.had_value(variable, new_value):
            continue
        if variable_names.comes_with_the_pane(name) or variable_names.has_strong_credential_word(
            name
        ):
            continue
        # An old path that still exists, or a value without digits, was probably set on purpose.
        looks_generated = re.search(r"\d", new_value) and not _is_an_existing_path(variable.value)
        if variable.value is None or looks_generated:
            doubtful.append(name)
    return doubtful


class Restorer:
    """Works out the variables of one session, given those of its new shell."""

    def __init__(
        self,
        launch: Launch,
        shell: Mapping[str, str],
        *,
        left_to_the_shell: Collection[str] = (),
        has_moved: bool = False,
    ) -> None:
        self._launch = launch
        self._shell = shell_variables_for(launch, shell)
        self._left_to_the_shell = left_to_the_shell  # names that always get the shell's value
        self._has_moved = has_moved  # it comes back in another kind of terminal

        # The names to report.
        self._kept: list[str] = []  # with a value that is not the shell's
        self._unset: list[str] = []  # the shell has them, and the session did not
        self._lost: list[str] = []  # their values are unknown, and it can do without
        self._unrecovered: list[str] = []  # their values are unknown, and it cannot

    def restore(self) -> Restored:
        """Return the session's variables, the names of those that it lacks, and notes for the user.

        Call this only once, since it adds to the lists of names that it reports.
        """
        recorded = {variable.name: variable for variable in self._launch.variables}
        variables = {}
        for name, variable in recorded.items():
            value = self._value_for(variable)
            if value is not None:
                variables[name] = value
        for name, value in self._shell.items():
            if name not in recorded and self._takes_from_the_shell(name):
                variables[name] = value
        return Restored(variables, tuple(self._unrecovered), self._notes())

    def _value_for(self, variable: Variable) -> str | None:
        """Choose between a variable's recorded value and the new shell's, and return that value.

        None leaves it unset. A value that is kept against the shell's, or is lost, is noted for the
        report.
        """
        name = variable.name
        old = variable.value
        new = self._shell.get(name)
        if name in self._left_to_the_shell:
            return new

        if variable_names.belongs_to_the_login(name):
            # The user may have pointed it at a weaker ssh agent, or at none.
            is_a_choice = not variable.is_inherited and (old == "" or _is_an_existing_path(old))
            return self._keep(variable) if is_a_choice else new

        # A token of the user's can have the same prefix as a terminal's variables: HC_TOKEN.
        is_the_users = not variable.is_inherited and variable_names.has_strong_credential_word(name)
        if variable_names.belongs_to_the_terminal(name) and not is_the_users:
            return new
        if variable_names.belongs_to_the_shell(name) and not is_the_users:
            return old if new is None else new

        if new is not None and self._launch.had_value(variable, new):
            return new
        if old is None:
            return self._stand_in_for_unknown_value(variable)
        if name == "PATH":
            return self._keep(variable._replace(value=_merged_path(old, new or "")))
        if self._is_a_runtime_path(old) and not _is_an_existing_path(old):
            # The old path is gone. Take the shell's value only if that is temporary too, since a
            # lasting one, such as ~/.kube/config, may lead to production.
            is_renewed = variable.is_inherited if new is None else self._is_a_runtime_path(new)
            if is_renewed:
                return new
        return self._keep(variable)

    def _keep(self, variable: Variable) -> str | None:
        """Return the session's own value, and note it for the report if the shell's differs."""
        new = self._shell.get(variable.name)
        if variable.value != new and not (new is None and variable.is_inherited):
            self._kept.append(variable.name)
        return variable.value

    def _stand_in_for_unknown_value(self, variable: Variable) -> str | None:
        """Note that a private value is lost, and return the shell's in its place, or else None.

        The shell's may stand in only if the variable was inherited, and its name suggests no
        identity. Any other is noted as unrecovered, which holds the session back.
        """
        if variable.is_inherited and not variable_names.suggests_an_identity(variable.name):
            self._lost.append(variable.name)
            return self._shell.get(variable.name)
        self._unrecovered.append(variable.name)
        return None  # never the shell's other value, even where the user resumes it anyway

    def _takes_from_the_shell(self, name: str) -> bool:
        """Return True if the session gets this variable of the shell's, which is not on record.

        If it is left out, and is not one that a pane comes with, it is noted for the report. With
        an incomplete record, it gets all but those that match `never_had`, and nothing is noted.
        """
        launch = self._launch
        if not launch.has_every_variable:
            return not re.fullmatch(launch.never_had, name)
        if name in self._left_to_the_shell:
            return True
        if variable_names.belongs_to_the_terminal(name):
            return self._has_moved and not variable_names.has_strong_credential_word(name)
        if not variable_names.comes_with_the_pane(name):
            self._unset.append(name)
        return False

    def _is_a_runtime_path(self, value: str) -> bool:
        """Return True if the value is a path in a folder that does not outlast a boot or login."""
        home = self._shell.get("HOME", "~")
        if value.startswith(f"{home}/"):
            return False
        folders: list[str | None] = [*_RUNTIME_FOLDERS]
        for name in _VARIABLES_WITH_RUNTIME_FOLDERS:
            folders += [self._launch.value_of(name), self._shell.get(name)]
        return any(value.startswith(f"{folder.rstrip('/')}/") for folder in folders if folder)

    def _notes(self) -> tuple[str, ...]:
        """Return the report on the variables that differ from the shell's, or from before."""
        notes = []
        if self._kept:
            notes.append(f"with its own {_list_names(self._kept)}, not your shell's")
        if self._unset:
            notes.append(f"without your shell's {_list_names(self._unset)}, which it did not have")
        if self._lost:
            notes.append(f"its old value of {_list_names(self._lost)} could not be restored")
        return tuple(notes)


def _merged_path(old_path: str, new_path: str) -> str:
    """Return the old PATH entries that still exist, followed by the shell's other entries.

    A version manager makes a numbered folder for each shell. The new one takes the old one's
    place, or the system's own `node` would come before it.
    """
    old_entries = old_path.split(os.pathsep)
    new_entries = new_path.split(os.pathsep) if new_path else []
    successors = {
        _without_numbers(entry): entry for entry in new_entries if entry not in old_entries
    }

    kept = []
    for entry in old_entries:
        is_relative = not os.path.isabs(entry)
        if entry in new_entries or is_relative or os.path.isdir(entry):
            kept.append(entry)
        elif successor := successors.get(_without_numbers(entry)):
            kept.append(successor)
    added = [entry for entry in new_entries if entry not in kept]
    return os.pathsep.join(kept + added)


def _without_numbers(path: str) -> str:
    """Return the path with 0 in place of each run of digits: "/fnm/12_34" gives "/fnm/0_0"."""
    return re.sub(r"\d+", "0", path)


def _is_an_existing_path(value: str | None) -> bool:
    """Return True if the value is an absolute path, and something exists there."""
    return value is not None and os.path.isabs(value) and os.path.exists(value)


def _list_names(names: list[str]) -> str:
    """Return up to 20 names of variables as a phrase, each with its `$`, as in "$A, $B"."""
    return join_names([f"${one_line(name, 60)}" for name in names], 20)
