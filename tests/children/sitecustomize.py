"""Runs at the start of each Python program that a test starts, since conftest.py puts it on the path.

Those programs mostly import and exit, and the garbage collector would take a quarter of their time.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
