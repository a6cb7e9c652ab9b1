"""Each built-in operator in plain NumPy, one module for each family.

These functions are written once and serve three ends: `opconform new` copies them, the `numpy`
plug-in takes from them what NumPy lacks, and the self-test alters them to make wrong kernels.
A copy holds one operator's functions and the helpers that they reach, so names are unique across
the modules, and nothing may be imported but `math` and NumPy. A function `check_OP` is called
first in the copy of OP.
"""
