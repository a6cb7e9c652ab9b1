"""Everything that Numba compiles. Its modules import only one another, as `from .x import y`."""
