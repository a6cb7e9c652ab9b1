"""Calling the kernel under test, in this process or in a worker."""
