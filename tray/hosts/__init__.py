"""This package watches and drives other machines through the system's OpenSSH.

`registry` lists the hosts, and `ssh` runs the ssh process. `commands` runs one command on a host,
`watch` keeps a stream open to each host, and `answers` parses what both receive. `status` scans all
machines once, and `dispatch` sends a button press to the right machine. See docs/hosts.md.
"""
