"""With this folder on PYTHONPATH, every Python starts on the mock of a Mac."""

import os
import sys

sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
from doubles import macos_system

sys.path.pop()
if macos_system.is_on():
    macos_system.install()
