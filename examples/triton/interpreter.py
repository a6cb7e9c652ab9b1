"""Lets Triton kernels run without a GPU, in Triton's interpreter. Import it before them."""

import ast
import os

import numpy as np
import torch

DEVICE, MAX_ELEMENTS = "cuda", None

if not torch.cuda.is_available():
    DEVICE, MAX_ELEMENTS = "cpu", 520  # The interpreter takes milliseconds for each row.
    os.environ["TRITON_INTERPRET"] = "1"

    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    def _as_on_a_gpu(argument, convert=interpreter._implicit_cvt):
        """A compiled kernel gets a Python float as a float32 tensor."""
        if not isinstance(argument, float):
            return convert(argument)
        handle = interpreter.TensorHandle(np.float32([argument]), tl.float32)
        return tl.tensor(handle, tl.float32)

    interpreter._implicit_cvt = _as_on_a_gpu
    # The interpreter has no libdevice. It replaces tl.math's functions at each launch.
    libdevice.rsqrt = lambda x: tl.math.rsqrt(x)
    libdevice.div_rn = lambda x, y: tl.math.div_rn(x, y)

    def _by_torch(function):
        """One of libdevice's functions, taken in float64 and rounded."""

        def apply(x, *others):
            values = (
                each.handle.data if isinstance(each, tl.tensor) else each for each in (x, *others)
            )
            result = function(*(torch.tensor(each, dtype=torch.float64) for each in values))
            data = result.numpy().astype(x.handle.data.dtype)
            return tl.tensor(interpreter.TensorHandle(data, x.handle.dtype), x.type)

        return apply

    for _name in ("erf", "exp", "exp2", "pow", "tanh"):
        setattr(libdevice, _name, _by_torch(getattr(torch, _name)))

    def _joined(is_and, first, second):
        """The compiler takes `and` and `or` of tensors element by element."""
        if not isinstance(first, tl.tensor):
            return second() if bool(first) == is_and else first
        return first & second() if is_and else first | second()

    def _visit_bool_op(transformer, node):
        first, *others = (ast.unparse(each) for each in transformer.generic_visit(node).values)
        for other in others:
            first = f"_joined({isinstance(node.op, ast.And)}, ({first}), lambda: ({other}))"
        return ast.parse(first, mode="eval").body

    interpreter._joined, interpreter.ASTTransformer.visit_BoolOp = _joined, _visit_bool_op
