"""The kinds of warning and blind spot. They are strings, since a Snapshot has them as such."""


class StandingWarning(str):
    """It holds until its cause is mended, and is then withdrawn."""


class PassingWarning(str):
    """It tells of something that is over, so it is in one snapshot only, and is not withdrawn."""


class NoNetwork(str):
    """This machine's blind spot, which is told of in place of each session's trouble."""


class OpenTwice(StandingWarning):
    """Of a conversation that more than one process is in."""
