"""Compile and assemble the kernels with no GPU.

`python -m opconform.impls.cuda.offline [--out DIR] [KERNEL ...]` does so for every variant of the
kernels named, or of all. It fails at the first one that does not assemble.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from cuda import core  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numba import cuda

from .backends import gpu
from .kernel import KERNELS, Kernel, Reach, Variant

CAPABILITIES = {"sm_80": (8, 0), "sm_90": (9, 0)}


def architectures(variant: Variant) -> list[str]:
    """Those on which a variant is launched, oldest first."""
    least = gpu.CLUSTER_CAPABILITY if variant.reach is Reach.CLUSTER else ()
    return [name for name, capability in CAPABILITIES.items() if capability >= least]


@contextmanager
def pretending(capability: tuple[int, int]) -> Iterator[None]:
    """Numba asks the current device for its capability when it compiles a device function."""
    device = SimpleNamespace(compute_capability=capability)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        yield


def compile_ptx(kernel: Kernel, variant: Variant, architecture: str | None = None) -> str:
    """The PTX for an architecture, or else for the oldest, which the newer ones accept too."""
    capability = CAPABILITIES[architecture or architectures(variant)[0]]
    with pretending(capability):
        function, signature = kernel.build(variant), gpu.signature(kernel, variant)
        bounds = kernel.launch_bounds(variant)
        return str(cuda.compile_ptx(function, signature, cc=capability, launch_bounds=bounds)[0])


def assemble(ptx: str, architecture: str) -> bytes:
    """The cubin, which `cuobjdump -sass` reads. Only this step checks inline assembly."""
    options = core.LinkerOptions(arch=architecture)
    linker = core.Linker(core.ObjectCode.from_ptx(ptx.encode()), options=options)
    return bytes(linker.link("cubin").code)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile and assemble the kernels with no GPU.")
    parser.add_argument("kernels", nargs="*", help=f"all, or some of: {', '.join(KERNELS)}")
    parser.add_argument("--out", type=Path, help="a folder for the PTX and the cubins")
    parser.add_argument("--variant", help="only this one, such as bfloat16-block")
    options = parser.parse_args()
    if unknown := [name for name in options.kernels if name not in KERNELS]:
        parser.error(f"there is no kernel {unknown[0]!r}. --help names them.")
    every = [(name, each) for name in options.kernels or KERNELS for each in KERNELS[name].variants]
    if not (chosen := [pair for pair in every if options.variant in (None, str(pair[1]))]):
        known = ", ".join(dict.fromkeys(str(variant) for _, variant in every))
        parser.error(f"there is no variant {options.variant!r}. There are: {known}.")
    for name, variant in chosen:
        ptx = compile_ptx(KERNELS[name], variant)
        files = {f"{arch}.cubin": assemble(ptx, arch) for arch in architectures(variant)}
        print(name, variant, "assembles for", *architectures(variant), flush=True)
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            for suffix, content in (files | {"ptx": ptx.encode()}).items():
                (options.out / f"{name}.{variant}.{suffix}").write_bytes(content)


if __name__ == "__main__":
    main()
