import pytest

from support.world import until


def dropped(world, name="api"):
    return world.claude(name=name, link="dropped")


def checks_of(mac, *flags):
    return {check["name"]: check for check in mac.json("doctor", *flags)["checks"]}


@pytest.mark.parametrize("label", ["Reconnect", None])
def test_a_signed_python_has_buttons_and_a_click(world, mac, label):
    mac.python, claude = "signed", dropped(world)
    user = mac.start_tray()
    (buttons,) = until(user.notifications, "the notification").values()

    user.press(label)

    until(lambda: claude.connected, "the reconnect")
    assert buttons[0] == "Reconnect" and mac.scripted() == ""


@pytest.mark.parametrize("label", ["Reconnect", None])
def test_a_press_counts_before_macos_has_confirmed_the_notification(world, mac, label):
    mac.python, mac.answer = "signed", "slow"
    claude = dropped(world)
    user = mac.start_tray()
    until(user.notifications, "the notification")

    user.press(label)

    until(lambda: claude.connected, "the reconnect")


def test_a_signed_pythons_notification_is_withdrawn_when_all_is_well(world, mac):
    mac.python, claude = "signed", dropped(world)
    user = mac.start_tray()
    until(user.notifications, "the notification")

    claude.set(link="up")

    until(lambda: not user.notifications(), "it to be withdrawn")


@pytest.mark.parametrize("answer", ["denied", "failing", "unanswered"])
def test_what_notification_centre_refuses_goes_another_way(world, mac, answer):
    mac.python, mac.answer = "signed", answer
    dropped(world)

    user = mac.start_tray()

    until(lambda: "Reconnect is in the menu." in mac.scripted(), "osascript")
    assert user.notifications() == {}


def test_a_refused_notification_comes_once_it_is_allowed(world, mac):
    mac.python, mac.answer = "signed", "denied"
    tried = world.program("osascript", 'echo tried >>"$0.log"; exit 1')
    dropped(world)
    user = mac.start_tray()
    until(tried, "the refusal")

    user.decide("allowed")

    until(user.notifications, "the notification", 40)


@pytest.mark.parametrize("press", [("actionClicked", "Reconnect"), ("contentsClicked",)])
@pytest.mark.parametrize("python", ["bare", "unsigned"])
def test_alerter_has_buttons_and_a_click(world, mac, python, press):
    mac.python, claude = python, dropped(world)
    mac.install_alerter()
    mac.start_tray()
    (alert,) = until(mac.alerts, "the notification")

    mac.answer_alert(*press)

    until(lambda: claude.connected, "the reconnect")
    assert alert["actions"].split(",")[0] == "Reconnect" and alert["timeout"] > 60
    assert mac.scripted() == ""


@pytest.mark.parametrize("end", [("closed", "Reconnect"), ("timeout",), ("actionClicked", "No")])
def test_an_alert_that_ends_without_a_press_does_nothing(world, mac, end):
    claude = dropped(world)
    mac.install_alerter()
    user = mac.start_tray()

    mac.answer_alert(*end)
    until(lambda: not mac.alerts(), "it to go")

    assert mac.quit(user) == 0 and claude.keys_received() == b""


def test_an_alert_follows_who_is_left_and_goes_with_the_last(world, mac):
    first, second = dropped(world), dropped(world, "--web")
    mac.install_alerter()
    mac.start_tray()
    until(mac.alerts, "the notification")

    first.set(link="up")
    until(lambda: [one["title"][:5] for one in mac.alerts()] == ["--web"], mac.alerts)
    second.set(link="up")

    until(lambda: not mac.alerts(), "it to be withdrawn")


def test_an_alerter_that_fails_gives_way_to_osascript(world, mac):
    world.program("alerter", "exit 1")  # as one before version 26 does
    dropped(world)

    mac.start_tray()

    until(lambda: "Reconnect is in the menu." in mac.scripted(), "osascript")
    assert "too old" in checks_of(mac)["notifications"]["found"]


def test_osascript_gets_the_text_as_arguments(world, mac):
    name = '-e" & (do shell script "x")'
    dropped(world, name)

    mac.start_tray()

    script, _, arguments = until(lambda: "menu" in mac.scripted() and mac.scripted()).partition(
        "--"
    )
    assert name in arguments and "shell" not in script


@pytest.mark.parametrize(
    ("python", "answer", "has_alerter", "state", "found", "fix"),
    [
        ("signed", "allowed", False, "ok", "Notification Centre, with buttons", ""),
        ("signed", "denied", False, "warning", "osascript", "allow Python"),
        ("bare", "allowed", True, "ok", "alerter, with buttons", "python.org"),
        ("unsigned", "allowed", False, "warning", "osascript", "brew install vjeantet/tap/alerter"),
    ],
)
def test_doctor_names_the_way_and_a_better_one(mac, python, answer, has_alerter, state, found, fix):
    mac.python, mac.answer = python, answer
    if has_alerter:
        mac.install_alerter()

    check = checks_of(mac)["notifications"]

    assert check["state"] == state and found in check["found"] and fix in (check["fix"] or "")
    assert mac.scripted() == "" and mac.alerts() == []


@pytest.mark.parametrize(
    ("python", "status", "state"),
    [("signed", 1, "ok"), ("bare", 0, "warning"), ("bare", 1, "problem")],
)
def test_doctor_calls_its_test_sent_only_when_macos_says_so(world, mac, python, status, state):
    mac.python = python
    world.program("osascript", f"exit {status}")

    assert checks_of(mac, "--notify")["test notification"]["state"] == state


def test_doctors_test_through_alerter_leaves_nothing_behind(mac):
    mac.install_alerter()

    assert checks_of(mac, "--notify")["test notification"]["state"] == "warning"

    assert mac.scripted() == "" and mac.alerts() == []
