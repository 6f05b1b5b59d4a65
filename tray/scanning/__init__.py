"""Looking at this machine, once or on a schedule.

Not `scan`: importing a package of that name would replace the public function `tray.scan`.
"""
