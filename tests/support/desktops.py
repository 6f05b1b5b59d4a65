"""GNOME, KDE and sway with mako for a world. Each draws on Xvfb, where xdotool really clicks.

GNOME and KDE run as their users run them: under X11 on Debian 12, and under Wayland from Debian 13.
"""

import json
import math
import re
import shutil

from PIL import Image, ImageGrab, ImageOps, ImageStat

from support.desktop import DAEMON, WATCHER, Desktop, main_hue, start_bus
from support.world import need, until
from tray.terminal.windows.over_dbus import KWin

WIDTH, HEIGHT = 1366, 768
PLAIN = 52, 60, 72
SLOW = 90  # seconds for anything to be drawn without a graphics card
HAS_PLASMA_6 = bool(shutil.which("kded6"))
UNDER_WAYLAND = HAS_PLASMA_6


class FullDesktop(Desktop):
    name: str
    programs: tuple[str, ...]
    services = ()  # all that the bus may start
    icon_area: tuple[int, int, int, int]
    notification_area: tuple[int, int, int, int]

    def __init__(self, world):
        need("Xvfb", "xdotool", "dbus-daemon", "tesseract", *self.programs)
        super().__init__(world, f"{WIDTH}x{HEIGHT}")
        self.start_display()
        start_bus(world, "system-bus")
        self.start_bus(self.services)
        world.setenv(XDG_CURRENT_DESKTOP=self.name, XDG_SESSION_TYPE="x11")
        self.x_display = world.env["DISPLAY"]
        self.is_wayland = False

    def switch_to_wayland(self):
        """Give the programs that start from now on only the compositor that draws on Xvfb."""
        self.is_wayland = True
        variables = {"WAYLAND_DISPLAY": "wayland-0", "XDG_SESSION_TYPE": "wayland", "DISPLAY": ""}
        until((self.world.runtime / "wayland-0").exists, "the compositor", SLOW)
        self.world.setenv(**variables)
        self.world.run("dbus-update-activation-environment", *variables)

    def xdotool(self, *arguments):
        return self.world.run("xdotool", *arguments, env={"DISPLAY": self.x_display}).stdout.strip()

    def await_names(self, *names):
        until(lambda: all(map(self.is_served, names)), names, SLOW)

    def screenshot(self, box=None):
        return ImageGrab.grab(box, xdisplay=self.x_display)

    def colour(self):
        return main_hue(self.screenshot(self.icon_area))

    def turns(self, colour, seconds=SLOW):
        super().turns(colour, seconds)

    def point(self, x, y):
        """In two moves, since a jump is no motion."""
        self.xdotool(*f"mousemove {x - 2} {y} sleep 0.2 mousemove {x} {y} sleep 0.3".split())

    def click_at(self, x, y, button=1):
        self.point(x, y)
        self.xdotool("click", str(button))

    def click_icon(self, button=1):
        left, top = self.icon_area[:2]

        def middle():
            saturation = self.screenshot(self.icon_area).convert("HSV").getchannel("S")
            box = saturation.point(lambda value: 255 * (value > 150)).getbbox()
            return box and (left + box[0] + 6, top + (box[1] + box[3]) // 2)

        self.click_at(*until(middle, "the icon", SLOW), button)

    def read(self, area=(0, 0, WIDTH, HEIGHT)):
        """Each line of text in the area, with where it begins. What cannot be seen is not there."""
        grey = self.screenshot(area).convert("L")
        grey = grey.resize((grey.width * 3, grey.height * 3), Image.Resampling.LANCZOS)
        self.legible(grey).save(path := self.world.root / "reading.png")
        command = "tesseract", path, "-", "--psm", "11", "tsv"
        table = self.world.run(*command, env={"OMP_THREAD_LIMIT": "1"}).stdout
        lines = {}
        for row in (row.split("\t") for row in table.splitlines()[1:]):
            if row[-1].strip():
                place = (
                    area[0] + int(row[6]) // 3 + 10,
                    area[1] + (int(row[7]) + int(row[9]) // 2) // 3,
                )
                lines.setdefault(tuple(row[2:5]), (place, []))[1].append(row[-1])
        return [(" ".join(words), place) for place, words in lines.values()]

    def legible(self, grey):
        is_dark = ImageStat.Stat(grey).median[0] < 200
        return (ImageOps.invert(grey) if is_dark else grey).point(lambda value: 255 * (value > 110))

    def find(self, pattern, area):
        return next((at for line, at in self.read(area) if re.search(pattern, line)), None)

    def sees(self, pattern, area=None):
        area = area or self.notification_area
        return until(
            lambda: self.find(pattern, area), lambda: f"{pattern!r} in {self.read(area)}", SLOW
        )

    def click_text(self, pattern, area=None):
        """Click the text once it stands still. Plasma may draw a popup before it has placed it."""
        places = [self.sees(pattern, area)]

        def stands_still():
            places.append(self.sees(pattern, area))
            return math.dist(places[-2], places[-1]) < 4

        until(stands_still, lambda: f"{pattern!r} to stand still. It was at {places}", SLOW)
        self.click_at(*places[-1])

    def open_terminal(self, *command):
        """Returns its window, once that is in front and runs the command."""
        before, ready = self.window_in_front(), self.world.root / f"ready-{command[0]}"
        self.world.spawn(*self.terminal, "sh", "-c", f'touch {ready}; exec "$@"', "sh", *command)
        until(lambda: ready.exists() and self.window_in_front() != before, "the terminal", SLOW)
        return self.window_in_front()

    def scroll_down(self, steps):
        self.xdotool("click", "--repeat", str(steps), "--delay", "20", "5")

    def scroll_up(self, steps):
        self.xdotool("click", "--repeat", str(steps), "--delay", "20", "4")

    def window_in_front(self):
        return self.xdotool("getactivewindow")


class Gnome(FullDesktop):
    name, programs, terminal = "GNOME", ("gnome-shell", "gnome-terminal"), ("gnome-terminal", "--")
    services = ("ca.desrt.dconf", "org.gnome.Shell.Notifications", "org.gnome.Terminal")
    icon_area = WIDTH - 120, 0, WIDTH - 20, 32
    notification_area = WIDTH // 2 - 260, 34, WIDTH // 2 + 260, 300
    menu_area = WIDTH - 800, 34, WIDTH, HEIGHT

    def start(self, *, extension=True, wayland=UNDER_WAYLAND):
        for setting in (
            (
                "org.gnome.shell",
                "enabled-extensions",
                str(["ubuntu-appindicators@ubuntu.com"] * extension),
            ),
            ("org.gnome.shell", "welcome-dialog-last-shown-version", "'999'"),
            ("org.gnome.desktop.background", "picture-options", "'none'"),
            ("org.gnome.desktop.background", "primary-color", "'#4a4a4a'"),
            ("org.gnome.desktop.interface", "enable-animations", "false"),
        ):
            self.world.run("gsettings", "set", *setting)
        (data := self.world.home / ".local/share/gnome-shell").mkdir(parents=True, exist_ok=True)
        (data / "lock-warning-shown").touch()
        mode = ["--nested", "--wayland", "--no-x11", "--unsafe-mode"] if wayland else ["--x11"]
        size = {"MUTTER_DEBUG_DUMMY_MODE_SPECS": self.size}
        self.shell = self.world.spawn("gnome-shell", *mode, env=size)
        self.await_names(DAEMON, *[WATCHER] * extension)
        self.leave_the_overview()
        if wayland:
            self.switch_to_wayland()
            self.icon_area = WIDTH - 130, 0, WIDTH - 78, 32  # without the padlock of unsafe mode
        return self

    def window_in_front(self):
        if not self.is_wayland:
            return super().window_in_front()
        script = "global.display.focus_window?.get_id()"  # only --unsafe-mode answers this
        return self.call(
            "org.gnome.Shell", "/org/gnome/Shell", "org.gnome.Shell.Eval", "s", script
        )[1]

    def leave_the_overview(self):
        overview = "org.gnome.Shell", "/org/gnome/Shell", "org.freedesktop.DBus.Properties"
        name = "org.gnome.Shell", "OverviewActive"

        def has_left():
            self.xdotool("mousemove", "600", "400", "key", "Escape")
            return not self.call(*overview[:2], f"{overview[2]}.Get", "ss", *name)[0].value

        until(lambda: "GNOME Shell started" in self.shell.output(), "the shell", SLOW)
        until(has_left, "the overview to close", SLOW)


class Kde(FullDesktop):
    name, programs, terminal = (
        "KDE",
        ("plasmashell", "kwin_x11", "kwin_wayland", "konsole"),
        ("konsole", "-e"),
    )
    services = ("org.kde.ActivityManager", "org.kde.kglobalaccel")
    icon_area = WIDTH - 330, HEIGHT - 44, WIDTH - 130, HEIGHT
    notification_area = WIDTH - 500, HEIGHT - 400, WIDTH, HEIGHT - 44
    history_area = WIDTH - 500, 200, WIDTH, 450
    menu_area = 300, 0, WIDTH, HEIGHT

    def start(self):
        self.world.setenv(KDE_FULL_SESSION="true", KDE_SESSION_VERSION="6" if HAS_PLASMA_6 else "5")
        self.world.setenv(QT_QUICK_BACKEND="software")
        if HAS_PLASMA_6:
            self.world.setenv(XDG_MENU_PREFIX="plasma-")  # or it knows no launchers
        if UNDER_WAYLAND:
            options = (
                f"--width={WIDTH}",
                f"--height={HEIGHT}",
                "--no-lockscreen",
                "--socket=wayland-0",
            )
            self.world.spawn("kwin_wayland", f"--x11-display={self.x_display}", *options)
            self.switch_to_wayland()
        else:
            self.world.spawn("kwin_x11", env={"KWIN_COMPOSE": "N"})
        self.world.spawn("kded6" if HAS_PLASMA_6 else "kded5")
        self.world.spawn("plasmashell")
        self.await_names(WATCHER, DAEMON)
        Image.new("RGB", (WIDTH, HEIGHT), PLAIN).save(wallpaper := self.world.root / "plain.png")

        def is_plain():  # a photograph reads as text
            self.world.run("plasma-apply-wallpaperimage", wallpaper)
            return self.screenshot().getpixel((600, 300)) == PLAIN

        until(is_plain, "a plain wallpaper", SLOW)
        return self

    def window_in_front(self):
        if not self.is_wayland:
            return super().window_in_front()
        return next((window.id for window in KWin().windows() if window.has_focus), None)

    def arrow_beside_the_tray(self):
        """Return the arrow's place. That depends on today's date, which sets the clock's width."""
        gap = 8 if HAS_PLASMA_6 else 0  # its panel floats
        inside_the_panel = 0, HEIGHT - gap - 40, WIDTH - 2 * gap, HEIGHT - gap - 4
        panel = self.screenshot(inside_the_panel).convert("L")
        has_ink, _ = panel.point(lambda value: 255 * (value < 140)).getprojection()
        columns = "".join(map(str, has_ink))
        *_, arrow, _clock, _show_desktop = re.finditer(r"1(0{0,8}1)*", columns)
        return (arrow.start() + arrow.end()) // 2, HEIGHT - gap - 23

    def open_the_history(self):
        self.click_at(*self.arrow_beside_the_tray())
        x, y = self.sees("Status and Notifications", self.history_area)
        if HAS_PLASMA_6:
            self.click_text("Notifications", (x - 30, y + 20, WIDTH, HEIGHT - 44))
        else:
            self.click_at(x + 45, y + 70)
        self.sees("Do not disturb", self.history_area)

    def legible(self, grey):
        is_a_terminal = ImageStat.Stat(grey).median[0] < 45
        return super().legible(grey) if is_a_terminal else grey.point(lambda v: 255 * (v > 140))


class Sway(FullDesktop):
    name, programs, terminal = "sway", ("sway", "waybar", "mako", "foot"), ("foot",)
    icon_area = WIDTH - 32, 0, WIDTH, 30
    notification_area = WIDTH - 420, 30, WIDTH, 330
    menu_area = 300, 0, WIDTH, HEIGHT

    def start(self, modules=None):
        world, root = self.world, self.world.root
        (root / "sway").write_text(
            f"xwayland disable\nswaybg_command -\noutput * resolution {WIDTH}x{HEIGHT}\n"
        )
        bar = {"modules-right": [*(modules or ()), "tray"], "height": 30, **(modules or {})}
        (root / "bar").write_text(json.dumps(bar))
        (root / "style").write_text(
            "window#waybar { background: #222; color: #eee; } #tray { padding: 0 8px; }"
        )
        world.spawn(
            "sway", "-c", root / "sway", env={"WLR_BACKENDS": "x11", "WLR_RENDERER": "pixman"}
        )
        for variable, pattern in (("WAYLAND_DISPLAY", "wayland-?"), ("SWAYSOCK", "sway-ipc.*")):
            found = until(
                lambda pattern=pattern: next(world.runtime.glob(pattern), None), "sway", SLOW
            )
            world.setenv(**{variable: str(found)})
        world.setenv(XDG_SESSION_TYPE="wayland")
        world.spawn("waybar", "-c", root / "bar", "-s", root / "style")
        world.spawn("mako")
        self.await_names(WATCHER, DAEMON)
        return self

    def shown(self):
        method = "fr.emersion.Mako.ListNotifications"  # makoctl's output differs by release
        return len(self.call(DAEMON, "/fr/emersion/Mako", method)[0])

    def window_in_front(self):
        def focused(node):
            inner = (focused(child) for child in node["nodes"] + node["floating_nodes"])
            return node["id"] if node["focused"] else next(filter(None, inner), None)

        return focused(json.loads(self.world.run("swaymsg", "-rt", "get_tree").stdout))
