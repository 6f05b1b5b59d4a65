"""The Keychain's prompt, which only the mock can answer. tests/live has the rest of the keyring."""

from doubles import macos_system

from support.resuming import results
from support.world import until
from tray import restore


def test_resume_goes_on_once_the_user_has_unlocked_the_keychain(world, keyring):
    claude = world.claude("--append-system-prompt", "the password is PLANT", say="hello")
    world.start_tray()
    until(lambda: claude.id in world.ledger(), "the record")
    until(lambda: world.ledger()[claude.id].launch.in_keyring, "the Keychain to have it")
    world.reboot()
    macos_system.change(keychain="locked", user_unlocks=True)

    assert results(restore(apply=True)) == ["done"]

    assert "the password is PLANT" in world.find(claude.id).arguments
