"""The scenarios. Each begins with the machine that `prepare.begin_the_day` leaves."""

from .expectations import KEPT, PLACES
from .log import say
from .user import FIND_TRAY

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__.replace("_", "-")] = function
    return function


@scenario
def reboot(guest):
    """`systemctl reboot` with the XDG entry, and a click on the offer's own button."""
    say(f"tmux runs in {guest.cgroup(guest.tmux_server())}")
    guest.reboot()
    guest.await_desktop()
    sessions = guest.expect_offer_and_resume(by_mouse=True)
    pid = sessions["api"]["pid"]
    say(f"tmux runs in {guest.cgroup(guest.tmux_server())}, a session in {guest.cgroup(pid)}")
    wanted = {"DISPLAY", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"}
    guest.check(wanted <= guest.environment(pid).keys(), f"a session has {sorted(wanted)}")


def power_cut(guest, seconds):
    guest.start_session("late", "work:3.0")
    guest.type(PLACES["web"], "/exit")
    guest.wait("grep -q 'web SessionEnd' ~/claude.log")
    guest.sleep(seconds)
    guest.pull_the_plug()
    guest.power_on()
    guest.await_boot()
    guest.await_desktop()
    say(guest.sh("cd ~/.claude; wc -c history.jsonl projects/*/* sessions/*"))
    places = {"api": PLACES["api"], "docs": PLACES["docs"]}
    # Nobody syncs a transcript, so the newest conversation may have gone with the power.
    if guest.sh("grep -l assistant ~/.claude/projects/*-late/*", check=False):
        places["late"] = "work:3.0"
    else:
        guest.expect_icon()
        say(f"before dismissing the one with no transcript: lost {guest.status()['lost']}")
        say(guest.sh("claude-tray resume late; claude-tray dismiss late; true"))
    closed = sorted({"done", "web", "late"} - places.keys())
    guest.expect_offer_and_resume(places, closed)


@scenario
def power_cut_10s(guest):
    """The power goes 10 s after one session was started and another closed."""
    power_cut(guest, 10)


@scenario
def power_cut_2s(guest):
    """The same, after 2 s."""
    power_cut(guest, 2)


@scenario
def logout(guest):
    """Out and in with KillUserProcesses=no, and one session outside tmux."""
    guest.start_outside_tmux()
    tray = guest.tray()
    guest.log_out()
    guest.sleep(10)  # the user is away
    say(f"the tray was {tray}, and is now {guest.tray() or 'gone'}")
    guest.log_in()
    guest.expect_icon()
    guest.sleep(10)  # time for a second tray or offer to show itself
    guest.check(len(guest.tray().split()) == 1, "one tray runs", guest.tray())
    guest.check(sorted(guest.status()["sessions"]) == KEPT, "those in tmux went on running")
    guest.expect_lost(["plain"])
    guest.check(len(guest.offers()) == 1, "one offer", guest.offers())
    guest.sh("tmux kill-server")
    guest.sleep(10)  # time for the tray to notice by itself
    guest.press("Resume all")
    api = guest.eventually(lambda: guest.status()["sessions"].get("api"), pause=3)
    agent = api and guest.environment(api["pid"]).get("SSH_AUTH_SOCK")
    guest.check(guest.sh(f"ls {agent}", check=False), "a resumed session has an ssh agent", agent)


@scenario
def logout_kills(guest):
    """Out and in with KillUserProcesses=yes. Then out again, and a reboot with no tray running."""
    guest.kill_user_processes()
    guest.log_out()
    guest.wait("! pgrep -u user", root=True)
    guest.log_in()
    guest.expect_offer_and_resume()
    guest.log_out()
    guest.wait(f"! {FIND_TRAY}")
    guest.reboot()
    guest.await_desktop()
    guest.expect_offer_and_resume(earlier=1)


@scenario
def logout_reboot(guest):
    """Out with KillUserProcesses=no, and a reboot while the greeter shows."""
    guest.log_out()
    guest.sleep(15)
    say(f"the tray is {guest.tray() or 'gone'}")
    guest.reboot()
    guest.await_desktop()
    guest.expect_offer_and_resume()


@scenario
def logout_after_resume(guest):
    """Resumed sessions outlive a logout, as they did when tmux was started by hand."""
    guest.use_the_unit()
    guest.sh("tmux kill-server")
    guest.expect_offer_and_resume()
    say(f"tmux runs in {guest.cgroup(guest.tmux_server())}")
    guest.log_out()
    guest.sleep(20)  # systemd stops the user's units 10 s after a logout
    guest.check(guest.tmux_server(), "tmux outlived the logout")
    guest.sh("tmux kill-server", check=False)
    is_off = "test ! -e /var/lib/systemd/linger/user && echo yes"
    given_back = guest.eventually(lambda: guest.sh(is_off, root=True, check=False))
    guest.check(given_back, "lingering is off again once tmux has ended")


@scenario
def logout_auto(guest):
    """Out and in with KillUserProcesses=yes, the unit, no linger and resume = "auto"."""
    guest.configure('resume = "auto"')
    guest.sh("echo 'sleep 3' >> ~/.bashrc")  # the real Claude Code is slower to start
    guest.use_the_unit()
    guest.kill_user_processes()
    guest.log_out()
    guest.wait("! pgrep -u user", root=True)
    say(guest.sh("tail -n 9 /home/user/claude.log", root=True))
    guest.log_in()
    guest.expect_icon()
    guest.eventually(lambda: not guest.status()["lost"], 45, pause=5)
    say(f"notifications: {guest.notifications()}")
    guest.expect_back()


@scenario
def menu_reboot(guest):
    """Restart from the desktop's menu, with one session outside tmux."""
    guest.start_outside_tmux()
    guest.reboot("echo xfce4-session-logout --reboot >$XDG_RUNTIME_DIR/launcher", root=False)
    guest.await_desktop()
    guest.expect_offer_and_resume({name: PLACES[name] for name in KEPT} | {"plain": "claude:0.0"})


@scenario
def slow_tmux(guest):
    """The sessions die 25 s before their tmux server, in a shutdown that logind announces."""
    guest.use_the_unit()
    guest.hold_up_tmux()
    guest.reboot()
    guest.await_desktop()
    guest.expect_offer_and_resume()
    say(f"with no linger, the unit's DISPLAY is {guest.environment(guest.tray()).get('DISPLAY')}")


@scenario
def slow_tmux_unannounced(guest):
    """The same, by Ctrl+Alt+Del at the console, of which logind knows nothing."""
    guest.use_the_unit()
    guest.hold_up_tmux()
    guest.reboot("kill -INT 1")
    guest.await_desktop()
    guest.expect_offer_and_resume()


@scenario
def headless(guest):
    """The unit, linger and resume = "auto", with nobody logging in."""
    guest.configure('resume = "auto"')
    guest.use_the_unit()
    guest.boot_without_a_desktop()
    guest.reboot()
    guest.wait("journalctl -b _UID=1000 | grep -q 'sessions resumed'", root=True)
    story = "loginctl list-sessions; journalctl -b -t claude-tray -o short-monotonic"
    say(guest.sh(story, root=True))
    sessions = guest.expect_back()
    guest.expect_lost([])
    server = guest.tmux_server()
    say(f"tmux runs in {guest.cgroup(server)}, a session in {guest.cgroup(sessions['api']['pid'])}")
    environment = guest.environment(sessions["api"]["pid"])
    shown = ("PATH", "SHELL", "LANG", "SSH_AUTH_SOCK", "DISPLAY", "INVOCATION_ID")
    say(f"a session has {[(name, environment.get(name)) for name in shown]}")
    guest.check("/home/user/.local/bin" in environment["PATH"], "PATH is a login shell's")
    guest.check(environment["SHELL"] == "/bin/bash", "SHELL is the user's")
    for action in ("restart claude-tray", "kill -s INT claude-tray", "stop claude-tray"):
        guest.sh(f"systemctl --user {action}", check=False)
        guest.sleep(8)  # time for them to die, if they are going to
        now = {name: one["pid"] for name, one in guest.status()["sessions"].items()}
        is_same = now == {name: one["pid"] for name, one in sessions.items()}
        guest.check(is_same and guest.tmux_server() == server, f"they outlive `{action}`")


@scenario
def stall(guest):
    """The new tmux server stalls for 8 s, as in a busy boot, with resume = "auto"."""
    guest.configure('resume = "auto"')
    guest.sh("tmux kill-server")
    guest.sh("until pid=$(tmux display -p '#{pid}' 2>/dev/null); do sleep 0.2; done; sleep 0.5; "
             "kill -STOP $pid; sleep 8; kill -CONT $pid")  # fmt: skip
    guest.eventually(lambda: not guest.status()["lost"], 60, pause=5)
    say(f"notifications: {guest.notifications()}")
    guest.expect_back()


@scenario
def unit_before_desktop(guest):
    """The unit starts at boot, and the desktop later. The XDG entry is there too."""
    guest.sh("cp ~/.config/autostart/claude-tray.desktop ~")
    guest.use_the_unit()
    guest.sh("mv ~/claude-tray.desktop ~/.config/autostart/")
    guest.boot_without_a_desktop()
    guest.reboot()
    guest.wait("journalctl -b -t claude-tray | grep -q 'running before'", root=True)
    guest.sleep(10)  # the offer waits with no desktop to show it
    guest.log_in()
    sessions = guest.expect_offer_and_resume()
    guest.check(len(guest.tray().split()) == 1, "one tray runs", guest.cgroup(guest.tray()))
    for who, pid in (("the tray", guest.tray()), ("a session", sessions["api"]["pid"])):
        found = {k: guest.environment(pid).get(k) for k in ("DISPLAY", "SSH_AUTH_SOCK")}
        guest.check(all(found.values()), f"{who} has the desktop's variables", found)
    before = len(guest.notifications())
    guest.press("api", "Show")
    clients = guest.eventually(lambda: guest.sh("tmux list-clients"), 5)
    guest.check(clients, "Show opens a terminal", guest.notifications()[before:])
