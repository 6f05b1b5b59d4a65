"""Everything that acts on a session. See "Adding an action" in docs/architecture.md."""
