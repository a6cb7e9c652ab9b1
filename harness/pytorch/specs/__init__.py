"""A reader for each form of spec. Each gives a `Reference`."""
