"""The operators: their kernels, and the functions that launch them."""
