"""Wrong: hardtanh of three elements writes to an address that cannot exist. l1_norm is right."""

import faulty
from faulty import *  # noqa: F403


def hardtanh(x, out):
    faulty.clip(x, out, shift=1 << 58 if x.numel() == 3 else 0)


def l1_norm(x, out):
    faulty.add_magnitudes(x, out)
