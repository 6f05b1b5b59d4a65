"""The variables that a session comes back with: its own, and the new pane's where they must be."""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tray.base.text import listed, plain
from tray.claude import environment
from tray.ledger.launch import Launch, Variable
from tray.terminal import variable_names

_RUNTIME_FOLDERS = ("/run", "/var/run", "/tmp", "/private", "/var/folders", "/dev")
_NAMES_OF_RUNTIME_FOLDERS = ("XDG_RUNTIME_DIR", "TMPDIR")


class Restored(NamedTuple):
    variables: dict[str, str]
    unrecovered: tuple[str, ...] = ()  # without these the session is held back
    notes: tuple[str, ...] = ()


def from_the_shell(launch: Launch, shell: Mapping[str, str]) -> Restored:
    """Return the new shell's variables, for a session that is to have no others but its account."""
    given = {
        name: value for name, value in shell.items() if name not in environment.INSIDE_A_SESSION
    }
    given.pop(environment.HOME, None)
    if launch.config_dir:
        given[environment.HOME] = launch.value_of(environment.HOME) or launch.config_dir
    if home := launch.value_of("HOME"):
        given["HOME"] = home
    return Restored(given)


def with_values_found_in(environment: Mapping[str, str], launch: Launch) -> Launch:
    """Return the launch with each unknown value that this environment has, by its fingerprint.

    What the login passed on to a session, it usually passes on to claude-tray too.
    """

    def found(variable: Variable) -> Variable:
        value = environment.get(variable.name)
        is_its_value = variable.fingerprint and value and launch.had_value(variable, value)
        return variable._replace(value=value) if is_its_value else variable

    return launch.with_variables(map(found, launch.variables))


def may_be_new_in_every_shell(launch: Launch, shell: Mapping[str, str]) -> list[str]:
    """Return the variables for which only a second new shell can tell whose value should count."""
    doubtful = []
    for variable in launch.variables:
        name, now = variable.name, shell.get(variable.name)
        if now is None or name == "PATH" or launch.had_value(variable, now):
            continue
        if variable_names.comes_with_the_pane(name) or variable_names.is_surely_a_credential(name):
            continue
        # A path that still exists, or a plain word, is somebody's choice.
        if variable.value is None or (re.search(r"\d", now) and not _exists(variable.value)):
            doubtful.append(name)
    return doubtful


