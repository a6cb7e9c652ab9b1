"""Judging a kernel against a PyTorch reference, which is run as it is.

Each folder may import only those before it: oracle, learning, cases, kernels, specs, judging.
"""
