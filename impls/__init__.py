"""Things under test: our kernels, framework adapters, the C loader and the wrong kernels."""
