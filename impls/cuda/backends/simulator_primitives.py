"""Loads, stores and mathematical functions, for kernels that are simulated.

NumPy's functions stand in for `math`, because they keep float32 and return NaN or infinity where
`math` raises, as a GPU does.
"""

import numpy as np

from ..kernel import Function, Value, View

exp, log, log1p, sqrt, frexp, ldexp = np.exp, np.log, np.log1p, np.sqrt, np.frexp, np.ldexp


def device(function: Function) -> Function:
    """The function as it is: the simulator's wrapper would take three locks on every call."""
    return function


def _place(view: View, at: Value) -> int:
    memory, place = view.data
    if type(at) is not tuple:
        place += at * view.step
    elif len(at) == 2:
        place += at[0] * view.inner + at[1] * view.step
    else:
        place += at[0] * view.outer + at[1] * view.inner + at[2] * view.step
    if not 0 <= place < len(memory):
        raise IndexError(f"index {at} is outside a tensor that spans {len(memory)} elements")
    return int(place)


def read(view: View, at: Value) -> Value:
    value = view.data[0][_place(view, at)]
    return np.float32(value) if type(value) is np.float16 else value


def write(view: View, at: Value, value: Value) -> None:
    view.data[0][_place(view, at)] = value
