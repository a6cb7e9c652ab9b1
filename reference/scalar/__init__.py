"""The scalar evaluator: pure Python, one number at a time. It is the definition of every bound."""
