"""The former name of `earlier`."""

from .earlier import EarlierCall as Twin
from .earlier import accepted, of_valid, refused

__all__ = ["Twin", "accepted", "of_valid", "refused"]
