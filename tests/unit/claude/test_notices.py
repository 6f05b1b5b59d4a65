"""Each Remote Control notice in Claude Code 2.1.358 with its verdict, and those of 2.1.150."""

from dataclasses import replace

import pytest

from support import captures
from tray import classify
from tray.model import HomeState

AGAIN = " — run /remote-control to reconnect"


def cut_off(*causes, advice=""):
    return [f"Remote Control disconnected — {cause}{advice}" for cause in causes]


CLOSED = [
    "no close code received",
    "the session worker registration went stale — no active worker holds it (code 4090)",
    "this session moved to another region with its organization (code 4090)",
    "transport init failed (code 4091)",
    "connection dropped — no close reason from server (code 4092)",
    "presence heartbeats to the server kept failing (code 4093)",
    "worker credential expired or rejected (code 4094)",
    "auth token expired (code 401)",
    "server rejected connection (code 403)",
    "session not found on server (code 404)",
    "server rejected the connection handshake (code 1002)",
    "session expired or not found on server (code 4001)",
    "server rejected credentials (code 4003)",
]
HELD = [
    "another connection took over this session (usually another device or Claude Code session) — "
    "this device is standing down (code 4090)",
    "this session was ended or archived from another device or app (code 4090)",
    "the server no longer reports this session — it may have been deleted from another device or "
    "app (code 4090)",
    "this connection is no longer the active worker for the session (code 4090)",
]
OTHER_ACCOUNT = cut_off(
    "signed-in claude.ai account or organization changed on this machine — run /remote-control to "
    "start a session for the current account, or /login to switch back, then /remote-control",
    "Remote Control stopped — the app running this session is now signed in to a different Claude "
    "account",
    "Remote Control stopped — the app running this session is signed out of Claude. Sign in there, "
    "then turn Remote Control back on",
)
NOTICES = {
    "reconnectable": [
        *cut_off(*(f"Transport closed: {why}" for why in CLOSED), advice=AGAIN),
        *cut_off(
            "Transport recovery exhausted (code 4092)",
            "Transport setup failed: fetch failed",
            "Session creation failed (server 500) — see debug log",
            "Session teleported to cloud",
            "Remote Control credentials unavailable",
            "Remote Control could not attach: the session's record could not be read.",
            "Remote Control could not verify the signed-in account",
            "the connection to the Remote Control server kept dropping after each reconnect",
            "the connection to the Remote Control server dropped more than 72 times in 24 hours",
            "session id contains unsupported characters — check the --session-id value",
            advice=AGAIN,
        ),
        *cut_off(
            "Remote Control server rejected the request (HTTP 400) — run /remote-control to retry",
            "Previous session is unavailable — run /remote-control to start a new one",
            "Trusted devices now required — run /remote-control to start a new session",
            "Couldn't verify your organization's Remote Control policy. Retry, or run "
            "`claude doctor` for details.",
        ),
        "Remote Control disconnected: it was connected to a session with a share link, and this "
        "terminal is moving to another conversation. Run /remote-control to connect again.",
        "/remote-control is no longer active. Run /remote-control to start a new session.",
        "Remote Control disconnected: Transport closed (code 4092)",
        "Remote Control disconnected: Transport recovery exhausted (code 401)",
        "Remote Control failed to connect: Session creation failed — see debug log",
        "Remote Control failed to connect. Run /remote-control to retry.",
    ],
    "held_elsewhere": [
        *cut_off(*HELD),
        *cut_off(*(f"Transport closed: {why}" for why in HELD), advice=AGAIN),
        "Remote Control not started here · another Claude Code on this machine already has Remote "
        "Control for this conversation · run /remote-control to move it to this terminal",
        "Remote Control disconnected: Transport closed (code 4090)",
    ],
    "locked_out": [
        *cut_off(
            "disabled after repeated failures · restart to retry",
            "Remote Control got an unexpected server response — try again after updating "
            "Claude Code",
            "run `claude update` to upgrade",
        ),
        "Remote Control is not available until you restart Claude Code because this session used "
        "an organization sign-in.",
        "Remote Control failed to connect: disabled after repeated failures this session",
    ],
    "needs_login": [
        *OTHER_ACCOUNT,
        *cut_off(
            "/login",
            "Claude.ai login expired — run /login, then /remote-control",
            "Claude.ai login expired — run /login to restore Remote Control",
            "Claude.ai login was rejected — run /login, then /remote-control",
            "OAuth token unavailable — run /login to restore Remote Control",
            "OAuth token refresh failed — run /login to re-authenticate",
            "Signed out of Claude — run /login, then /remote-control",
            "JWT refresh failed: no OAuth token — run /login",
            "session expired for trusted-device check — run /login to re-authenticate",
            "Transport recovery exhausted (worker credential failures) — run /login to restore "
            "Remote Control",
            "Your organization requires Trusted Devices for Remote Control, but this device is not "
            "enrolled. Please run `/login` in Claude Code to enroll this device.",
        ),
    ],
    "local_only": [
        "Remote Control is disabled by your organization's policy.",
        "Remote Control was turned off by your organization's policy.",
        "Remote Control was turned off because this session now uses an organization sign-in.",
        "Remote Control isn't enabled for this account.",
        "Remote Control is only available when using Claude via api.anthropic.com.",
        "Remote Control is not available inside a cloud session.",
        "Remote Control needs a claude.ai login.",
        "Remote Control requires a full-scope login token.",
        "Remote Control requires claude.ai subscription auth.",
        "Remote Control requires feature-flag evaluation, which is unavailable in this "
        "environment.",
        "Remote Control cannot start (token_scope_limited).",
        "/remote-control needs a Claude subscription. This session uses ANTHROPIC_API_KEY instead.",
        "Remote Control failed to connect: disabled by your organization's policy",
    ],
}
ASIDES = [
    "Remote Control ignored a message that arrived without a valid device signature.",
    "Remote Control is rejecting a burst of unsigned remote activity.",
    "Remote Control doesn’t show this conversation’s earlier messages on your other devices.",
]


def after(text, name="358-rc-dropped-403-autostart-settled", **fields):
    capture = captures.load(name)
    last = [r for r in capture["transcript"] if r.get("subtype") == "informational"][-1]
    capture["transcript"].append(last | {"content": text} | fields)
    return captures.observation(capture)


@pytest.mark.parametrize(
    ("verdict", "text"), [(verdict, text) for verdict, texts in NOTICES.items() for text in texts]
)
def test_a_notice_has_its_verdict(verdict, text):
    assert classify(after(text)).verdict == verdict


@pytest.mark.parametrize("text", ASIDES)
def test_one_that_is_not_about_the_link_changes_nothing(text):
    assert classify(after(text)).verdict == "reconnectable"
    assert classify(after(text, "358-rc-held-superseded-settled")).verdict == "held_elsewhere"


def test_the_last_line_of_a_teleport_is_a_notice():
    said = "/remote-control is no longer active. Run /remote-control to start a new session."
    output = f"<local-command-stdout>Session now in the cloud: URL\n{said}</local-command-stdout>"

    judgement = classify(after(output, subtype="local_command"))

    assert (judgement.verdict, judgement.evidence) == ("reconnectable", said)


@pytest.mark.parametrize("text", OTHER_ACCOUNT)
def test_a_login_elsewhere_never_reconnects_a_session_to_another_account(text):
    seen = after(text)

    assert (
        classify(replace(seen, home_state=HomeState(signed_in_at=seen.now))).verdict
        == "needs_login"
    )
