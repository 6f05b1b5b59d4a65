"""This module finds the sessions that a restart would give a newer release of Claude Code.

Each session is compared with the program that its own launch leads to, since sessions can differ
in their PATH. A scan only reads files. A program whose files do not tell its release is asked
after the scan, and its answer is stored for an hour, for later scans and for other commands.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tray.base import files, mounts
from tray.base.this_computer import Clock
from tray.base.waiting import map_in_threads
from tray.claude import programs, releases
from tray.ledger.launch import Launch
from tray.ledger.record import Record
from tray.model import Session
from tray.model.planned import reason_to_put_off_update
from tray.store.table import Notes

_ANSWERS_NOTE = "releases"
_RELEASE_UNKNOWN = "it is not known which release it would get"
# A version manager can switch releases while its own program stays the same, so no answer lasts.
_ANSWER_LIFE_SECONDS = 3600
_LOOK_AGAIN_SECONDS = 15  # scans come much more often than updates


class _Lookup(NamedTuple):
    """The parts of a launch that decide which program a restart would start."""

    path: str  # the session's $PATH
    program: str
    program_chosen: str
    sandbox_program: str  # the last word of its sandbox's command line; "" without a sandbox
    is_confined: bool


class _Program(NamedTuple):
    """The Claude Code that a restart would start."""

    path: str = ""
    release: str | None = None  # as its files give it
    # Only if it may be asked for its release: a text that changes when its file does.
    identity: str | None = None
    is_version_manager: bool = False


class _Question(NamedTuple):
    """A program to ask for its release."""

    name: str  # under which the answer is stored; it changes when the program's file does
    program: str
    path: str
    folder: str


class InstalledReleases:
    """Knows the release that each session would get from a restart. Keep it between scans."""

    def __init__(self, notes: Notes, clock: Clock) -> None:
        self._notes = notes
        self._clock = clock
        self._lookups: dict[str, _Lookup] = {}  # by launch id
        self._programs: dict[_Lookup, _Program] = {}
        self._answers: dict[str, tuple[str | None, float]] | None = None  # None until read
        self._looked_at = 0.0  # the uptime at which those two were last emptied
        self._questions: dict[str, _Question] = {}  # by name

    def mark_outdated(
        self,
        sessions: Sequence[Session],
        records: Mapping[str, Record],
        *,
        is_offline: bool = False,
    ) -> list[Session]:
        """Return the sessions, with `outdated` and `update_refusal` set on the outdated ones.

        A session whose update is pending stays outdated while its release is unknown, as it is in
        the middle of an installation.
        """
        if self._clock.uptime() - self._looked_at > _LOOK_AGAIN_SECONDS:
            self.look_again()
        earlier_lookups = self._lookups
        self._lookups = {}

        marked = []
        for session in sessions:
            record = records.get(session.id or "")
            if record and record.run.process == session.key and not record.job:
                launch = record.launch
                self._lookups[launch.id] = earlier_lookups.get(launch.id) or _lookup_for(launch)
                installed = self._release_for(self._lookups[launch.id], record.cwd)
                if releases.is_newer(installed, than=session.version):
                    refusal = reason_to_put_off_update(session, is_offline=is_offline)
                    session = replace(session, outdated=True, update_refusal=refusal)
                elif installed is None and session.update_pending:
                    session = replace(session, outdated=True, update_refusal=_RELEASE_UNKNOWN)
            marked.append(session)
        return marked

    def ask_unknown_programs(self) -> bool:
        """Ask each program whose release the scans lacked, and return True if there was any.

        The answers are stored, also where a program gave none.
        """
        questions = list(self._questions.values())
        if not questions:
            return False
        answers = self._stored_answers()
        for question, release in zip(questions, map_in_threads(_ask, questions), strict=True):
            answers[question.name] = (release, self._clock.now())
        self._notes.put(_ANSWERS_NOTE, {name: list(answer) for name, answer in answers.items()})
        self.look_again()
        return True

    def look_again(self) -> None:
        """Forget what the files have said, so that the next scan reads them again."""
        self._looked_at = self._clock.uptime()
        self._programs = {}
        self._answers = None
        self._questions = {}

    def _release_for(self, lookup: _Lookup, folder: str) -> str | None:
        """Return the release that a restart would start in this folder, or None if not known.

        A program that has to be asked, and was not, is queued for that.
        """
        if lookup not in self._programs:
            self._programs[lookup] = _examine_program(lookup)
        program = self._programs[lookup]
        if program.identity is None:
            return program.release

        if not program.is_version_manager:  # only that chooses a release by the folder
            folder = "/"
        name = f"{program.identity} {folder}"
        if self._answers is None:
            self._answers = self._stored_answers()
        if answer := self._answers.get(name):
            release, _asked_at = answer
            return release
        self._questions[name] = _Question(
            name, program=program.path, path=lookup.path, folder=folder
        )
        return None

    def _stored_answers(self) -> dict[str, tuple[str | None, float]]:
        """Return the answers that still count, by name: each a release or None, and its time."""
        now = self._clock.now()
        stored = self._notes.get(_ANSWERS_NOTE) or {}
        return {
            name: (release, asked_at)
            for name, (release, asked_at) in stored.items()
            if 0 <= now - asked_at < _ANSWER_LIFE_SECONDS
        }


def _lookup_for(launch: Launch) -> _Lookup:
    return _Lookup(
        path=launch.value_of("PATH") or os.defpath,
        program=launch.program,
        program_chosen=launch.program_chosen,
        sandbox_program=launch.sandbox[-1] if launch.sandbox else "",
        is_confined=bool(launch.confinement),
    )


def _examine_program(lookup: _Lookup) -> _Program:
    """Return the program that a restart would start, with what its files say of its release."""
    if any(map(mounts.hangs, [lookup.program, *lookup.path.split(os.pathsep)])):
        return _Program()
    path = _program_for(lookup)
    if path is None:
        return _Program()
    release = releases.release_from_files(path)
    # An agent in a sandbox may have replaced its program, which must not run outside of that.
    if release or lookup.is_confined:
        return _Program(path, release)

    # A script is never asked, since looking must run nothing of the user's.
    stamp = files.stamp(path)
    if stamp is None or not os.access(path, os.X_OK) or programs.is_script(path):
        return _Program(path)
    return _Program(
        path,
        identity=f"{os.path.realpath(path)} {stamp.inode} {stamp.changed_at_ns}",
        is_version_manager=programs.is_version_manager(path),
    )


def _program_for(lookup: _Lookup) -> str | None:
    """Return the Claude Code that a restart would start, behind any shim; None if there is none."""
    program = programs.program_in_sandbox(lookup.sandbox_program, lookup.path)
    if program is None:
        program = programs.choose_program(lookup.program, lookup.path, lookup.program_chosen)
    return programs.behind_shim(program) if program else None


def _ask(question: _Question) -> str | None:
    """Ask a program for its release, with none of a session's variables but its PATH."""
    environment = {"PATH": question.path, "HOME": os.path.expanduser("~")}
    return releases.ask_for_release(
        question.program, environment=environment, folder=question.folder
    )
