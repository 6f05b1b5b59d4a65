"""Which window is in front: for Show, and for holding a notification back."""

import json
import sys

import psutil
import pytest

from support.herdr import Herdr
from support.kitty import Kitty
from support.world import need, until
from tray import scan


@pytest.fixture
def windows(world, desktop):
    """Opens an xterm under a window manager, and returns its title once it is in front."""
    need("openbox", "xterm", "xdotool")
    world.spawn("openbox", "--startup", f"touch {world.root}/managed")
    until((world.root / "managed").exists, "the window manager")

    def open_one(title, command):
        world.spawn("xterm", "-geometry", "+100+300", "-T", title, "-e", command)
        until(lambda: in_front(world) == title, title)

    return open_one


def in_front(world):
    return world.run("xdotool", "getactivewindow", "getwindowname").stdout.strip()


def clients(world):
    return dict(
        row.split() for row in world.tmux("list-clients", "-F", "#{client_pid} #D").splitlines()
    )


def test_show_raises_the_terminal_and_switches_its_client(world, desktop, windows):
    claude = world.claude(name="api", question="Go?")
    world.shell("other")
    windows("mine", "tmux attach -t other"), windows("front", "sleep 500")
    world.start_tray()
    until(desktop.shown, "the notification")

    desktop.press("Show")

    until(lambda: in_front(world) == "mine", "the terminal to be raised")
    assert list(clients(world).values()) == [claude.pane.id]


def test_a_notification_is_held_only_while_its_pane_is_in_view(world, desktop, windows):
    claude = world.claude(question="Go?")
    windows("mine", "tmux attach -t work")
    until(lambda: scan().sessions[0].in_view, "the user at the pane")
    sent, tray = desktop.listen(), world.start_tray()
    world.claude(session="other", link="dropped")
    until(sent, "a later notification")
    assert "waiting" not in tray.output() and claude.keys_received() == b""

    windows("browser", "sleep 500")

    until(lambda: "is waiting for you" in tray.output(), tray.output)


def test_a_terminals_own_word_that_it_has_lost_the_focus_counts_anywhere(world):
    types = world.viewer(world.claude(question="Go?").pane)
    assert scan().sessions[0].in_view

    types(b"\x1b[O")

    until(lambda: not scan().sessions[0].in_view, "the user to be away")
    assert scan().sessions[0].attended


def test_where_no_window_can_be_raised_a_new_one_opens_and_they_do_not_pile_up(world, desktop):
    need("xterm")
    claude = world.claude(name="api")
    world.viewer(world.shell("elsewhere"))
    (users_own,) = clients(world)

    for _ in range(3):
        assert (
            "opened in a new terminal"
            in world.cli("attach", "api", env={"TERMINAL": "xterm"}).stdout
        )

    until(lambda: len(clients(world)) == 2, lambda: clients(world))
    assert users_own in clients(world) and set(clients(world).values()) == {claude.pane.id}


def test_where_none_can_be_opened_either_it_says_why(world):
    world.program("xterm", "exit 1")
    world.claude(name="api")
    world.viewer(world.shell("elsewhere"))

    done = world.cli("attach", "api", env={"WAYLAND_DISPLAY": "none", "TERMINAL": "xterm"})

    assert done.returncode == 1 and "cannot be raised, and" in done.stdout


def test_under_hyprland_its_window_is_focused_by_address(world):
    """Against a double of hyprctl."""
    world.claude(name="api")
    world.viewer(world.shell("elsewhere"))
    terminal = psutil.Process(int(*clients(world))).ppid()
    listed = [{"address": f"0x{pid}", "pid": pid, "title": ""} for pid in (1, terminal)]
    focused = world.program(
        "hyprctl",
        f"""case "$*" in
        "-j clients") echo '{json.dumps(listed)}' ;;
        "-j activewindow") echo "{{\\"address\\": \\"$(cat "$0.log")\\"}}" ;;
        "dispatch focuswindow address:"*) echo "${{3#*:}}" >"$0.log" ;;
        esac""",
    )

    done = world.cli("attach", "api", env={"HYPRLAND_INSTANCE_SIGNATURE": "x"})

    assert "its terminal window was raised" in done.stdout and focused() == f"0x{terminal}\n"


