"""The kinds of warning. They are strings, since `Snapshot.warnings` is public as such."""


class StandingWarning(str):
    """It holds until its cause is mended, and is then withdrawn."""


class PassingWarning(str):
    """It tells of something that is over, so it is in one snapshot only, and is not withdrawn."""
