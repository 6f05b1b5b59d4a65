"""This package starts the user's shell with a claude-tray script as its first job, without typing.

The program that the job becomes gets the environment from the user's start-up files, and can be
suspended like any other job. `job` is claude-tray's side, `starter` runs inside the new shell, and
the files in `hooks/` make each kind of shell run it just before its first prompt.
"""
