"""Covers a folder with a FUSE mount whose server never answers, as a dead sshfs does.

It runs in namespaces of its own. The first line on stdin mounts, and the second unmounts.
"""

import ctypes
import os
import sys

LAZILY = 2
libc, folder = ctypes.CDLL(None, use_errno=True), os.fsencode(sys.argv[1])
print("ready", flush=True)

input()
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
if libc.mount(b"dead", folder, b"fuse", 0, options.encode()):
    sys.exit(os.strerror(ctypes.get_errno()))
print("mounted", flush=True)

input()
libc.umount2(folder, LAZILY)
os.close(device)
print("unmounted", flush=True)
input()
