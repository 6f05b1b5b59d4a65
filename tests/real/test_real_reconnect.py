import pytest

from support.world import until
from tray import revive, scan


@pytest.mark.quick
def test_the_main_job_on_a_real_desktop(world, real, desktop):
    pane = real.start("--remote-control")
    world.start_tray()
    desktop.turns("green")

    real.drop(pane)
    desktop.reconnect_from_the_notification()

    until(lambda: real.connected(pane), "the reconnect")


def test_of_four_sessions_only_the_right_one_is_reconnected(world, real):
    dropped, drafting = real.start("--remote-control"), real.start("--remote-control")
    asking, local = real.start("--remote-control", "--permission-mode", "default"), real.start()
    real.drop(dropped, drafting, asking)
    drafting.keys("-l", "yes, port it")
    real.say(asking, "RUN touch approved")
    until(lambda: real.file(asking)["status"] == "waiting", "the permission dialog")

    outcomes = revive(apply=True)

    results = sorted(outcome.result for outcome in outcomes)
    assert results == ["done", "refused", "refused", "skipped"], "\n".join(
        [*(outcome.message for outcome in outcomes), dropped.screen()]
    )
    assert [real.connected(p) for p in (dropped, drafting, asking, local)] == [True] + [False] * 3
    assert "❯\xa0yes, port it\n" in drafting.screen()
    assert "touch approved" in next(s.detail for s in scan().sessions if s.pane == asking.id)
    assert real.service.prompts == ["RUN touch approved"]


def test_a_session_at_the_trust_prompt_is_found(world, real):
    pane = world.shell()
    pane.say("cd ~ && mkdir new && cd new && claude")

    until(lambda: scan().worst == "needs_trust", "the verdict", 60)


def test_a_long_outage_ends_reconnected_and_never_locked_out(world, real):
    pane = real.start("--remote-control")
    real.drop(pane, then="down")
    world.configure("auto_reconnect = true")
    world.start_tray()
    until(lambda: scan().worst == "reconnectable", lambda: (scan(), pane.screen()))

    # As many tries as an outage of hours would bring. Three real ones would lock it out.
    refusals = [revive(apply=True, automatic=True)[0].refusal for _ in range(20)]
    assert all("no reconnect was tried" in refusal for refusal in refusals)
    real.service.mode = "ok"

    until(lambda: real.connected(pane), "the reconnect", 60)
    until(lambda: [entry["result"] for entry in world.json("log")["entries"]] == ["done"])


def test_the_post_mortem_of_a_real_transcript(world, real):
    pane = real.start("--dangerously-skip-permissions")
    real.say(pane, "RUN echo oops; exit 3")
    session_id = real.file(pane)["sessionId"]
    until(lambda: "Lab reply" in world.cli("show", session_id).stdout, "the reply")

    found = world.json("show", session_id)

    assert (found["command"], found["exit_code"]) == ("echo oops; exit 3", 3)
    assert "oops" in found["result_tail"]
    assert world.json("sessions")["sessions"][0]["turns"] == 1
