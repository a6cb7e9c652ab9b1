"""Everything that Numba compiles. An edit to any file here renews every cached kernel."""
