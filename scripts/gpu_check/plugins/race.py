"""Wrong: its blocks add to the total with no atomics."""

import faulty
from faulty import *  # noqa: F403


def l1_norm(x, out):
    faulty.add_magnitudes(x, out, atomic=False)
