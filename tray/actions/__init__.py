"""This package holds everything that acts on a session, such as Reconnect and Resume.

Start with `action.py`, which defines the shape of an action, and `runner.py`, which runs one.
"""
