"""This package starts Claude Code in a pane, for Resume, Restart and `up`.

`plan.py` says what to start, `places.py` where, and `environment.py` with which variables.
`idle_shell.py` proves that a shell is unused, `pane.py` makes the pane, and `start.py` takes the
steps. `shared.py` holds what the sessions of one Resume have in common.
"""
