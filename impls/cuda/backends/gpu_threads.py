"""How the threads of a compiled kernel meet: in a warp, in a block and in a cluster."""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic
from numba.cuda.np.numpy_support import from_dtype

from ..kernel import Function, Value
from ..tensor import DType
from .gpu_memory import Typed, assembly
from .gpu_primitives import device, leafwise

WARP = 32
_EVERY_LANE = 0xFFFFFFFF
_SHARED = 3  # The address space of shared memory in NVVM.
_ARRAYS = itertools.count()


def fitted(threads: int, packets: int) -> tuple[int, int]:
    """What a held kernel gets, if it asks for this block and these packets for each thread."""
    return threads, packets


thread_index = device(lambda: np.int32(cuda.threadIdx.x))
block_index = device(lambda: np.int32(cuda.blockIdx.x))
barrier: Function = cuda.syncthreads

_shuffle_each = leafwise(device(lambda mask, i, x: cuda.shfl_xor_sync(_EVERY_LANE, x, mask)))


@device
def shuffle(state: Value, mask: int) -> Value:
    """The state of the thread whose number is this one's xor `mask`. The whole warp must call."""
    return _shuffle_each(mask, state)


@device
def vote(condition: bool) -> Value:
    """A barrier, which says whether the condition holds in any thread of the block."""
    return cuda.syncthreads_or(np.int32(condition)) != 0


def shared_array(size: int, dtype: DType) -> Function:
    """A function that gives a pointer to an array of its own in the block's shared memory.

    A device function cannot return one of Numba's shared arrays.
    """
    name = f"shared_{next(_ARRAYS)}"

    def allocate(typing: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            element = context.get_data_type(signature.return_type.dtype)
            array = ir.GlobalVariable(builder.module, ir.ArrayType(element, size), name, _SHARED)
            array.linkage, array.align = "internal", dtype.itemsize
            array.initializer = ir.Constant(array.value_type, ir.Undefined)
            return builder.addrspacecast(array, element.as_pointer())

        return types.CPointer(from_dtype(dtype))(), generate

    function: Function = intrinsic(allocate)
    return function


def _statement(text: str) -> Function:
    def run(typing: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            call = assembly(builder, text, "~{memory}", ir.VoidType(), volatile=True)
            call.attributes.add("convergent")  # LLVM must not copy a barrier into two branches.
            return context.get_dummy_value()

        return types.void(), generate

    function: Function = intrinsic(run)
    return function


# Waits for the whole cluster, and orders no access to memory.
_MEET = "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"
cluster_meeting = _statement(_MEET)
# What a block stored in its shared memory before this, the others can load after it. The default
# fence would wait for stores to device memory as well.
cluster_barrier = _statement("fence.release.sync_restrict::shared::cta.cluster; " + _MEET)

# It begins a path that ordinary data never takes. A profiler counts it as user event 0, and
# scripts/cuda-sass finds the common path by it.
mark_rare = _statement("pmevent 0;")


def _read_remote(typing: Any, array: Any, index: Any, rank: Any) -> Typed:
    """An element of a float32 shared array, as the cluster's block number `rank` has it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.ptrtoint(builder.gep(values[0], [values[1]]), ir.IntType(64))
        text = (
            "{.reg .u64 a; .reg .u32 b; cvta.to.shared.u64 a, $1; cvt.u32.u64 b, a; "
            "mapa.shared::cluster.u32 b, b, $2; ld.shared::cluster.f32 $0, [b];}"
        )
        operands = address, values[2]
        return assembly(builder, text, "=f,l,r,~{memory}", ir.FloatType(), *operands, volatile=True)

    return types.float32(array, types.int64, types.int32), generate


read_remote: Function = intrinsic(_read_remote)
