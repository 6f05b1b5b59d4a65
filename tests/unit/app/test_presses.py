import asyncio
import threading
from unittest.mock import Mock

from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.app.presses import Presses
from tray.hosts import dispatch
from tray.model import LOCAL, Session, Verdict


def test_a_local_press_does_not_wait_for_silent_hosts(monkeypatch):
    """There are more of them than asyncio's own pool has threads, on any machine."""
    hosts = [f"box{number}" for number in range(40)]
    local_press_ran, waits = threading.Event(), []

    def press(_machine, request, _cancel):
        if request.sessions[0].host == LOCAL:
            local_press_ran.set()
        else:
            waits.append(local_press_ran.wait(10))
        return []

    monkeypatch.setattr(dispatch, "press", press)
    presses = Presses(machine=Mock(), notifier=Mock(), automations=[], tray=Mock())
    sessions = [
        Session("p1-1", "id", "api", Verdict.RECONNECTABLE, host=h) for h in [*hosts, LOCAL]
    ]

    asyncio.run(presses.carry_out(Request(Reconnect, tuple(sessions))))

    assert waits == [True] * len(hosts)
