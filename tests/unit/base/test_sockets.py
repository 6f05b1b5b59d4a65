import errno
import socket

from tray.base import sockets


def test_a_port_that_may_not_be_bound_is_in_use_only_while_something_listens(monkeypatch):
    def forbid(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        monkeypatch.setattr(socket.socket, "bind", forbid)
        assert sockets.is_port_in_use(port)

    assert not sockets.is_port_in_use(port)
