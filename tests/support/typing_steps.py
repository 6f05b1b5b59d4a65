from tray.actions import keystrokes


def before(monkeypatch, step, interfere):
    """Let something happen between the last look and a step of typing."""
    original = getattr(keystrokes, step)
    monkeypatch.setattr(keystrokes, step, lambda *a: (interfere(), original(*a))[1])
