"""`wait` succeeds only once a turn has ended with a reply."""

import json
from datetime import UTC, datetime

import pytest

from support.world import TRAY, until


def write(claude, role, content, **more):
    record = {"type": role, "timestamp": datetime.now(UTC).isoformat(), **more}
    with claude.transcript.open("a") as transcript:
        transcript.write(json.dumps(record | {"message": {"content": content}}) + "\n")


@pytest.mark.quick
def test_send_and_then_wait_gives_the_reply_to_that_prompt(world, there):
    claude = there.claude(name="api", say="hello")
    host = [] if there is world else ["--host", "box"]
    assert world.cli("send", "api", "WORK 3", *host).returncode == 0

    done = world.cli("wait", "api", *host)

    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Stand-in reply.")
    assert claude.transcript.read_text().count("Stand-in reply.") == 2


def test_a_turn_that_is_over_already_counts(world):
    world.claude(name="api", say="hello")

    waited = world.json("wait", "api")

    assert (waited["outcomes"][0]["result"], waited["reply"]) == ("done", "Stand-in reply.")


ENDINGS = {
    "API Error: 500": lambda c: write(c, "assistant", "API Error: 500", isApiErrorMessage=True),
    "stopped before it replied": lambda claude: write(
        claude, "user", "[Request interrupted by user]"
    ),
    "its turn was stopped": lambda claude: None,
    "another conversation": lambda claude: claude.pane.say("/clear"),
    "it stopped before it had replied": lambda claude: claude.kill(),
}


@pytest.mark.parametrize("said", ENDINGS)
def test_any_other_ending_fails_though_an_earlier_turn_had_a_reply(world, said):
    claude = world.claude(name="api", say="hello").set(say="RUN make")
    waiting = world.spawn(TRAY, "wait", "api")
    until(lambda: "The session needs you: Run: make" in waiting.output(), waiting.output)

    claude.set(question="")
    ENDINGS[said](claude)

    assert waiting.wait(30) == 1 and said in waiting.output()


def test_a_dialog_does_not_end_the_turn(world):
    claude = world.claude(name="api", say="RUN make")
    timed_out = world.cli("wait", "api", "--timeout", "1")
    assert timed_out.returncode == 1 and "had not ended after 1 s" in timed_out.stdout
    waiting = world.spawn(TRAY, "wait", "api")
    until(lambda: "The session needs you" in waiting.output(), waiting.output)

    claude.set(question="")
    write(claude, "assistant", "Built.")

    assert waiting.wait(30) == 0 and waiting.output().endswith("Built.\n")


@pytest.mark.parametrize(
    ("target", "said"),
    [("fresh", "has had no prompt"), ("dead", "nothing to wait for"), ("nobody", "no session")],
)
def test_with_no_turn_to_wait_for_it_fails(world, target, said):
    world.claude(name="fresh")
    dead = world.claude(name="dead", say="hello")
    world.cli("status")
    dead.kill()

    done = world.cli("wait", target)

    assert done.returncode == 1 and said in done.stdout
