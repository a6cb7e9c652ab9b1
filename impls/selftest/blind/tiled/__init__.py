"""Faults of tiled kernels. Each has one dtype, as a catch in float32 says little about 16 bits."""
