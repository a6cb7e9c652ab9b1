"""The steps that all kernels share: checking, loading, arithmetic and storing."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ....spec import Operator, validation
from ....spec.shapes import Dim, Shape

# An array or a NumPy scalar. NumPy's stubs lose any closer type at the first ufunc.
Array: TypeAlias = Any
Arguments: TypeAlias = dict[str, Any]
Function: TypeAlias = Callable[..., Any]
Shapes: TypeAlias = Mapping[str, Shape | None]
Equal: TypeAlias = Callable[[Dim, Dim], object] | None
Wrt: TypeAlias = Collection[str] | None


class Steps:
    """One operator. Its plug-in functions are `forward`, `gradient`, `shape` and `in_place`.

    With `reuses_outputs`, `gradient_from_outputs` stands in for `gradient` where there is one.
    `constants` are the plug-in's, such as VALIDATES.
    """

    op: ClassVar[Operator]
    reuses_outputs: ClassVar[bool] = False
    constants: ClassVar[Mapping[str, object]] = {}

    def call(self, function: Function, given: Arguments) -> Any:
        """Every call passes through here, with all its arguments by name."""
        return function(**given)


class Kernel(Steps):
    """A kernel that checks its arguments, and computes in more precision than its data has."""

    def check(self, tensors: Mapping[str, Array], **attributes: Any) -> tuple[Any, ...]:
        """Refuse an invalid call, or give the shapes of its outputs."""
        present = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        shapes = {name: tensor.shape for name, tensor in present.items()}
        outputs = validation.infer(self.op, shapes, attributes).outputs
        self.check_dtypes({name: tensor.dtype.name for name, tensor in present.items()})
        if "out_grad" in shapes:
            validation.check_out_grad(self.op, shapes["out_grad"], outputs[0] or ())
        return outputs

    def check_dtypes(self, dtypes: dict[str, str]) -> None:
        validation.check_dtypes(self.op, dtypes)

    def rule(self, shapes: Shapes, equal: Equal = None, **attributes: Any) -> Any:
        return validation.output_shapes(self.op, shapes, attributes, equal)

    def working(self, dtype: Any) -> Any:
        """The dtype to compute in: more bits than the data, and room for its squares.

        Where long double is only float64, float64 results are right at core but not robust.
        """
        return np.longdouble if dtype == np.float64 else np.float64

    def load(self, x: Array) -> Array:
        """A C-ordered copy in the working dtype, of rank 1 or more, that may be overwritten."""
        return np.array(x, dtype=self.working(x.dtype), order="C", ndmin=1)

    def load_grad(self, out_grad: Array) -> Array:
        return self.load(out_grad)

    def attribute(self, value: float) -> float:
        return float(value)

    def magnitude(self, values: Array) -> Array:
        """Absolute values, written over the argument."""
        return np.abs(values, out=values)

    def sign(self, values: Array) -> Array:
        return (values > 0).view(np.int8) - (values < 0).view(np.int8)

    def sum(self, terms: Array, axis: int) -> Array:
        """The sum along an axis, which stays, with size 1."""
        return terms.sum(axis, keepdims=True)

    def divide(self, a: Array, b: Array) -> Array:
        return a / b

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        """sqrt(Σ values² + epsilon), with the axis kept."""
        return np.sqrt(self.sum(values * values, axis) + epsilon)

    def wants(self, name: str, wrt: Wrt) -> bool:
        return wrt is None or name in wrt

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        """An output or a gradient, in memory of its own."""
        return values.reshape(shape).astype(dtype, order="C")
