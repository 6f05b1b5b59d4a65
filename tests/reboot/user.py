"""What the guest's user does and sees: the desktop, the tray, and sessions in tmux."""

import json
import re
import shlex

from .log import say
from .machine import Machine, Stuck

FLAGS = "--model opus --remote-control"
FIND_TRAY = "pgrep -f 'bin/claude-tray [r]un'"  # the brackets keep it from finding its own shell
WATCHER = "org.kde.StatusNotifierWatcher"


class User(Machine):
    def on_desktop(self, line):
        """Starts a shell line in the login session, through guest/launcher."""
        self.sh(f"echo {shlex.quote(line)} > $XDG_RUNTIME_DIR/launcher")

    def await_desktop(self):
        self.wait("test -p $XDG_RUNTIME_DIR/launcher")
        self.wait(f"busctl --user status {WATCHER}")
        say("the desktop is up")

    def log_out(self):
        self.on_desktop("xfce4-session-logout --logout --fast")
        self.wait("! pgrep -x xfce4-session && pgrep -f lightdm-gtk-[g]reeter")
        say("logged out")

    def log_in(self):
        self.sh("systemctl restart lightdm", root=True)  # which logs in by itself
        self.await_desktop()

    def make_keyring(self):
        """Makes the login keyring. One that PAM makes is not on the bus until the next login."""
        daemon = "gnome-keyring-daemon --unlock --components=secrets"
        apart = "XDG_RUNTIME_DIR=$(mktemp -d) dbus-run-session"
        self.sh(f"printf user | {apart} -- {daemon} >/dev/null 2>&1")
        self.wait("test -s ~/.local/share/keyrings/login.keyring")
        self.sh("systemctl --user stop gnome-keyring-daemon.service")

    def turn_off_autologin(self):
        """From the next boot on."""
        self.sh("sed -i /^autologin-user=/d /etc/lightdm/lightdm.conf.d/autologin.conf", root=True)

    def log_in_with_password(self):
        """Types at the greeter. Only such a login gives PAM the password to unlock the keyring."""
        self.wait("pgrep -f lightdm-gtk-[g]reeter")  # until then, the log may be the last boot's
        prompts = "grep -c 'Prompt greeter' /var/log/lightdm/lightdm.log"
        for number, answer in enumerate(("user", "user"), 1):  # the name, and then the password
            self.wait(f"test $({prompts}) -ge {number}", root=True)
            self.sleep(3)  # for the greeter to draw the prompt, which nothing announces
            self.press_keys(*answer, "ret")
        self.await_desktop()

    def is_keyring_unlocked(self):
        collection = "/org/freedesktop/secrets/aliases/default org.freedesktop.Secret.Collection"
        asking = f"busctl --user get-property org.freedesktop.secrets {collection} Locked"
        return self.sh(asking, check=False) == "b false"

    def kill_user_processes(self):
        self.sh(
            "printf '[Login]\\nKillUserProcesses=yes\\n' >/etc/systemd/logind.conf && "
            "systemctl reload systemd-logind",
            root=True,
        )

    def configure(self, line):
        folder = "~/.config/claude-tray"
        self.sh(f"mkdir -p {folder} && echo {shlex.quote(line)} >> {folder}/config.toml")

    def tray(self):
        """The pid of each tray that runs, one a line."""
        return self.sh(FIND_TRAY, check=False)

    def icon(self):
        """The bus name of the tray's icon, if the panel shows one."""
        asking = f"{WATCHER} /StatusNotifierWatcher {WATCHER} RegisteredStatusNotifierItems"
        found = re.search(r":[\d.]+", self.sh(f"busctl --user get-property {asking}", check=False))
        return found and found[0]

    def press(self, *labels):
        """Presses an entry of the menu, as the panel would. Each label need only begin so."""
        menu = f"busctl --user -j call {self.icon()} /MenuBar com.canonical.dbusmenu"
        entry = json.loads(self.sh(f"{menu} GetLayout iias 0 3 1 label"))["data"][1]
        if len(labels) > 1:  # a session's row may be in a fold
            entry[2] += [row for fold in entry[2] for row in fold["data"][2]]
        for label in labels:
            below = {c["data"][1].get("label", {}).get("data", ""): c["data"] for c in entry[2]}
            if not (entry := next((e for t, e in below.items() if t.startswith(label)), None)):
                raise Stuck(f"the menu has no {label!r} among {[*filter(None, below)]}")
        self.sh(f"{menu} Event isvu {entry[0]} clicked s '' 0", check=False)
        say(f"pressed {' > '.join(labels)}")

    def notifications(self):
        """Each as "summary / body", from every boot so far."""
        calls = self.sh("cat ~/notifications.log").split("member=Notify")[1:]
        return [" / ".join(re.findall(r'string "(.*?)"\n', call, re.S)[2:4]) for call in calls]

    def offers(self):
        return [text for text in self.notifications() if "running before" in text]

    def status(self):
        found = json.loads(self.sh("claude-tray status --json 2>/dev/null; true"))
        names = {key: sorted(one["name"] for one in found[key]) for key in ("lost", "closed")}
        return names | {"sessions": {one["name"]: one for one in found["sessions"]}}

    def environment(self, pid):
        lines = self.sh(f"tr '\\0' '\\n' </proc/{pid}/environ").splitlines()
        return dict(line.partition("=")[::2] for line in lines)

    def cgroup(self, pid):
        return self.sh(f"cat /proc/{pid}/cgroup").rpartition("user-1000.slice/")[2]

    def tmux_server(self):
        return self.sh("tmux display -p '#{pid}'", check=False)

    def start_session(self, name, place, line=f"claude {FLAGS}"):
        session, window = re.split("[:.]", place)[:2]
        opening = f"new-window -t {session}:{window}" if window != "0" else f"new -s {session}"
        self.sh(f"mkdir -p ~/{name}; tmux has -t {place} || tmux {opening} -d -c ~/{name}")
        self.type(place, line)
        self.wait(f"grep -q '{name} SessionStart' ~/claude.log")
        self.type(place, "hello")
        self.await_reply(name)

    def await_reply(self, name):
        """A session has no conversation to resume until then."""
        self.wait(f"grep -q assistant ~/.claude/projects/*-{name}/*")

    def start_outside_tmux(self):
        self.on_desktop(f"mkdir ~/plain; cd ~/plain; exec xterm -e bash -lc 'claude {FLAGS}'")
        self.wait("grep -q 'plain SessionStart' ~/claude.log")
        pid = self.status()["sessions"]["plain"]["pid"]
        order = f"demo.order_stand_in(pathlib.Path.home(), {pid}, say='hello')"
        self.sh(f'/opt/payload/venv/bin/python -c "import pathlib; '
                f'from tray.demo import demo; {order}"')  # fmt: skip
        self.await_reply("plain")

    def boot_without_a_desktop(self):
        """From the next boot on, and with linger, so that the user's units start all the same."""
        self.sh("loginctl enable-linger user && systemctl set-default multi-user.target", root=True)

    def is_lingering(self):
        return bool(self.sh("ls /var/lib/systemd/linger/user", root=True, check=False))

    def use_the_unit(self, linger=False):
        """Does what `setup --systemd` says to do. `linger` is the answer to its question."""
        self.press("Quit")
        self.wait(f"! {FIND_TRAY}")
        answer = "y" if linger else "n"
        self.sh(f"printf 'y\\n{answer}\\n' | claude-tray setup --systemd")
        self.sh("systemctl --user daemon-reload && systemctl --user start claude-tray")
        if not self.eventually(self.icon):
            raise Stuck("the unit did not start")

    def hold_up_tmux(self, seconds=25):
        """On SIGTERM the server closes its panes at once, and then waits for this job."""
        job = (
            "trap '' TERM HUP; touch /tmp/holding; "
            f"while pgrep -f bin/[c]laude.-; do sleep 2; done; sleep {seconds}"
        )
        self.sh(f"setsid -f tmux run-shell {shlex.quote(job)} >/dev/null 2>&1")
        self.wait("test -e /tmp/holding")

    def type(self, place, text):
        self.sh(f"tmux send-keys -t {place} -l {shlex.quote(text)} \\; send-keys -t {place} Enter")
