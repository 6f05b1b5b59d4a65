"""The scenarios. Each begins with the machine that `prepare.begin_the_day` leaves."""

from itertools import pairwise

from .expectations import KEPT, PLACES
from .log import say
from .user import FIND_TRAY, FLAGS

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
    """With the unit, and the lingering that `setup` offers, resumed sessions outlive a logout."""
    guest.use_the_unit(linger=True)
    guest.check(guest.is_lingering(), "setup has turned lingering on")
    guest.sh("tmux kill-server")
    guest.expect_offer_and_resume()
    say(f"tmux runs in {guest.cgroup(guest.tmux_server())}")
    guest.log_out()
    guest.sleep(20)  # systemd stops the user's units 10 s after a logout
    guest.check(guest.tmux_server(), "tmux outlived the logout")
    guest.expect_back()


@scenario
def logout_no_linger(guest):
    """With the unit, and lingering declined, a logout ends resumed sessions. They are offered."""
    guest.use_the_unit()
    guest.sh("tmux kill-server")
    guest.expect_offer_and_resume()
    guest.check(not guest.is_lingering(), "the tray has left lingering off")
    guest.log_out()
    guest.wait("! pgrep -u user tmux", root=True)
    guest.log_in()
    guest.expect_offer_and_resume(earlier=1)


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


def run_out_of_memory(guest, tmux_command, afterwards="true"):
    """Has tmux start a process that takes memory until the guest's kernel kills it."""
    hog = "choom -n 1000 -- tail /dev/zero"
    kills = "grep oom_kill /proc/vmstat"
    before = guest.sh(kills)
    guest.sh(f"tmux {tmux_command} '{hog}; {afterwards}'")
    guest.wait(f"! {kills} | grep -qx '{before}'")
    guest.sleep(10)  # time for systemd to stop the scope, if it is going to


@scenario
def out_of_memory(guest):
    """The kernel kills one process in a tmux server that the tray started. The rest go on."""
    guest.use_the_unit()
    guest.sh("tmux kill-server")
    sessions = guest.expect_offer_and_resume()
    pids = {name: one["pid"] for name, one in sessions.items()}
    server = guest.tmux_server()
    say(f"tmux runs in {guest.cgroup(server)}, a session in {guest.cgroup(pids['api'])}")
    # A job is in the server's own scope. So is every pane, unless tmux was built for systemd.
    for place, command in (("the server's scope", "run-shell -b"), ("a pane", "new-window -d")):
        run_out_of_memory(guest, command)
        now = {name: one["pid"] for name, one in guest.status()["sessions"].items()}
        is_same = now == pids and guest.tmux_server() == server
        guest.check(is_same, f"tmux and its sessions outlive a kill in {place}", now)

    # This tmux gives each pane a scope of its own. See docs/troubleshooting.md for those.
    folder = "~/.config/systemd/user/tmux-spawn-.scope.d"
    guest.sh(f"mkdir -p {folder}; printf '[Scope]\\nOOMPolicy=continue\\n' >{folder}/oom.conf")
    guest.sh("systemctl --user daemon-reload")
    run_out_of_memory(guest, "new-window -d", afterwards="sleep 5; touch ~/survived")
    has_survived = guest.sh("ls ~/survived", check=False)
    guest.check(has_survived, "with the manual's setting, a pane outlives a kill in it")


@scenario
def keyring(guest):
    """A session's own token and private prompt come back after a reboot, through the keyring."""
    prompt, place = "password: PLANT-prompt", "work:3.0"
    guest.make_keyring()
    guest.turn_off_autologin()
    guest.log_out()
    guest.log_in_with_password()
    guest.expect_icon()
    guest.check(guest.eventually(guest.is_keyring_unlocked), "the login has unlocked the keyring")
    guest.sh("printf kept | timeout 30 secret-tool store --label=control application control")
    guest.check(has_keyring_item(guest, "control"), "the guest's keyring takes an item")

    guest.sh("echo 'export GH_TOKEN=PLANT-admin' >> ~/.profile")
    line = f"GH_TOKEN=PLANT-readonly claude {FLAGS} --append-system-prompt '{prompt}'"
    guest.start_session("private", place, line)
    # The other sessions' values are in the same item, so it has to be this one's token.
    lookup = "timeout 30 secret-tool lookup application claude-tray | grep -o PLANT-readonly"
    is_stored = guest.eventually(lambda: guest.sh(lookup, check=False), 30, pause=3)
    guest.check(is_stored, "the tray has put its token in the keyring")
    expect_no_secret_in_clear(guest)

    guest.reboot()
    guest.log_in_with_password()
    control = guest.sh("timeout 30 secret-tool lookup application control", check=False)
    guest.check(control == "kept", "the guest's keyring works after a reboot")
    guest.expect_icon()
    guest.eventually(guest.offers, 20)
    guest.press("Resume all")
    report = guest.eventually(lambda: [n for n in guest.notifications() if "resumed" in n])
    say(f"it reported {report}")
    session = guest.status()["sessions"].get("private")
    if guest.check(session and session["position"] == place, "the session is back in its place"):
        token = guest.environment(session["pid"]).get("GH_TOKEN")
        guest.check(token == "PLANT-readonly", "with its own token", token)
        words = guest.sh(f"cat /proc/{session['pid']}/cmdline").split("\0")
        guest.check(("--append-system-prompt", prompt) in pairwise(words), "with its prompt", words)
    expect_no_secret_in_clear(guest)


def has_keyring_item(guest, application):
    search = f"secret-tool search --all application {application}"
    return bool(guest.sh(f"{search} 2>/dev/null | grep '^label'", check=False))


def expect_no_secret_in_clear(guest):
    files = guest.sh("grep -rl -D skip PLANT ~/.local/state/claude-tray; true")
    guest.check(not files, "no secret is in the tray's files", files)
    said = guest.sh("claude-tray status --json; claude-tray log; cat ~/notifications.log")
    guest.check("PLANT" not in said, "no secret is printed or notified")
