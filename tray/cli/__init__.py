"""This package is the command line. See docs/commands.md.

`root` is the entry point, and lists the module of each command. `common` has the options and output
that the commands share, `host_option` runs a command on another machine, and `tables` draws tables.
"""
