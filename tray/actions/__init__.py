"""Everything that acts on a session: look again, guard, act, verify, log."""
