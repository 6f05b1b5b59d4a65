"""This package starts Claude Code in a pane, for Resume, Restart and `up`.

`plan.py` says what to start, `pane.py` where, and `environment.py` with which variables.
`idle_shell.py` proves that a shell is unused, and `start.py` takes the steps.
"""
