"""Wrong: it reads one element past its input."""

import faulty
from faulty import *  # noqa: F403


def l1_norm(x, out):
    faulty.add_magnitudes(x, out, extra=1)
