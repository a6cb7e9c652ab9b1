"""What a kernel declares about itself, beside a PyTorch reference."""

import os
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

from ...model import declared
from ...model.domain import Domain
from ...model.errors import UsageError, nearest
from ...worker import declarations
from ..calls import result_name

CONSTANTS = (
    "ACCEPTS", "ALIGNMENT", "DEVICE", "DTYPES", "GRADIENTS", "LAYOUTS", "MAX_CASES", "MAX_ELEMENTS",
    "OVERWRITES", "PRECISION", "SIMULATED", "VALIDATES", "VALUES",
)  # fmt: skip


@dataclass(frozen=True)
class Claims:
    """`conformed` names the tensors in VALUES.

    With `gradients`, they must be judged, or must not be. `takes` are the parameters that the
    kernel has, if it is called by name, and `buffers` the results that it is handed to fill.
    """

    domain: Domain = field(default_factory=Domain)
    gradients: bool | None = None
    max_cases: int | None = None
    max_elements: int | None = None
    dtypes: tuple[str, ...] = ()
    device: str | None = None
    simulated: bool = False
    conformed: tuple[str, ...] = ()
    takes: frozenset[str] | None = None
    buffers: tuple[str, ...] = ()
    arrays: str = "torch"
    versions: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def lines(self) -> list[str]:
        """The constants that narrow its claim, as the verdict repeats them."""
        domain = replace(self.domain, validates=True)
        found = declared.lines(domain, "", self.max_elements, self.max_cases)
        found += [f"VALUES for {', '.join(self.conformed)}"] if self.conformed else []
        return found + ["GRADIENTS = False"] * (self.gradients is False)


def read(
    constants: Mapping[str, Any],
    tensors: Collection[str],
    sizes: Collection[str],
    aliases: Mapping[str, str],
    precision: frozenset[str] = frozenset(),
) -> Claims:
    """`tensors` and `sizes` are the examples' names, and `aliases` others for sizes."""
    given = {name: constants[name] for name in CONSTANTS if constants.get(name) is not None}

    def value(name: str, reader: Callable[[str, Any], Any], default: Any) -> Any:
        return reader(name, given[name]) if name in given else default

    accepts = declarations.read_accepts("ACCEPTS", given.get("ACCEPTS", {}), (), [*sizes, *aliases])
    gradients = [f"{result_name(at)}_grad" for at in range(8)]
    domain = Domain(
        accepts={
            aliases.get(name, name): aliases.get(own, own) if isinstance(own, str) else own
            for name, own in accepts.items()
        },
        layouts=value("LAYOUTS", declarations.read_layouts, "any"),
        validates=value("VALIDATES", declarations.read_flag, False),
        overwrites=tuple(
            declarations.among("OVERWRITES", given.get("OVERWRITES", ()), [*tensors, *gradients])
        ),
        precision=precision | value("PRECISION", declarations.read_precision, frozenset()),
        alignment=value("ALIGNMENT", declarations.read_alignment, 1),
    )
    is_interpreted = "triton" in sys.modules and os.environ.get("TRITON_INTERPRET") == "1"
    return Claims(
        domain,
        gradients=value("GRADIENTS", declarations.read_flag, None),
        max_cases=declarations.limit(SimpleNamespace(**given), "MAX_CASES"),
        max_elements=declarations.limit(SimpleNamespace(**given), "MAX_ELEMENTS"),
        dtypes=value("DTYPES", declarations.read_dtypes, ()),
        device=str(given["DEVICE"]) if "DEVICE" in given else None,
        simulated=given.get("SIMULATED", is_interpreted) is True,
        conformed=_conformed(given.get("VALUES", {}), tensors),
    )


def _conformed(values: Any, tensors: Collection[str]) -> tuple[str, ...]:
    if not (isinstance(values, Mapping) and all(map(callable, values.values()))):
        raise UsageError(
            f"VALUES is {values!r:.60}. Give a function for each tensor that needs one, as in "
            '{"k": lambda k: F.normalize(k, dim=-1)}.'
        )
    for name in values.keys() - set(tensors):
        raise UsageError(
            f"VALUES names {name!r}, which is no tensor. {nearest(str(name), tensors)}"
        )
    return tuple(values)
