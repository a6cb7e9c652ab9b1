"""The results format, and pure functions from it to each kind of report."""
