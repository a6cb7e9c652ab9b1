"""Wrong kernels, each a right one with one step swapped. Every module here is loaded."""
