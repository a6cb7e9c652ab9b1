"""A plug-in's declarations as lines of Python, for the verdict to repeat."""

import json
from collections.abc import Sequence

from ...reports.reasons import Hint
from ...reports.wording import declaration
from .domain import Domain

_LISTED_SIZES = 6


def lines(domain: Domain, op: str, max_elements: int | None, max_cases: int | None) -> list[str]:
    """The constants that narrow what a pass of this operator claims."""
    found = []
    if domain.accepts:
        rules = (f'"{name}": {_sizes(sizes)}' for name, sizes in domain.accepts.items())
        found.append(f"ACCEPTS = {{{', '.join(rules)}}}")
    if domain.layouts != "any":
        found.append(f'LAYOUTS = "{domain.layouts}"')
    if not domain.validates:
        found.append("VALIDATES = False")
    if domain.overwrites:
        found.append(declaration(Hint("OVERWRITES", domain.overwrites)))
    if domain.precision:
        found.append(declaration(Hint("PRECISION", sorted(domain.precision))))
    if domain.alignment > 1:
        found.append(f"ALIGNMENT = {domain.alignment}")
    if domain.forward_only:
        found.append(f"{op}_grad = None")
    limits = {"MAX_ELEMENTS": max_elements, "MAX_CASES": max_cases}
    return found + [f"{name} = {limit}" for name, limit in limits.items() if limit]


def _sizes(sizes: Sequence[int] | str) -> str:
    if isinstance(sizes, str):
        return json.dumps(sizes)
    if isinstance(sizes, range):
        return repr(sizes)
    if len(sizes) > _LISTED_SIZES:
        return f"[{sizes[0]}, {sizes[1]}, ..., {sizes[-1]}]"
    return repr(list(sizes))
