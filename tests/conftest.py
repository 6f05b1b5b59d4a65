import signal

import pytest
from hypothesis import HealthCheck, settings

from support.desktop import Desktop
from support.server import Server
from support.world import entered_world, need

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
def desktop(world):
    need("Xvfb", "dbus-daemon", "xfce4-panel", "dunst", "gdbus")
    return Desktop(world).start()
