"""With no network, Claude Code goes on saying that it is connected."""

import shlex
import sys

import pytest

from support.world import OUTER, need, unavailable
from tray import revive, scan
from tray.alerts import messages
from tray.alerts.episodes import Alerts
from tray.alerts.problems import AlertPolicy
from tray.base.network import Network
from tray.model import wording

ADAPTER = "ip link add wifi type veth peer name router"
JOINED = f"{ADAPTER}; ip link set router up; ip link set wifi up; ip addr add 10.1.1.2/24 dev wifi"
ROUTED = f"{JOINED}; ip route add default via 10.1.1.1"


@pytest.mark.parametrize(
    ("steps", "proxy", "is_down"),
    [
        (["true"], "", False),
        ([ADAPTER], "", True),
        ([JOINED], "", True),
        ([JOINED], "http://10.1.1.1:3128", False),
        ([ADAPTER], "http://10.1.1.1:3128", True),
        ([ROUTED], "", False),
        ([ROUTED, "ip link set wifi down"], "", True),
        ([ROUTED, "ip link del wifi"], "", True),
        ([ADAPTER, ROUTED.removeprefix(f"{ADAPTER}; ")], "", False),
    ],
)
@pytest.mark.linux_only("it makes a network namespace")
def test_the_kernel_says_whether_there_is_a_network(world, steps, proxy, is_down):
    need("unshare", "ip")
    if not OUTER.get("TEST_SEALED"):
        unavailable("a network of the test's own needs namespaces")
    script = (
        "import subprocess; from tray.base.network import Network; network = Network()\n"
        f"for step in {steps}: subprocess.run(['sh', '-ec', step], check=True); network.is_down()\n"
        "print(network.is_down())"
    )
    command = f"PATH=$PATH:/usr/sbin:/sbin {shlex.join([sys.executable, '-c', script])}"

    done = world.run("unshare", "-rn", "sh", "-c", command, env={"HTTPS_PROXY": proxy})

    assert done.stdout == f"{is_down}\n", done.stderr


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(Network, "is_down", lambda _: True)


@pytest.mark.macos
def test_it_is_not_green_and_is_said_once(world, offline):
    for link in ("up", "up", "off"):
        world.claude(link=link)
    assert scan().colour == "grey"
    world.claude(link="dropped")
    now, alerts = scan(), Alerts()

    told = [a for second in range(400) for a in alerts.update(now, second, AlertPolicy()).announce]

    assert [messages.alert_message(alert).title for alert in told] == [
        "This machine has no network"
    ]
    assert now.blind_spots == ("the machine has no network",)
    assert wording.summary(now).endswith(", no network")
    assert "connected" not in {session.verdict for session in now.sessions}


def test_no_attempt_is_spent_on_it(world, offline):
    claude = world.claude(link="dropped")

    assert revive(apply=True)[0].refusal == "the machine has no network"
    assert claude.keys_received() == b""


def test_it_is_no_news_to_those_who_use_no_remote_control(world, offline):
    world.claude()

    assert scan().colour == "green"
