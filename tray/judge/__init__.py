"""This package decides what state a session is in, from its `Observation` alone. It does no I/O.

`facts` works out the link and the activity, `rules` turns them into a verdict, and `turns` works
out the turn. `safety` decides whether typing is safe. `describe` builds the `Session` to show.
"""
