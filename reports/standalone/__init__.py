"""The parts that standalone scripts are made of. A script gets a copy of those that it needs.

They may import only the standard library, NumPy, a plug-in's framework and one another, and all
their top-level names share one scope.
"""
