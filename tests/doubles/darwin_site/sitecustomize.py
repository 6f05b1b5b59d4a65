"""With this folder on PYTHONPATH, every Python starts on the mock of a Mac."""

import os
import sys

sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
from doubles import darwin

sys.path.pop()
if darwin.is_on():
    darwin.install()
