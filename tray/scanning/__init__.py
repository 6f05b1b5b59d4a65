"""This package scans the sessions of this machine, once or on a schedule.

`machine` runs a scan: `find_sessions` finds the processes, `read_session` observes each of them,
and `judging` turns the observations into sessions. `scanner` decides when to scan.

The package is not called `scan`, since importing it would replace the public function `tray.scan`.
"""
