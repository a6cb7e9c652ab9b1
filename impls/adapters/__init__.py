"""Other libraries as plug-ins, one module each. They are also the benchmark's peers.

An adapter only translates: it never validates, repairs or computes for its library. `CALLS`
shows what each operator becomes, and says "composed" where the formula is the adapter's.
"""
