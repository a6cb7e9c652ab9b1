"""The GPU backend over a driver that does nothing, with CPU tensors that claim to be on a GPU."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import torch

from opconform.impls import cuda as ops
from opconform.impls.cuda.backends import gpu
from opconform.impls.cuda.kernel import Geometry


@contextmanager
def stub_device(launch, clusters=True):
    """`launch(stream, configuration, function, *scalars)` gets each launch, as on an H100."""
    geometry = Geometry(resident=396, blocks=396 * 16)
    occupancy = SimpleNamespace(
        max_active_blocks_per_multiprocessor=lambda threads, shared: 512 // threads,
        max_active_clusters=lambda configuration, stream: 132 // configuration.cluster,
    )
    context = SimpleNamespace(device=SimpleNamespace(MULTIPROCESSOR_COUNT=132))

    def loaded(kernel, variant, device):
        return SimpleNamespace(name=kernel.name, variant=variant, occupancy=occupancy), geometry

    nothing = lambda *arguments: None  # noqa: E731
    replacements = [
        (torch.Tensor, "is_cuda", True),
        (torch._C, "_cuda_getCurrentRawStream", lambda device: 0),
        (gpu, "_CONTEXTS", {1: (context, 0)}),
        (gpu, "binding", SimpleNamespace(cuCtxGetCurrent=lambda: (0, 1))),
        (gpu, "_several_devices", lambda: False),
        (gpu, "_loaded", loaded),
        (gpu, "_has_clusters", lambda device: clusters),
        (gpu, "driver", SimpleNamespace(cuMemsetD8Async=nothing)),
        (gpu.Stream, "download", lambda self, address, array: array.fill(0)),
        (gpu.core, "LaunchConfig", SimpleNamespace),
        (gpu.core, "launch", launch),
    ]
    with ExitStack() as stack:
        for target, name, value in replacements:
            stack.enter_context(mock.patch.object(target, name, value, create=True))
        yield


def calls():
    x, g = torch.empty(2, 512, 1024, dtype=torch.bfloat16)
    w, one, rows = x[0], x[0, 0], x[:, 0]
    target = torch.zeros(512, dtype=torch.int64)
    return {
        "l1_norm": (lambda: ops.l1_norm(x), lambda: ops.l1_norm_grad(x, one)),
        "p_norm": (lambda: ops.p_norm(x, 3.0), lambda: ops.p_norm_grad(x, rows, 3.0)),
        "norm": (lambda: ops.norm(x), lambda: ops.norm_grad(x, g)),
        "dist": (lambda: ops.dist(x, g), lambda: ops.dist_grad(x, g, one)),
        "huber_loss": (lambda: ops.huber_loss(x, g), lambda: ops.huber_loss_grad(x, g, g)),
        "hardtanh": (lambda: ops.hardtanh(x), lambda: ops.hardtanh_grad(x, g)),
        "hsigmoid_loss": (
            lambda: ops.hsigmoid_loss(x, target, g, num_classes=512),
            lambda column=x[:, :1]: ops.hsigmoid_loss_grad(x, target, g, column, num_classes=512),
        ),
        "softmax": (lambda: ops.softmax(x), lambda: ops.softmax_grad(x, g)),
        "rms_norm": (lambda: ops.rms_norm(x, w), lambda: ops.rms_norm_grad(x, w, g)),
        "layer_norm": (lambda: ops.layer_norm(x, w, w), lambda: ops.layer_norm_grad(x, w, g, w)),
        "swiglu": (lambda: ops.swiglu(x, g), lambda: ops.swiglu_grad(x, g, g)),
        "cross_entropy": (
            lambda: ops.cross_entropy(x, target),
            lambda: ops.cross_entropy_grad(x, target, one),
        ),
    }
