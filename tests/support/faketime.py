"""The variables that Python needs to run under libfaketime."""

from pathlib import Path

WORKING_SLEEP = {"PYTHONPATH": str(Path(__file__).parents[1] / "doubles/faketime_site")}
