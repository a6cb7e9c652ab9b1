"""Steps that update their arguments in place."""
