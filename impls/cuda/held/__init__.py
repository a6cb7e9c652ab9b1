"""The held kernels, which read a row once and keep it in registers.

A *team* is the threads that hold one row: part of a warp, a block, or a cluster of blocks. Each
thread holds a few packets. The team reduces them in float32 by the operator's `Quick` formula, and
each thread turns its own packets into results. A row too long for a cluster is cut into *pieces*,
each with a team of its own, and is read twice.

A quick formula makes NaN of any overflow, and of any underflow that could show in a result. A team
that ends with a NaN does its row again by the operator's `Steps`, in float64. So a quick formula
need be right only where it is finite.
"""
