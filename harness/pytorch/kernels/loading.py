"""Importing a plug-in, in its worker."""

import tempfile
from pathlib import Path
from typing import Any

import torch

from ...model.errors import UsageError
from ...model.protocol import Load
from ...model.sources import Source
from ...model.spec_files import SAVED_SUFFIXES
from ...worker import plugin
from .. import saved
from . import plugins, solutions
from .candidate import Here
from .claims import Claims


class UndefinedError(UsageError):
    """The plug-in loads, but has nothing for this reference."""


def loaded(source: Source, brief: plugins.Brief, device: str | None, scratch: str) -> Here:
    """Raises UsageError if it cannot be used. A solution's sources go into the folder `scratch`."""
    if device and torch.device(device).index is not None:
        torch.accelerator.set_device_index(device)
    if brief.reference:
        return Here(brief.reference(), Claims())
    try:
        module = _imported(source, brief, scratch)
    except UsageError:
        raise
    except BaseException as error:
        raise UsageError(f"Cannot load {source.argument}{plugin.where(error, source)}") from None
    if not plugins.defines(module, brief):
        wanted = f"class {plugins.CANDIDATE}" if brief.constructor else f"function {brief.function}"
        raise UndefinedError(f"Cannot load {source.argument}: it defines no {wanted}.")
    try:
        return plugins.candidate(module, brief)
    except UsageError as error:
        raise UsageError(f"Cannot load {source.argument}: {error}") from None


def _imported(source: Source, brief: plugins.Brief, scratch: str) -> Any:
    if source.native:
        raise UsageError(
            f"{source.argument} is a native library, which needs a declared operator. To judge it "
            "by a PyTorch reference, call it from a Python file."
        )
    if source.argument.endswith(".json"):
        return solutions.imported(Path(source.argument), brief, Path(tempfile.mkdtemp(dir=scratch)))
    if source.argument.endswith(SAVED_SUFFIXES):
        return saved.module_of(Path(source.argument))
    if brief.constants is not None and source.module:
        return saved.module_at(source.module, source.argument)
    return plugin.imported(Load(source), {})
