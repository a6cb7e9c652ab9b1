"""Right: the same TF32 matmul, with its precision declared."""

from tf32_undeclared import *  # noqa: F403

PRECISION = "tf32"
