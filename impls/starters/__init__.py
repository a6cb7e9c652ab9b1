"""Plain kernels that `opconform new` copies into a user's first plug-in. They pass `core`."""
