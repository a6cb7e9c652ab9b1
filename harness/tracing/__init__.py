"""A PyTorch function or module as the spec.

PyTorch runs in a process of its own, the tracer, which learns what calls the reference accepts and
records it as ATen operators. A judge gets only that plain data, and lowers it to a formula.
"""
