import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.world import until
from tray import revive, scan


@pytest.fixture
def service(world):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, dict(self.headers)))
            self.send_response(server.status)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.status = [], 200
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.configure(f'auto_reconnect = true\nprobe_url = "{server.url}/hello"')
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("status", [503, 302, 407])
def test_no_attempt_is_spent_until_the_service_answers(world, service, status):
    claude, service.status = world.claude(link="dropped"), status

    (outcome,) = revive(apply=True, automatic=True)
    assert "no reconnect was tried" in outcome.refusal and claude.keys_received() == b""

    service.status = 401
    assert revive(apply=True, automatic=True)[0].ok and claude.connected
    assert not {"Authorization", "Cookie"} & service.requests[-1][1].keys()


def test_the_probe_goes_through_the_proxy(world, service):
    world.configure('probe_url = "http://127.0.0.1:9/hello"')
    world.setenv(http_proxy=service.url)
    world.claude(link="dropped")

    assert revive(apply=True, automatic=True)[0].ok
    assert [path for path, _ in service.requests] == ["http://127.0.0.1:9/hello"]


def test_there_is_no_request_unless_an_attempt_is_due(world, service):
    world.claude(link="up"), world.claude(link="held"), world.claude(link="dropped", box="x")

    revive(apply=True, automatic=True)

    assert service.requests == []


@pytest.mark.parametrize(
    ("taken", "free"), [({"box": "x"}, {"box": ""}), ({"status": "busy"}, {"status": "idle"})]
)
@pytest.mark.quick
def test_a_session_is_reconnected_once_it_is_free(world, service, taken, free):
    claude, other = world.claude(link="dropped", **taken), world.claude(link="dropped")
    world.start_tray()
    until(lambda: other.connected, "the free one")
    assert claude.keys_received() == b""

    claude.set(**free)

    until(lambda: claude.connected, "the reconnect")


def test_a_failed_attempt_is_not_repeated_within_the_interval(world, service):
    (world.home / "stand-in/service-down").touch()
    claude = world.claude(link="dropped")
    assert revive(apply=True, automatic=True)[0].result == "failed"

    until(lambda: scan().worst == "reconnectable")

    assert "try again in" in revive(apply=True, automatic=True)[0].refusal
    assert len(claude.enters()) == 1


@pytest.mark.macos
def test_on_alert_gets_the_event_as_json_and_no_shell_sees_it(world):
    received = world.program("to-phone", 'cat >>"$0.tmp"; mv "$0.tmp" "$0.log"')
    world.configure('on_alert = ["to-phone"]')
    claude = world.claude(name="$(touch x)", question="Run `id`?")
    world.start_tray()

    event = json.loads(until(received, "the event"))

    assert (event["event"], event["sessions"][0]["id"]) == ("needs_human", claude.id)
    assert "$(touch x)" in event["title"] and "Run `id`?" in event["body"]


def test_an_on_alert_that_fails_is_reported(world):
    world.program("to-phone", "echo no route >&2; exit 7")
    world.configure('on_alert = ["to-phone"]')
    world.claude(link="dropped")

    tray = world.start_tray()

    until(lambda: "exit status 7 no route" in tray.output(), tray.output)


def test_a_notification_waits_while_the_user_is_in_the_pane_but_on_alert_does_not(world):
    received = world.program("to-phone", 'cat >>"$0.log"')
    world.configure('on_alert = ["to-phone"]')
    claude = world.claude(name="watched", question="Go?")
    world.in_terminal("tmux", "attach").stdin.write(b"x")
    until(claude.keys_received, "the user's key")
    tray = world.start_tray()
    until(received, "the event")
    assert "waiting for you" not in tray.output()

    world.tmux("detach-client", "-s", "work")

    until(lambda: "watched (work:0) is waiting for you" in tray.output())


def test_a_crash_notification_says_what_it_was_doing(world):
    claude = world.claude(say="RUN make deploy")
    scan()
    claude.kill()

    tray = world.start_tray()

    until(lambda: "It was running Bash: make deploy" in tray.output(), tray.output)


def test_a_release_that_cannot_be_read_is_mentioned_once(world):
    claude = world.claude()
    claude.path.write_text(json.dumps(claude.file | {"version": "9.0.0", "status": "dreaming"}))

    tray = world.start_tray()

    until(lambda: "cannot read Claude Code 9.0.0" in tray.output())
    assert "--save" in tray.output() and tray.output().count("cannot read") == 1
