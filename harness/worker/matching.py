"""Deciding which of a plug-in's functions stand for operators, and which are only its helpers.

The library's operators have everyday names, which a helper may have too. A function of that name
is always taken if --op asks for it or a dictionary by operator mentions it. Otherwise it is taken
only in a plug-in that defines nothing but library operators. Even there it is a helper if another
operator's function uses it, and it has no gradient, shape function or in-place variant of its own.
"""

import ast
import difflib
import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...reports.reasons import Gap, Reason
from ...spec import Operator
from ..model.errors import UsageError
from ..model.protocol import Load, Role
from . import declarations
from .arrays import Arrays
from .bindings import SUFFIXES, Binding, bind, stems

Bindings = dict[Role, Binding]

_OTHER_GRADIENT_SUFFIXES = ("_backward", "_bwd", "_back", "_gradient", "_grads", "_vjp", "_deriv")
# Classes of functions that only a device can call.
_DEVICE_FUNCTIONS = ("JITFunction", "InterpretedFunction", "CUDADispatcher", "FakeCUDAKernel")
# How alike two names must be, as difflib measures it, for one to be taken for a slip.
_ALIKE = 0.85


def _assigned(node: ast.stmt) -> set[str]:
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


class Matcher:
    """`notes` gathers a sentence on each function that was passed over.

    `unjudged` names those of them that may have been meant as kernels.
    """

    def __init__(
        self, module: Any, order: Load, operators: Mapping[str, Operator], arrays: Arrays
    ) -> None:
        self.module, self.order, self.operators, self.arrays = module, order, operators, arrays
        self.notes: list[str] = []
        self.unjudged: list[str] = []

    def bindings(self) -> dict[str, Bindings]:
        """Each offered operator's functions. Raises UsageError if there are none."""
        source, operators = self.order.source, self.operators
        self._refuse_lost_functions()
        named = {*self.order.ops, *declarations.mentioned_operators(self.module)}
        has_no_helpers = source.native or (source.module or "").startswith("opconform.")
        doubtful = [
            op
            for op in operators.values()
            if op.library and not has_no_helpers and named.isdisjoint(stems(op))
        ]
        found = {
            op.name: functions
            for op in operators.values()
            if op not in doubtful and (functions := self._functions(op))
        }
        candidates = [op for op in doubtful if self._names(op)]
        if others := [name for name in found if not operators[name].library]:
            for op in candidates:
                if not all(map(self._is_imported, self._names(op).values())):
                    self._note_helper(op, others[0])
                    self.unjudged += [op.name] * (not self._is_used(op))
            self._note_slips([op for op in operators.values() if op not in doubtful])
        else:
            found |= self._library_functions(candidates, list(found))
            self._note_slips(list(operators.values()))
        if not found:
            raise UsageError(
                "it defines no operator. Define a function with the name of one that `opconform "
                f"list` shows, or declare your own with --spec FILE. {' '.join(self.notes)}".strip()
            )
        return {name: found[name] for name in operators if name in found}

    def gaps(self, op: Operator, functions: Bindings) -> tuple[Gap, ...]:
        """What the plug-in seems to hold in vain."""
        slips = (Gap(Reason.MISSPELT_CONSTANT, (slip,)) for slip in declarations.slips(self.module))
        unjudged = [] if self.order.ops else self.unjudged
        common = (*(Gap(Reason.PASSED_OVER, (name,)) for name in unjudged), *slips)
        if "gradient" in functions or declarations.is_forward_only(self.module, op):
            return common
        names = (op.name + suffix for suffix in _OTHER_GRADIENT_SUFFIXES if op.differentiable)
        return common + tuple(
            Gap(Reason.MISNAMED_GRADIENT, (name, op.name))
            for name in names
            if callable(getattr(self.module, name, None))
        )

    def _refuse_lost_functions(self) -> None:
        for node in self._statements:
            if not (isinstance(node, ast.FunctionDef) and node.decorator_list):
                continue
            is_operator = node.name.removesuffix(SUFFIXES["gradient"]) in self.operators
            is_reassigned = any(node.name in _assigned(other) for other in self._statements)
            if is_operator and getattr(self.module, node.name, ...) is None and not is_reassigned:
                raise UsageError(
                    f"{node.name} is None, as a decorator on line {node.lineno - 1} returns "
                    "nothing. Make it return the function."
                )

    def _library_functions(
        self, candidates: list[Operator], sure: list[str]
    ) -> dict[str, Bindings]:
        """The library operators of a plug-in that has no others."""
        found: dict[str, Bindings] = {}
        for op in candidates:
            others = [*(self.operators[name] for name in sure), *candidates]
            served = next((other.name for other in others if self._helps(op, other)), None)
            if served:
                self._note_helper(op, served)
                continue
            try:
                if functions := self._functions(op):
                    found[op.name] = functions
            except UsageError as error:
                if not (self._is_used(op) or self.order.ops):
                    raise UsageError(
                        f"{error} If it is no kernel, name those that are with --op."
                    ) from error
                self.notes.append(f"{op.name} is not judged: {error}")
        return found

    def _names(self, op: Operator) -> dict[Role, str]:
        """What the plug-in calls each function that it has for an operator."""
        found = {}
        for role, suffix in SUFFIXES.items():
            name = next((s + suffix for s in stems(op) if hasattr(self.module, s + suffix)), None)
            value = getattr(self.module, name) if name else None
            is_unfit = not callable(value) or type(value).__name__ in _DEVICE_FUNCTIONS
            if op.library and is_unfit and op.name not in self.order.ops:
                continue
            if name and value is not None and not inspect.ismodule(value):
                found[role] = name
        return found

    def _functions(self, op: Operator) -> Bindings:
        found: Bindings = {}
        for role, name in self._names(op).items():
            if {"in_place": not op.in_place, "gradient": not op.differentiable}.get(role):
                self.notes.append(f"{name} is not judged: {op.name} specifies no such function.")
                continue
            try:
                found[role] = binding = bind(getattr(self.module, name), name, op, role)
            except UsageError as error:
                if not self._is_imported(name):
                    raise
                self.notes.append(f"The imported name {name} is passed over: {error}")
                continue
            if extras := ", ".join(binding.extras):
                self.notes.append(f"{name} keeps its default for {extras}, which {op.name} lacks.")
        gradient, forward = found.get("gradient"), found.get("forward")
        if gradient and not forward and any(gradient.names(output.name) for output in op.outputs):
            raise UsageError(
                f"{gradient.function.name} takes an output of {op.name}, which is not defined. "
                f"Define {op.name} too."
            )
        wanted = op.differentiable and not declarations.is_forward_only(self.module, op)
        written = [
            *(forward.buffers(op) if forward else ()),
            *(f"{name}_grad" for name in (gradient.gradient_buffers(op) if gradient else ())),
        ]
        if written and not self.arrays.mutable:
            raise UsageError(
                f"{op.name} takes a buffer for {written[0]}, but these arrays cannot be written. "
                "Leave that parameter out, and return the result."
            )
        derived = forward.allocating(op) if forward and self.arrays.differentiates else None
        if wanted and derived and not gradient:
            found["gradient"] = replace(derived, function=replace(derived.function, autograd=True))
        return found

    def _note_helper(self, op: Operator, served: str) -> None:
        self.notes.append(
            f"{op.name} is taken for a helper of {served}. To judge it, add --op {op.name}."
        )

    def _note_slips(self, operators: list[Operator]) -> None:
        """Note each function whose name is nearly that of one which the plug-in lacks."""
        expected = [op.name + suffix for op in operators for suffix in SUFFIXES.values()]
        for name, value in vars(self.module).items():
            if not callable(value) or name.startswith("_") or self._is_imported(name):
                continue
            close = difflib.get_close_matches(name, expected, n=1, cutoff=_ALIKE)
            if close and not hasattr(self.module, close[0]):
                self.notes.append(f"{name} is not judged. Did you mean {close[0]!r}?")
                is_used = any(name in used for user, used in self._uses.items() if user != name)
                self.unjudged += [name] * (not is_used)

    def _is_imported(self, name: str) -> bool:
        home = getattr(getattr(self.module, name), "__module__", None)
        own = getattr(self.module, "__name__", None)
        return own is not None and home != own and not str(home).startswith(f"{own}.")

    def _helps(self, op: Operator, other: Operator) -> bool:
        """Whether a lone forward function is used by another operator's, and does not use them."""
        own, theirs = self._names(op), set(self._names(other).values())
        if list(own) != ["forward"] or declarations.is_forward_only(self.module, op):
            return False
        name = own["forward"]
        return name in self._reached(theirs) and theirs.isdisjoint(self._reached({name}))

    def _reached(self, names: set[str]) -> set[str]:
        """These names, and all that their definitions use, directly or not."""
        more = names.union(*(self._uses.get(name, ()) for name in names))
        return names if more == names else self._reached(more)

    def _is_used(self, op: Operator) -> bool:
        """Whether any code in the plug-in's file, other than the operator's own, uses it."""
        own = set(self._names(op).values())
        return any(used & own for name, used in self._uses.items() if name not in own)

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        file = Path(getattr(self.module, "__file__", None) or "")
        return ast.parse(file.read_bytes()).body if file.suffix == ".py" else []

    @cached_property
    def _uses(self) -> dict[str, set[str]]:
        """The globals that each top-level definition uses. Other statements go under ""."""
        uses: dict[str, set[str]] = {}
        for node in self._statements:
            parts = list(ast.walk(node))
            names = [part for part in parts if isinstance(part, ast.Name)]
            assigned = _assigned(node)
            local = assigned | {part.arg for part in parts if isinstance(part, ast.arg)}
            used = {name.id for name in names} - local
            for name in assigned if isinstance(node, ast.Assign) else [getattr(node, "name", "")]:
                uses.setdefault(name, set()).update(used)
        return uses
