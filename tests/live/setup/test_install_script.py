"""`./install` among scripts that play Pythons, with its fixed folders moved into the world."""

import re
import shutil

import pytest

from support.world import CHECKOUT

PYTHON = r"""#!/bin/sh
case "$1 $2" in
  "-c "*ensurepip*) exit {lacks_venv} ;;
  "-c "*) exit {is_old} ;;
  "-m venv")
    [ "$3" != --clear ] || rm -rf "$4"
    mkdir -p "$4/bin" && ln -s "$0" "$4/bin/python" ;;
  "-m pip")
    [ ! -e "$HOME/offline" ] || exit 1
    printf '#!/bin/sh\necho "ran $*"\n' >"${{0%/*}}/claude-tray"
    chmod +x "${{0%/*}}/claude-tray" ;;
esac
"""


class Computer:
    def __init__(self, world):
        self.world, self.root = world, world.root / "a disk"
        self.venv = world.home / ".local/share/claude-tray/venv"
        (self.root / "usr/bin").mkdir(parents=True)
        for tool in ("dirname", "tr", "mkdir", "ln", "rm", "chmod"):
            (self.root / "usr/bin" / tool).symlink_to(shutil.which(tool))
        fixed = r"(?:(?<= )|(?<=Darwin))(?=/(opt|usr|Library|Applications)/)"
        (self.root / "install").write_text(
            re.sub(fixed, f"'{self.root}'", (CHECKOUT / "install").read_text())
        )

    def program(self, place, text):
        path = self.world.home / place[2:] if place[0] == "~" else self.root / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o700)
        return path

    def python(self, place, is_old=False, lacks_venv=False):
        answers = {"is_old": int(is_old), "lacks_venv": int(is_old or lacks_venv)}
        return self.program(place, PYTHON.format(**answers))

    def install(self, *arguments, system="Darwin"):
        self.program("usr/bin/uname", f"#!/bin/sh\necho {system}\n")
        path = {"PATH": f"{self.root}/usr/bin:{self.root}/mine"}
        return self.world.run("/bin/sh", self.root / "install", *arguments, env=path)

    @property
    def chosen(self):
        return (self.venv / "bin/python").readlink()


@pytest.fixture
def computer(world):
    return Computer(world)


@pytest.mark.parametrize(
    "place",
    [
        "mine/python3.13",
        "opt/homebrew/bin/python3",
        "usr/local/bin/python3.12",
        "Library/Frameworks/Python.framework/Versions/3.14/bin/python3",
        "~/.local/share/uv/python/cpython-3.13.1-macos-aarch64-none/bin/python3",
    ],
)
def test_it_finds_a_new_python_behind_an_old_one(computer, place):
    computer.python("mine/python3", is_old=True)
    new = computer.python(place)

    done = computer.install("status")

    assert computer.chosen == new
    assert done.stdout.endswith("ran renew\nran status\n") and "not on PATH" in done.stdout


def test_with_only_apples_it_says_how_to_get_one_and_opens_no_dialog(computer, world):
    computer.program("usr/bin/python3", '#!/bin/sh\n: >"$HOME/dialog"; exit 1\n')

    done = computer.install()

    assert done.returncode == 1 and "brew install python" in done.stderr
    assert not (world.home / "dialog").exists() and not computer.venv.exists()


def test_a_python_without_venv_is_told_from_an_old_one(computer):
    computer.python("usr/bin/python3", lacks_venv=True)

    assert "apt install python3-venv" in computer.install(system="Linux").stderr


def test_an_environment_is_kept_until_its_python_has_gone(computer):
    first = computer.python("opt/homebrew/bin/python3.12")
    computer.install()
    second = computer.python("mine/python3")
    assert computer.install().returncode == 0 and computer.chosen == first

    first.unlink()

    assert computer.install().returncode == 0 and computer.chosen == second


def test_a_failed_download_points_at_the_certificates_of_python_org(computer, world):
    computer.python("mine/python3")
    remedy = computer.program("Applications/Python 3.13/Install Certificates.command", "")
    (world.home / "offline").touch()

    done = computer.install()

    assert done.returncode == 1 and str(remedy) in done.stderr and not done.stdout
