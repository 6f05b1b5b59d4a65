"""The real code of release 0.1.0 at one end of the connection, and today's at the other."""

import json
import shutil

import pytest
from contract.release import install_the_release

from support.world import TRAY, until
from tray.actions.offers import Request, offered
from tray.base.waiting import Cancel
from tray.hosts import pressing
from tray.hosts.survey import survey
from tray.scanning.machine import Machine

BOX = "--host", "box"


class TestWithAnOldHost:
    @pytest.fixture(autouse=True)
    def old(self, server):
        return install_the_release(server)

    def lose(self, server, old, **state):
        claude = server.claude(**state)
        server.run(old, "status")
        server.reboot()
        server.start_sshd()
        return claude

    def test_what_it_lacks_asks_for_an_update_and_nothing_is_done(self, world, server, old):
        self.lose(server, old, name="api", say="WORK 600")
        locked = server.claude(name="locked", say="hello", link="locked")
        lines = {
            "continue --apply": "continue",
            "wait locked --json": "wait",
            "cancel-reconnect": "cancel-reconnect",
            "quit": "quit",
            "resume --apply --continue": "--continue",
            "resume --apply --force api": "--force",
            "resume --apply --in-tmux": "--in-tmux",
            "restart --apply --with-its-flags": "--with-its-flags",
        }

        for line, word in lines.items():
            done = world.cli(*line.split(), *BOX)
            said = f"claude-tray: update claude-tray on box: it has no `{word}`, and did nothing\n"
            assert (done.returncode, done.stdout, done.stderr) == (1, "", said)
        asking = world.in_terminal(TRAY, "resume", "--guess", "--apply", "--continue", *BOX)

        assert asking.wait(30) == 2 and "update claude-tray on box" in asking.output()
        assert [file["pid"] for file in server.session_files().values()] == [locked.pid]

    def test_the_tray_offers_only_what_it_can_do_and_each_is_done(self, world, server, old):
        world.configure("continue_interrupted = true")
        self.lose(server, old, name="cut", say="WORK 600")
        server.bind()
        for link in ("dropped", "held", "locked"):
            server.claude(name=link, say="hello", link=link)
        server.claude(name="asks", link="dropped", question="Go?")
        now = survey(Machine())
        subjects = {one.name: one for one in (*now.sessions, *now.lost)}

        assert {name: [a.label for a in offered(one)] for name, one in subjects.items()} == {
            "dropped": ["Reconnect", "Show"],
            "held": ["Take back", "Show"],
            "locked": ["Restart", "Show"],
            "asks": ["Show"],
            "cut": ["Resume", "Dismiss"],
        }
        for one in (subjects[name] for name in ("dropped", "held", "locked", "cut")):
            (outcome,) = pressing.press(Machine(), Request(offered(one)[0], (one,)), Cancel())
            assert outcome.result == "done", outcome

    def test_what_needs_only_its_status_works(self, world, server):
        asking = server.claude(name="api", question="Go?")
        bar = world.spawn(TRAY, "watch", "--format", "line", *BOX)

        until(lambda: bar.output().endswith("1 needs you\n"), bar.output)
        assert "api is on box" in world.cli("read", "api").stderr
        assert world.cli("mute", "api", *BOX).stdout == "api (box · work:0) is muted.\n"
        world.in_terminal(TRAY, "next")
        until(lambda: server.viewed() == [asking.pane.id], "the client")

    def test_reconnect_works_beside_a_tray_that_could_keep_it_pending(self, world, server):
        claude = server.claude(link="dropped")
        world.start_tray()

        done = world.cli("reconnect", "--apply", *BOX)

        assert (done.returncode, done.stderr, claude.connected) == (0, "", True)


class TestWithAnOldLaptop:
    @pytest.fixture
    def old(self, world, server):
        return install_the_release(world)

    def test_it_reads_the_stream_and_every_answer(self, world, server, old):
        server.claude(name="lost", say="WORK 600")
        server.come_back()
        server.bind()
        server.claude(name="api", say="hello", link="dropped")
        stream = world.spawn(old, "watch", "--json", *BOX)
        until(lambda: '"api"' in stream.output() and stream.output().endswith("\n"), stream.output)

        for line in (stream.output().splitlines()[-1], world.run(old, "status", "--json").stdout):
            now = json.loads(line)
            assert [one["name"] for one in now["sessions"] + now["lost"]] == ["api", "lost"]
            assert (now["worst"], now["blind_spots"]) == ("reconnectable", [])
        for line in (
            *("explain api", "read api", "show api", "reconnect --apply", "send api hi --wait"),
            *("sessions", "history", "log", "up api", "restart api", "resume", "dismiss"),
        ):
            done = world.run(old, *line.split(), "--json", *BOX)
            assert (done.returncode, json.loads(done.stdout)["format"]) == (0, 1), line

    def test_its_resume_all_brings_back_none_that_is_held_back(self, world, server, old, desktop):
        worktree = "repo/.claude/worktrees/fix"
        free = server.claude(say="hello")
        server.claude(prefix=["env", "ANTHROPIC_AUTH_TOKEN=placeholder"], say="hello")
        server.claude("--remote-control", say="hello", link="held")
        homeless = server.claude(folder=worktree, say="hello")
        server.come_back()
        shutil.rmtree(server.folder(worktree))
        sent = desktop.listen()
        world.spawn(old, "run")
        until(desktop.shown, "the offer")

        desktop.press("Resume all")

        until(lambda: "of 4 sessions resumed" in "".join(sent()), sent, 60)
        assert list(server.session_files()) == [free.id] and "held back" in sent()[-1]
        assert world.run(old, "resume", homeless.id, "--apply", *BOX).returncode == 0

    def test_nothing_is_left_pending_that_it_would_never_do(self, world, server, old):
        server.claude(link="dropped", status="busy")

        done = world.run(old, "reconnect", "--apply", *BOX)

        assert "it is busy" in done.stdout and not server.json("status")["sessions"][0]["pending"]
