import pytest

from support.real import Real


@pytest.fixture
def real(world):
    made = Real(world)
    yield made
    made.service.mode = "down"
    made.service.shutdown()
    made.service.server_close()