def test_under_niri_its_window_is_focused_by_id(world):
    """Against a double of `niri msg`."""
    world.claude(name="api")
    world.viewer(world.shell("elsewhere"))
    terminal = psutil.Process(int(*clients(world))).ppid()

    def listed(focused):
        windows = [{"id": 1, "pid": None}, {"id": 7, "pid": terminal}]
        return json.dumps([w | {"title": None, "is_focused": w["id"] == focused} for w in windows])

    world.program(
        "niri",
        f"""case "$*" in
        "msg --json windows") [ -e "$0.log" ] && echo '{listed(7)}' || echo '{listed(1)}' ;;
        "msg action focus-window --id 7") touch "$0.log" ;;
        esac""",
    )

    done = world.cli("attach", "api", env={"NIRI_SOCKET": "x", "WAYLAND_DISPLAY": "x"})

    assert "its terminal window was raised" in done.stdout


def test_show_raises_a_plain_terminal(world, windows):
    windows("mine", "claude"), windows("front", "sleep 500")

    done = world.cli("attach", world.only_stand_in(None).set(say="hello").id)

    assert done.returncode == 0 and in_front(world) == "mine", done.stdout


def test_show_raises_kitty_with_the_sessions_tab_in_front(world, windows):
    kitty = Kitty(world).start("--title", "mine")
    claude = world.claude(pane=kitty.shell())
    kitty.shell(), windows("front", "sleep 500")

    done = world.cli("attach", claude.id)

    assert done.returncode == 0 and (in_front(world), kitty.focused()) == ("mine", claude.pane.id)


def test_show_raises_the_terminal_in_which_herdr_is_open(world, windows):
    claude = world.claude(pane=Herdr(world).start().shell())
    windows("mine", "bash -c 'exec -a herdr cat'")
    windows("another session", "bash -c 'HERDR_SESSION=other exec -a herdr cat'")

    done = world.cli("attach", claude.id)

    assert done.returncode == 0 and in_front(world) == "mine", done.stdout


EDITOR = """
import os, subprocess, sys, time
from Xlib import Xatom, display
server = display.Display()
for title in sys.argv[1:]:
    window = server.screen().root.create_window(300, 300, 200, 100, 0, 0)
    window.set_wm_name(title)
    window.change_property(server.intern_atom("_NET_WM_PID"), Xatom.CARDINAL, 32, [os.getpid()])
    window.map()
    server.sync()
outer, inner = os.openpty()
subprocess.Popen(["claude"], stdin=inner, stdout=inner, cwd="work/shop", start_new_session=True)
time.sleep(500)
"""


@pytest.mark.parametrize(
    ("titles", "raised"),
    [
        (["a.py - shop - Code", "shop.py - api - Code"], "a.py - shop - Code"),
        (["shop (Workspace) - Code", "shopping - Code"], "shop (Workspace) - Code"),
        (["a.py - shop - Code", "b.py - shop - Code"], None),
        (["api - Code", "web - Code"], None),
    ],
)
def test_show_follows_an_editors_link_only_in_the_right_window(world, windows, titles, raised):
    opened = world.program(
        "xdg-open", 'echo "$1 in $(xdotool getactivewindow getwindowname)" >"$0.log"'
    )
    asked = world.program("code")
    folder = world.folder("shop")
    world.spawn(sys.executable, "-c", EDITOR, *titles)
    claude = world.only_stand_in(None).set(entrypoint="claude-vscode", say="hello")
    until(lambda: in_front(world) == titles[-1], "the editor's windows")
    windows("front", "sleep 500")

    assert world.cli("attach", claude.id).returncode == 0

    if raised:
        link = f"vscode://anthropic.claude-code/open?session={claude.id}"
        assert (until(opened), asked()) == (f"{link} in {raised}\n", "")
    else:
        assert (opened(), until(asked)) == ("", f"{folder}\n")
    assert scan().sessions[0].turn == "idle"
