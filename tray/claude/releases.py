"""This module finds out which release of Claude Code a program is.

Every usual way of installing leaves the release in a file's name or beside the program, so
`release_from_files` runs nothing. `ask_for_release` is for a program that was installed otherwise.
"""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from tray.base import files, subprocesses
from tray.base.text import version_key

_RELEASE = re.compile(r"\d+\.\d+\.\d+(-[\w.]+)?")
_VERSION_LINE = re.compile(rf"^({_RELEASE.pattern}) \(Claude Code\)", re.MULTILINE)
_NPM_PACKAGE = "@anthropic-ai/claude-code"  # the native builds add a suffix, such as "-linux-x64"
_MAX_MANIFEST_SIZE = 2**16
_ANSWER_SECONDS = 5


def is_newer(release: str | None, *, than: str | None) -> bool:
    """Return True if both releases are known, and the first is the later one."""
    if not (release and than and _RELEASE.fullmatch(than)):
        return False
    return version_key(release) > version_key(than)


def release_from_files(program: str) -> str | None:
    """Return the release of the program at this path, or None if its files do not tell."""
    path = Path(os.path.realpath(program))
    if _RELEASE.fullmatch(path.name):  # the native installer: versions/2.1.358
        return path.name
    if path.parent.parent.parent.name == "Caskroom" and _RELEASE.fullmatch(path.parent.name):
        return path.parent.name  # Homebrew: Caskroom/claude-code/2.1.358/claude
    # npm puts the program at the top of its package, or in bin/.
    return _release_of_npm_package(path.parent) or _release_of_npm_package(path.parent.parent)


def ask_for_release(program: str, *, environment: Mapping[str, str], folder: str) -> str | None:
    """Run `program --version` for up to 5 s, and return the release, or None if it gives none."""
    try:
        result = subprocesses.run(
            [program, "--version"],
            seconds=_ANSWER_SECONDS,
            environment=environment,
            folder=Path(folder),
            new_session=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    line = _VERSION_LINE.search(result.stdout.decode(errors="replace"))
    return line[1] if line else None


def _release_of_npm_package(folder: Path) -> str | None:
    """Return the version in the folder's package.json if that is Claude Code's, and else None."""
    try:
        manifest = json.loads(files.read_text(folder / "package.json", _MAX_MANIFEST_SIZE))
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(manifest, dict) or not str(manifest.get("name")).startswith(_NPM_PACKAGE):
        return None
    version = str(manifest.get("version"))
    return version if _RELEASE.fullmatch(version) else None
