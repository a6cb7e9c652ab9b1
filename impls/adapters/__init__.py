"""Other libraries as plug-ins, one module or package each. They are also the benchmark's peers.

An adapter only translates: it never validates, repairs or computes for its library. It leaves out
an attribute that the library lacks, which then keeps its default. `CALLS` shows what each operator
becomes, and says "composed" where the formula is the adapter's.
"""
