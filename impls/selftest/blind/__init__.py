"""Wrong kernels written without sight of the case generators.

Every module here is loaded, and what it declares with `catalogue.fault` is marked as blind.
"""
