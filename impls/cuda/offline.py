"""Compile and assemble the kernels with no GPU.

`python -m opconform.impls.cuda.offline [KERNEL ...]` does so for every variant of the kernels
named, or of all. It fails at the first one that does not assemble.
"""

import sys
from types import SimpleNamespace
from unittest import mock

from cuda import core  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numba import cuda

from .backends import gpu
from .kernel import KERNELS, Kernel, Variant

OLDEST = (8, 0)
ARCHITECTURES = ("sm_80", "sm_90")


def compile_ptx(kernel: Kernel, variant: Variant) -> str:
    """The PTX for the oldest architecture, which the newer ones accept too."""
    # Numba asks the current device for its capability when it compiles a device function.
    device = SimpleNamespace(compute_capability=OLDEST)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        function, signature = kernel.build(variant), gpu.signature(kernel, variant)
        return str(
            cuda.compile_ptx(function, signature, cc=OLDEST, launch_bounds=variant.launch_bounds)[0]
        )


def assemble(ptx: str, architecture: str) -> bytes:
    """The cubin, which `cuobjdump -sass` reads. Only this step checks inline assembly."""
    options = core.LinkerOptions(arch=architecture)
    linker = core.Linker(core.ObjectCode.from_ptx(ptx.encode()), options=options)
    return bytes(linker.link("cubin").code)


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in KERNELS]:
        sys.exit(f"There is no kernel {unknown[0]!r}. Name some of: {', '.join(KERNELS)}.")
    for name in names or KERNELS:
        for variant in KERNELS[name].variants:
            ptx = compile_ptx(KERNELS[name], variant)
            sizes = (f"{arch} {len(assemble(ptx, arch)):,} bytes" for arch in ARCHITECTURES)
            print(name, variant, *sizes, sep="  ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
