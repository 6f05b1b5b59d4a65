"""From an observation to a verdict. Pure."""
