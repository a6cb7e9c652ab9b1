"""Faults of the library's operators, each one edit of a starter kernel."""
