"""What the scenarios expect of the tray, and the evidence that they leave."""

from .log import say
from .user import FLAGS, User

# The sessions that every scenario begins with. "done" has been closed with /exit.
PLACES = {"api": "work:0.0", "web": "work:1.0", "docs": "notes:0.0", "done": "work:2.0"}
KEPT = sorted(PLACES.keys() - {"done"})
OFFER_BUTTON = 1108, 155  # where xfce4-notifyd draws it


class Guest(User):
    failures = 0

    def check(self, holds, what, seen=""):
        self.failures += not holds
        say(f"{'ok  ' if holds else 'FAIL'} {what}{f': {seen}' if seen != '' else ''}")
        return holds

    def expect_icon(self):
        self.check(self.eventually(self.icon), "the icon appeared by itself")

    def expect_lost(self, lost=KEPT, closed=("done",)):
        now = self.status()
        seen = f"lost {now['lost']}, closed {now['closed']}, running {sorted(now['sessions'])}"
        return self.check((now["lost"], now["closed"]) == (lost, [*closed]), "status", seen)

    def expect_back(self, places=None):
        places = places or {name: PLACES[name] for name in KEPT}
        now = self.status()
        found = {name: one["position"] for name, one in now["sessions"].items()}
        if not self.check(found == places and not now["lost"], "each is in its place", found):
            say(self.sh("claude-tray log", check=False))
        lines = [self.sh(f"ps -ww -o args= {s['pid']}") for s in now["sessions"].values()]
        is_same = (f"--resume {s['id']} {FLAGS}" for s in now["sessions"].values())
        self.check(
            lines and all(map(str.endswith, lines, is_same)), "with its conversation and flags"
        )
        return now["sessions"]

    def expect_offer_and_resume(self, places=None, closed=("done",), earlier=0, by_mouse=False):
        """`earlier` is how many offers the scenario has already had."""
        self.expect_icon()
        self.eventually(lambda: self.offers()[earlier:], 20)
        self.expect_lost(sorted(places or KEPT), closed)
        self.sleep(1)  # for the offer to be drawn, which nothing announces
        self.screenshot("offer")
        before = len(self.notifications())
        if by_mouse:
            self.click(*OFFER_BUTTON)
        else:
            self.press("Resume all")
        report = self.eventually(
            lambda: [n for n in self.notifications()[before:] if "resumed" in n]
        )
        say(f"it reported {report}")
        sessions = self.expect_back(places)
        self.check(len(self.offers()[earlier:]) == 1, "one offer", self.offers()[earlier:])
        return sessions

    def keep_evidence(self):
        self.screenshot("end")
        for name, line in {
            "journal": "journalctl -o short-precise --no-hostname",
            "processes": "ps -eww -o pid,uid,unit:24,uunit:56,args | grep -v ' \\[.*\\]$'",
            "logs": "cd /home/user; tail -n 300 claude.log .local/state/claude-tray/tray.log "
            ".xsession-errors*; grep -A 5 member=Notify notifications.log; true",
            "ledger": "python3 -m sqlite3 /home/user/.local/state/claude-tray/store.sqlite "
            "'SELECT body FROM ledger UNION ALL SELECT body FROM log'",
        }.items():
            (self.folder / f"{name}.txt").write_text(self.sh(line, root=True, check=False))
