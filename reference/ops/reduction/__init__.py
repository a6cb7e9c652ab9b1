"""Sums, extremes, scans and selections along an axis."""
