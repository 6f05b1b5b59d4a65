"""The shutdown that other tests rely on."""

import signal

from support.world import until


def test_no_shell_sees_its_job_stop_during_a_shutdown(world):
    statuses = world.home / "statuses"
    statuses.touch()
    for pane in [world.shell() for _ in range(10)]:
        pane.say(f"trap '' HUP; sleep 600; echo $? >>{statuses}; exit")
        until(lambda pane=pane: pane.get("pane_current_command") == "sleep", "the job")

    world.reboot(signal.SIGTERM)

    assert set(statuses.read_text().split()) == {str(128 + signal.SIGTERM)}
