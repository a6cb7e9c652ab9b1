"""The files that `opconform new` and `opconform header` write."""
