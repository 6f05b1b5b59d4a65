import subprocess
import sys
import sysconfig
import zipfile

import pytest

from support.world import CHECKOUT

USE = """
import tray.desktop.icon as icon, tray.model as model, tray.base.paths as paths
print(paths.resource_dir("icons"), len(icon.pictures(icon.IconState(model.Colour.RED, 1))))
"""


def test_the_wheel_runs_outside_the_checkout_with_its_icons(world):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", world.root]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    site = world.root / "site"
    zipfile.ZipFile(next(world.root.glob("*.whl"))).extractall(site)
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}

    assert world.run(sys.executable, "-S", "-c", USE, env=env).stdout == f"{site}/tray/icons 6\n"
    assert "No Claude" in world.run(sys.executable, "-S", "-m", "tray", "status", env=env).stdout


@pytest.mark.macos
def test_the_core_imports_no_desktop_library(world):
    loaded = world.run(sys.executable, "-X", "importtime", "-m", "tray", "status", "--json").stderr

    assert "tray.scanning.machine" in loaded and "tray.actions" not in loaded
    assert not [
        n for n in ("pystray", "PIL", "dbus_fast", "desktop_notifier", "rich") if n in loaded
    ]


def test_every_public_name_can_be_imported():
    import tray

    assert all(getattr(tray, name) is not None for name in tray.__all__)


def test_windows_is_sent_to_wsl(world):
    on_windows = "from tray.__main__ import main, sys; sys.platform = 'win32'; main()"

    assert "inside WSL" in world.run(sys.executable, "-c", on_windows).stderr
