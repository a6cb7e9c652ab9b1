"""The benchmark: timing any plug-ins side by side, and checking what was timed."""