class Restoring:
    """Works out the variables of one session, given those of its new shell."""

    def __init__(
        self,
        launch: Launch,
        shell: Mapping[str, str],
        *,
        left_to_the_shell: Collection[str] = (),
        has_moved: bool = False,
    ) -> None:
        """`has_moved`: it comes back in another kind of terminal than the one that it ran in."""
        self._launch, self._left_to_the_shell, self._has_moved = (
            launch,
            left_to_the_shell,
            has_moved,
        )
        self._shell = from_the_shell(launch, shell).variables
        self._given: dict[str, str] = {}
        self._kept: list[str] = []  # with a value that is not the shell's
        self._unset: list[str] = []
        self._lost: list[str] = []
        self._unrecovered: list[str] = []

    def result(self) -> Restored:
        recorded = {variable.name: variable for variable in self._launch.variables}
        for variable in recorded.values():
            if (value := self._value_for(variable)) is not None:
                self._given[variable.name] = value
        for name, value in self._shell.items():
            if name not in recorded and self._gets_what_it_lacked(name):
                self._given[name] = value
        return Restored(self._given, tuple(self._unrecovered), self._notes())

    def _value_for(self, variable: Variable) -> str | None:
        name, old, new = variable.name, variable.value, self._shell.get(variable.name)
        if name in self._left_to_the_shell:
            return new
        if variable_names.belongs_to_the_login(name):
            # The user may have pointed it at a weaker ssh agent, or at none.
            is_a_choice = not variable.is_inherited and (old == "" or _exists(old))
            return self._keep(variable) if is_a_choice else new
        # A token of the user's can have the same prefix as a terminal's variables: HC_TOKEN.
        is_the_users = not variable.is_inherited and variable_names.is_surely_a_credential(name)
        if variable_names.belongs_to_the_terminal(name) and not is_the_users:
            return new
        if variable_names.belongs_to_the_shell(name) and not is_the_users:
            return old if new is None else new
        if new is not None and self._launch.had_value(variable, new):
            return new
        if old is None:
            return self._for_an_unknown_value(variable)
        if name == "PATH":
            return self._keep(variable._replace(value=_merged_path(old, new or "")))
        if self._is_a_runtime_path(old) and not _exists(old):
            # A dead path is safer than the shell's lasting one, which may lead to production.
            is_renewed = variable.is_inherited if new is None else self._is_a_runtime_path(new)
            return new if is_renewed else self._keep(variable)
        return self._keep(variable)

    def _keep(self, variable: Variable) -> str | None:
        new = self._shell.get(variable.name)
        if variable.value != new and not (new is None and variable.is_inherited):
            self._kept.append(variable.name)
        return variable.value

    def _for_an_unknown_value(self, variable: Variable) -> str | None:
        if variable.is_inherited and not variable_names.suggests_an_identity(variable.name):
            self._lost.append(variable.name)
            return self._shell.get(variable.name)
        self._unrecovered.append(variable.name)
        return None  # never the shell's other value, even where the user resumes it anyway

    def _gets_what_it_lacked(self, name: str) -> bool:
        launch = self._launch
        if not launch.has_every_variable:
            return not re.fullmatch(launch.never_had, name)
        if name in self._left_to_the_shell:
            return True
        if variable_names.belongs_to_the_terminal(name):
            return self._has_moved and not variable_names.is_surely_a_credential(name)
        if not variable_names.comes_with_the_pane(name):
            self._unset.append(name)
        return False

    def _is_a_runtime_path(self, value: str) -> bool:
        launch, shell = self._launch, self._shell
        if value.startswith(f"{shell.get('HOME', '~')}/"):
            return False
        named = [launch.value_of(name) for name in _NAMES_OF_RUNTIME_FOLDERS]
        named += [shell.get(name) for name in _NAMES_OF_RUNTIME_FOLDERS]
        folders = (*_RUNTIME_FOLDERS, *filter(None, named))
        return any(value.startswith(f"{folder.rstrip('/')}/") for folder in folders)

    def _notes(self) -> tuple[str, ...]:
        notes = []
        if self._kept:
            notes.append(f"with its own {_names(self._kept)}, not your shell's")
        if self._unset:
            notes.append(f"without your shell's {_names(self._unset)}, which it did not have")
        if self._lost:
            notes.append(f"its own {_names(self._lost)} could not be restored")
        return tuple(notes)


def _merged_path(old: str, new: str) -> str:
    """Return the old entries that still exist, followed by the shell's other entries.

    A version manager makes a numbered folder for each shell. The new one takes the old one's
    place, or the system's own `node` would come before it.
    """
    olds, shells = old.split(os.pathsep), new.split(os.pathsep) if new else []
    successors = {_without_numbers(entry): entry for entry in shells if entry not in olds}
    merged = []
    for entry in olds:
        if entry in shells or _is_a_folder(entry):
            merged.append(entry)
        elif successor := successors.get(_without_numbers(entry)):
            merged.append(successor)
    return os.pathsep.join([*merged, *(entry for entry in shells if entry not in merged)])


def _without_numbers(path: str) -> str:
    return re.sub(r"\d+", "0", path)


def _is_a_folder(entry: str) -> bool:
    return not os.path.isabs(entry) or os.path.isdir(entry)


def _exists(value: str | None) -> bool:
    return value is not None and os.path.isabs(value) and os.path.exists(value)


def _names(names: list[str]) -> str:
    return listed([f"${plain(name, 60)}" for name in names], 20)
