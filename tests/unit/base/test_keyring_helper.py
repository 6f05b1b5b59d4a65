from unittest import mock

import pytest
from keyring import errors

from tray.base import keyring_helper


@pytest.mark.linux_only("the Keychain does not tell a lock from other errors")
def test_a_read_that_fails_is_not_taken_for_a_locked_keyring(monkeypatch):
    backend = mock.Mock()
    backend.get_password.side_effect = errors.InitError("the collection cannot be opened")
    monkeypatch.setattr(keyring_helper, "_secret_service_backend", lambda _: backend)

    with pytest.raises(errors.InitError):
        keyring_helper._read_or_update({"account": "test", "may_prompt": False})
