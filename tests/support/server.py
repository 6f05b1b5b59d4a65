"""A second world, reached through a real sshd on loopback."""

import contextlib
import getpass
import shutil
import socket
import tempfile
from pathlib import Path

import psutil

from support.world import OUTER, TOOLS, TRAY, World, need, offspring, running, unavailable, until
from tray.hosts import registry

SSHD = """ListenAddress 127.0.0.1:{port}
HostKey {root}/host_key
AuthorizedKeysFile {key}.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
Banner {root}/banner
X11Forwarding yes
SetEnv {environment}
"""
SSH = """Host {name}
  HostName 127.0.0.1
  Port {port}
  User {user}
  IdentityFile {key}
  IdentityAgent none
  UserKnownHostsFile {known}
  GlobalKnownHostsFile /dev/null
"""


class Server(World):
    def __init__(self, client, name):
        need("ssh", "sshd", "ssh-keygen")
        if not OUTER.get("TEST_SEALED"):  # or sshd would run the real account's start-up files
            unavailable("sshd runs only under tests/run, with namespaces")
        super().__init__(Path(tempfile.mkdtemp(prefix="cs", dir="/tmp")).resolve())
        self.client, self.name = client, name
        self.key, self.known = client.root / "key", client.root / "known_hosts"
        (self.root / "bin/claude-tray").symlink_to(TRAY)
        (self.root / "banner").write_text("Authorised users only.\n")
        for key in (self.key, self.root / "host_key"):
            if not key.exists():
                self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        with self.known.open("a") as known:
            known.write(f"[127.0.0.1]:{self.port} {(self.root / 'host_key.pub').read_text()}")
        with (client.root / "ssh_config").open("a") as config:
            config.write(SSH.format(**vars(self), user=getpass.getuser()))
        # ssh finds its config through the password file, and not through HOME.
        ssh = shutil.which("ssh", path=TOOLS)
        client.program("ssh", f'exec {ssh} -F {client.root}/ssh_config "$@"')

    def __enter__(self):
        self.start_sshd()
        return self

    def __exit__(self, *_):
        self.kill_everything()
        shutil.rmtree(self.root, ignore_errors=True)

    def start_sshd(self):
        environment = " ".join(f"{key}={value}" for key, value in self.env.items())
        (self.root / "sshd_config").write_text(SSHD.format(**vars(self), environment=environment))
        program = shutil.which("sshd", path=f"{TOOLS}:/usr/sbin")
        # In a session of its own: a SIGCONT for the test run must not wake one that a test froze.
        config = self.root / "sshd_config"
        self.sshd = self.spawn(program, "-De", "-f", config, start_new_session=True)
        until(lambda: "listening" in self.sshd.output(), self.sshd.output)

    def sshd_processes(self):
        top = psutil.Process(self.sshd.pid)
        return [top, *offspring(top.pid, lambda process: process.name().startswith("sshd"))]

    def kill_sshd(self):
        victims = self.sshd_processes()
        for process in victims:
            process.kill()
        until(lambda: not any(running(process.pid) for process in victims), "sshd to end")

    def come_back(self):
        """After a power cut, with all that ran having been recorded."""
        self.cli("status")
        self.reboot()
        self.start_sshd()

    def commands(self):
        """The claude-tray processes that ssh has started."""
        here = (process for process in psutil.process_iter(["cmdline"]) if self._runs(process))
        return [p for p in here if any("claude-tray" in word for word in p.info["cmdline"] or ())]

    def _runs(self, process):
        with contextlib.suppress(psutil.Error):
            return self.is_home_of(process) and "SSH_CONNECTION" in process.environ()
        return False

    def configure_ssh(self, *options):
        """As the user would, in the config of the client."""
        config = self.client.root / "ssh_config"
        config.write_text("\n".join([f"Host {self.name}", *options, config.read_text()]))

    def register(self):
        registry.set_remote(self.name, registry.Remote(self.name, self.name))
