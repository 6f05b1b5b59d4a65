"""Other machines, through the system's OpenSSH. See docs/hosts.md."""
