import pytest

from support.desktop import Desktop
from support.hc import Hc
from support.herdr import Herdr
from support.kitty import Kitty
from support.world import need


@pytest.fixture
def display(world):
    need("Xvfb")
    made = Desktop(world)
    made.start_display()
    return made


@pytest.fixture
def hc(world):
    return Hc(world).start()


@pytest.fixture
def herdr(world):
    return Herdr(world).start()


@pytest.fixture
def kitty(world, display):
    return Kitty(world).start()


@pytest.fixture(params=["hc", "herdr", "kitty"])
def terminal(request):
    """Each of those that have a socket."""
    made = request.getfixturevalue(request.param)
    made.name = {"hc": "herdr-app"}.get(request.param, request.param)
    return made
