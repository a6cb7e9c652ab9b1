"""The former home of `scenarios.sweeps.small_cases`."""

from .scenarios.sweeps import small_cases as recipes

__all__ = ["recipes"]
