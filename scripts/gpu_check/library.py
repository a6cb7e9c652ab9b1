"""Call our kernels with one library's device arrays, on its default stream and on a side stream.

Each call is made several times on new data, since all but the first replay a launch plan.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opconform.impls import cuda as ops

# On each stream in turn: how to put an array there, how to read a result, and the result's type.
Ways = Iterator[tuple[Callable[..., Any], Callable[..., Any], type]]


def torch_ways() -> Ways:
    import torch

    def put(array: Any) -> Any:
        source = torch.from_numpy(array).cuda()
        torch.cuda._sleep(10**8)  # A kernel on another stream would now read too early.
        return source.clone()

    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            yield put, lambda result: result.cpu().numpy(), torch.Tensor


def cupy_ways() -> Ways:
    import cupy

    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        with stream:
            yield cupy.asarray, cupy.asnumpy, cupy.ndarray


def numba_ways() -> Ways:
    from numba import cuda

    for stream in (0, cuda.stream()):
        put = lambda array, stream=stream: cuda.to_device(array, stream)  # noqa: E731
        yield put, _read_numba, type(put(np.ones(1)))


def jax_ways() -> Ways:
    """JAX chooses its own streams, and its arrays give results of Numba's kind."""
    import jax
    from numba import cuda

    put = lambda array: jax.device_put(array, jax.devices("gpu")[0]).block_until_ready()  # noqa: E731
    yield put, _read_numba, cuda.devicearray.DeviceNDArray


def _read_numba(result: Any) -> Any:
    from numba import cuda

    cuda.synchronize()
    return result.copy_to_host()


def main(kind: str) -> None:
    ways = {"torch": torch_ways, "cupy": cupy_ways, "jax": jax_ways, "numba": numba_ways}[kind]
    random = np.random.default_rng(0)
    for put, read, wanted in ways():
        for width in (64, 64, 64, 37, 37):  # Packed kernels, and then strided ones.
            x = random.standard_normal((5, width), np.float32)
            target = random.integers(width, size=5, dtype=np.int32)
            logits = put(x)
            results = ops.softmax(logits), ops.cross_entropy(logits, put(target))
            expected = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
            loss = -np.log(expected[np.arange(5), target]).mean()
            for result, values in zip(results, (expected, loss), strict=True):
                if not isinstance(result, wanted):
                    sys.exit(f"The result is a {type(result)}, and should be a {wanted}.")
                np.testing.assert_allclose(read(result), values, rtol=1e-5)


if __name__ == "__main__":
    main(sys.argv[1])
