"""How every peer is timed; `cargo xtask bench` times cfk-gpu by the same rule."""

import ctypes
import sys
import time
from collections.abc import Callable

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def fastest(work: Callable[[], object]) -> float:
    """The seconds of the fastest run, after a first run and two or more that fill two seconds."""
    if sys.platform == "linux":  # keep freed memory, so that page faults are not what is timed
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds[1:]) < 2:
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
