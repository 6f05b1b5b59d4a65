"""When to notify, and what to say."""
