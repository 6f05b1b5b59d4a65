"""Each session is compared with the Claude Code that its own launch leads to."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from tray.base.this_computer import Clock
from tray.claude import releases
from tray.claude.programs import Chosen
from tray.ledger.launch import Launch, Variable
from tray.ledger.record import Record, Run
from tray.model import Session, Verdict
from tray.scanning.machine import Machine
from tray.scanning.outdated import InstalledReleases

OLD, NEW = "2.1.99", "2.1.100"
SESSION = Session("p1-1", "id", "api", Verdict.LOCAL_ONLY, version=OLD)


def program_at(path, text=None):
    """A binary, or with `text` a script."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n") if text else shutil.copy("/bin/echo", path)
    path.chmod(0o700)
    return path


def npm_package(folder, version, program="bin/claude.exe", name="@anthropic-ai/claude-code"):
    path = program_at(folder / program)
    (folder / "package.json").write_text(json.dumps({"name": name, "version": version}))
    return path


def link_in(folder, program):
    folder.mkdir(exist_ok=True)
    (folder / "claude").symlink_to(program)
    return folder


def records_for(folder_on_path, **launch):
    launch = Launch(id="launch", **launch).with_variables([Variable("PATH", str(folder_on_path))])
    return {"id": Record("id", "api", "/home", "/", launch=launch, run=Run(process=SESSION.key))}


def is_outdated(records, session=SESSION):
    """As a command finds it, which shares only the store with the one before."""
    installed = InstalledReleases(Machine().notes, Clock())
    installed.mark_outdated([session], records)
    installed.ask_unknown_programs()
    return installed.mark_outdated([session], records)[0].outdated


@pytest.fixture
def asked(monkeypatch):
    """The programs that were run for their release. Each says that it is the new one."""
    programs = []
    monkeypatch.setattr(releases, "ask_for_release", lambda path, **_: programs.append(path) or NEW)
    return programs


@pytest.mark.parametrize(
    "install",
    [
        lambda root: program_at(root / "versions" / NEW),
        lambda root: program_at(root / "Caskroom/claude-code" / NEW / "claude"),
        lambda root: npm_package(root / "claude-code", NEW),
        lambda root: npm_package(
            root / "x64", NEW, "claude", "@anthropic-ai/claude-code-linux-x64"
        ),
    ],
    ids=["native", "Homebrew", "npm", "npm's native build"],
)
def test_the_usual_installations_are_read_and_never_run(tmp_path, asked, install):
    records = records_for(link_in(tmp_path / "bin", install(tmp_path)))

    assert is_outdated(records) and asked == []
    assert not is_outdated(records, replace(SESSION, version=NEW))
    assert not is_outdated(records, replace(SESSION, version="2.2.0"))
    assert not is_outdated(records, replace(SESSION, version=None))


def test_sessions_with_different_paths_get_different_answers(tmp_path):
    old = link_in(tmp_path / "node18", npm_package(tmp_path / "old", OLD))
    new = link_in(tmp_path / "node22", npm_package(tmp_path / "new", NEW))

    assert not is_outdated(records_for(old)) and is_outdated(records_for(new))


def test_a_session_that_was_started_by_its_path_keeps_that_release(tmp_path):
    pinned = str(npm_package(tmp_path / "old", OLD))
    folder = link_in(tmp_path / "bin", npm_package(tmp_path / "new", NEW))

    assert not is_outdated(records_for(folder, program=pinned, program_chosen=Chosen.BY_PATH))
    assert is_outdated(records_for(folder, program=pinned))
    os.unlink(pinned)
    assert is_outdated(records_for(folder, program=pinned, program_chosen=Chosen.BY_PATH))


def test_a_path_that_claude_code_itself_put_on_the_command_line_pins_nothing(tmp_path):
    own_path = str(program_at(tmp_path / "versions" / OLD))
    folder = link_in(tmp_path / "bin", program_at(tmp_path / "versions" / NEW))

    assert is_outdated(records_for(folder, program=own_path, program_chosen=Chosen.BY_PATH))


def test_a_shim_is_followed_and_no_script_is_run(tmp_path, asked):
    old = str(program_at(tmp_path / "versions" / OLD))
    program_at(tmp_path / "versions" / NEW)
    records = records_for(tmp_path / "bin", program=old, program_chosen=Chosen.BY_PATH)
    shim = tmp_path / "bin/claude"

    program_at(shim, f'ROOT={tmp_path}\nexec "$ROOT/versions/{NEW}" "$@"')
    assert is_outdated(records)
    program_at(shim, f'git reset --hard\nexec {tmp_path}/versions/{NEW} "$@"')
    assert not is_outdated(records)
    program_at(shim, 'exec asdf exec claude "$@"')
    assert not is_outdated(records_for(tmp_path / "bin")) and asked == []


def test_any_other_program_is_asked_once_for_as_long_as_it_is_unchanged(tmp_path, asked):
    program = program_at(tmp_path / "bin/claude")
    records = records_for(program.parent)

    assert [is_outdated(records) for _ in range(3)] == [True] * 3 and asked == [str(program)]
    os.replace(program_at(tmp_path / "download"), program)
    assert is_outdated(records) and len(asked) == 2


def test_a_program_that_gives_no_release_is_not_asked_at_every_scan(tmp_path):
    records = records_for(program_at(tmp_path / "bin/claude").parent)
    assert not is_outdated(records)

    installed = InstalledReleases(Machine().notes, Clock())
    installed.mark_outdated([SESSION], records)

    assert not installed.ask_unknown_programs()


def test_the_program_of_a_sandboxed_session_is_never_run_outside(tmp_path, asked):
    records = records_for(program_at(tmp_path / "bin/claude").parent, confinement=("seccomp",))

    assert not is_outdated(records) and asked == []
