"""Wrong: it leaves its last element unwritten."""

import faulty
from faulty import *  # noqa: F403


def hardtanh(x, out):
    faulty.clip(x, out, extra=-1)
