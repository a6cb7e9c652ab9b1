"""Functions of each element. Their last axis has a name, so that ACCEPTS can limit it."""
