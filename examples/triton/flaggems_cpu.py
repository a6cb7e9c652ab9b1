"""Lets FlagGems load without a GPU. Its kernels are unchanged. Import this before it."""

import contextlib
import hashlib
import os
import sys
from types import SimpleNamespace
from unittest import mock

import torch
from interpreter import DEVICE

if DEVICE == "cpu":
    import triton
    import triton.language.extra.cuda
    from triton.language.extra import libdevice

    def _first_config(configs, *_, autotune=triton.autotune, **__):
        """Nothing can be timed, so a kernel gets the first of its configurations."""
        return autotune(list(configs)[:1], key=[])

    os.environ["GEMS_VENDOR"] = "nvidia"
    triton.autotune = _first_config
    sys.modules["triton.language.extra.cuda.libdevice"] = libdevice
    # This module launches compiled kernels from a cache, and the interpreter compiles none.
    sys.modules["flag_gems.utils.libentry"] = SimpleNamespace(
        libentry=lambda: lambda kernel: kernel, libtuner=_first_config
    )
    torch.cuda.device = lambda _: contextlib.nullcontext()
    torch.cuda.current_device = lambda: 0
    # An A100's figures, from which kernels choose their tiles.
    torch.cuda.get_device_capability = lambda *_: (8, 0)
    torch.cuda.get_device_properties = lambda *_: SimpleNamespace(
        major=8, minor=0, multi_processor_count=108, L2_cache_size=40 << 20, name="A100"
    )

    # The interpreter cannot copy FlagGems' own views to the host, where they are already.
    _executor = triton.runtime.interpreter.GridExecutor
    _executor._init_args_hst = lambda _, args, kwargs: (args, kwargs)
    _executor._restore_args_dev = lambda *_: None

    # Elementwise kernels are generated from a JITFunction, so an interpreted one must pass for it.
    _interpreted = triton.runtime.interpreter.InterpretedFunction
    _interpreted.src = property(lambda self: triton.JITFunction(self.fn).src)
    _interpreted.cache_key = property(lambda self: hashlib.sha256(self.src.encode()).hexdigest())
    _interpreted.__globals__ = property(lambda self: self.fn.__globals__)
    with mock.patch("triton.runtime.jit.JITFunction", _interpreted):
        import flag_gems

    # Triton 3.9 has no block pointers, and its interpreter does not wrap a dtype in a constexpr.
    flag_gems.utils.codegen_config_utils.get_codegen_config().prefer_block_pointer = False
    triton.language.dtype.value = property(lambda self: self)
