import signal
from pathlib import Path

import pytest
from doubles import macos_system
from hypothesis import HealthCheck, settings

from support.desktop import Desktop
from support.keyrings import GnomeKeyring, MockKeychain
from support.server import Server
from support.world import AS_ON_A_MAC, ON_A_MAC, entered_world, need

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A run in the background or under nohup ignores these, and what the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


_TESTS = Path(__file__).parent
# The other folders need X11, D-Bus, namespaces or /proc.
_ON_MACOS_TOO = ("unit", "live")
_MARKERS = (
    "quick: in the quick tier, which is `tests/run` with no arguments",
    "macos: takes another code path on macOS, so it also runs on the mock of a Mac",
    "linux_only(reason): left out on macOS, and on its mock",
)
# Every test in these folders has that marker.
_MARKER_OF_FOLDER = {"unit": "quick", "contract": "quick", "macos": "macos"}


def pytest_configure(config):
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_itemcollected(item):
    folder = item.path.relative_to(_TESTS).parts[0]
    if marker := _MARKER_OF_FOLDER.get(folder):
        item.add_marker(marker)


def pytest_ignore_collect(collection_path):
    if collection_path == _TESTS / "macos" / "system":  # these steer the mock itself
        return not macos_system.is_on() or None
    if collection_path.parent != _TESTS or not collection_path.is_dir():
        return None
    if collection_path.name == "macos":
        return not AS_ON_A_MAC or None
    return (ON_A_MAC and collection_path.name not in _ON_MACOS_TOO) or None


def pytest_collection_modifyitems(config, items):
    def needs_linux(item):
        is_remote = getattr(item, "callspec", None) and item.callspec.params.get("there") == "box"
        needs_the_seal = ON_A_MAC and (is_remote or "server" in item.fixturenames)
        needs_the_seal = needs_the_seal or (ON_A_MAC and "keyring" in item.fixturenames)
        is_marked = item.get_closest_marker("linux_only") or "desktop" in item.fixturenames
        return AS_ON_A_MAC and (is_marked or needs_the_seal)

    config.hook.pytest_deselected(items=[item for item in items if needs_linux(item)])
    items[:] = [item for item in items if not needs_linux(item)]


@pytest.fixture(autouse=True)
def world():
    """Every test runs in a home of its own, with nothing of the caller's environment."""
    with entered_world() as made:
        yield made


@pytest.fixture
def server(world):
    """Another machine, behind a real sshd, which `world` knows as the host `box`."""
    with Server(world, "box") as made:
        made.register()
        yield made


@pytest.fixture(params=["local", "box"])
def there(request, world):
    """Where the sessions run. Presses and commands are made in `world`."""
    return world if request.param == "local" else request.getfixturevalue("server")


@pytest.fixture
def keyring(world):
    return (MockKeychain() if macos_system.is_on() else GnomeKeyring(world)).start()


@pytest.fixture
def desktop(world):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst", "gdbus")
    return Desktop(world).start()


@pytest.fixture
def managed(world, monkeypatch):
    """An empty folder that this process takes for that of Claude Code's managed settings."""
    folder = world.root / "managed"
    folder.mkdir()
    monkeypatch.setattr("tray.claude.settings.MANAGED_FOLDER", folder)
    return folder
