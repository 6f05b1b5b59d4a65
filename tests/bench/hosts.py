"""Twenty hosts of fifteen sessions, each behind its own sshd, and one of them hung."""

import contextlib

import psutil

from bench.panes import replay
from bench.resting import delays, megabytes, shares_of_a_core
from support.desktop import Desktop
from support.server import Server
from support.world import entered_world, until


def hosts():
    with entered_world() as world, contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(world, f"h{number}")) for number in range(20)]
        sessions = [replay(server, 15) for server in servers]
        for server in servers:
            server.register()
        # A long grace period, or the hung host would hold the icon red and hide each change.
        world.configure("[intervals]\nhost_grace = 3600")
        desktop = Desktop(world).start()
        tray = world.start_tray()
        until(lambda: desktop.entry("300 finished"), "every host", 120)
        for process in servers[0].sshd_processes():
            process.suspend()
        until(lambda: desktop.entry("285 finished, 15 with no news"), "the hung host", 60)

        live = [session for of_host in sessions[1:] for session in of_host]
        measured = delays(desktop, live, calm_colour=None)  # grey, for the hung host
        print(f"20 hosts, one hung, from a change to the icon: {measured}")
        clients = [child for child in psutil.Process(tray.pid).children() if child.name() == "ssh"]
        steady = [client for client in clients if "h0" not in client.cmdline()]
        share = sum(shares_of_a_core(tray.pid, *(client.pid for client in steady)))
        private = sum(client.memory_full_info().uss for client in steady) / 2**20
        memory = f"{megabytes(tray.pid):.0f} MB, and {private:.0f} MB in ssh"
        print(f"at rest, with its ssh clients: {share:.2f}% of a core; {memory}")
