"""The calls to try, and the tensors that make them up."""
