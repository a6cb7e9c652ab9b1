"""Whether the installed numba-cuda can compile anything beside the installed NumPy."""

from importlib import metadata

import numpy as np

# Up to this release numba-cuda uses np.row_stack, which NumPy 2.5 removed.
_LAST_WITH_ROW_STACK = (0, 30, 4)


def check() -> None:
    """Raise ImportError, with the mend. The compiler's own error comes later, and names none."""
    version = metadata.version("numba-cuda")
    release = tuple(int(part) for part in version.split(".")[:3] if part.isdigit())
    if release <= _LAST_WITH_ROW_STACK and not hasattr(np, "row_stack"):
        raise ImportError(
            f"numba-cuda {version} cannot compile a kernel beside NumPy {np.__version__}. Run "
            "`pip install 'numpy<2.5'`, as the `cuda` extra asks, or use `cuda-sim`."
        )
