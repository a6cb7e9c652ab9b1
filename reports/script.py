"""A failure as a Python script that needs nothing of opconform.

What comes from the failure is written only as literals and comments, so no text becomes code.
"""

import ast
import hashlib
import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ..spec.dtypes import FORMATS
from . import terminal, text
from .diagnostic import is_gradient, mismatch_of
from .results import CaseRecord, Failure
from .schema import encode

_PARTS = ("frameworks", "calls", "checks", "supervisor")
_DOCSTRING = '''"""Reproduce one failure that opconform found, without opconform.

Exits 1 while the fault remains, 0 once it is gone, and 2 if the plug-in cannot be tried.
"""'''
_FRAMEWORKS = {
    "numpy": "NumpyTensors",
    "torch": "TorchTensors",
    "jax": "JaxTensors",
    "paddle": "PaddleTensors",
    "cupy": "CupyTensors",
    "numba": "NumbaTensors",
}
_BY_PROBE = {"shape": "check_shape_function", "invalid": "check_refused"}
_BY_SYMPTOM = {
    **dict.fromkeys(("shape", "dtype", "malformed"), "check_structure"),
    **dict.fromkeys(("input_changed", "out_of_bounds"), "check_memory_intact"),
    "aliased": "check_no_alias",
    "result_changed": "check_results_intact",
    "not_a_view": "check_view",
    "not_repeatable": "check_repeatable",
}
_FOR_VALUES = {"memory": "check_stateless", "in_place": "check_in_place"}
_FOR_NO_RESULT = {
    "memory": "check_sequence_returns",
    "survival": "check_survives",
    "in_place": "check_returns",
}
_ATTEMPTS = 200  # Of a small case that fails only sometimes.
_LAPS = 34  # Later calls through which a small result is held.
_SMALL = 2**20
_LONGEST_WAIT = 1e6  # Seconds. A timer refuses much more.


def can_render(failure: Failure) -> bool:
    return failure.arrays in _FRAMEWORKS


def render(failure: Failure) -> str:
    check, framework = _check(failure), _FRAMEWORKS[failure.arrays]
    said = terminal.failure(replace(failure, replay=""), color=False)
    imports, code = _source(check, framework, "main")
    body = "\n\n".join(
        [
            _DOCSTRING,
            "\n".join(f"# {line}" for line in said.split("\n")),
            imports,
            f"FAILURE = {_literal(encode(_facts(failure)))}",
            f"\n{code}\n",
            f'if __name__ == "__main__":\n    sys.exit(main(FAILURE, {check}, {framework}))\n',
        ]
    )
    return body + _seal(body.encode(), failure.id)


def is_untouched(content: bytes, id: str) -> bool:
    """Whether this is a failure's script just as some version of opconform wrote it."""
    body = content[: -len(_seal(b"", id))]
    return content == body + _seal(body, id).encode()


def _seal(body: bytes, id: str) -> str:
    digest = hashlib.sha256(id.encode() + body).hexdigest()[:16]
    return f"\n# A later run replaces this file, or removes it unless it was edited ({digest}).\n"


def _literal(value: Any, indent: str = "") -> str:
    """Plain values as Python source, with a line for each item of a long container."""
    if len(flat := ascii(value)) + len(indent) <= 80 or not isinstance(value, dict | list):
        return flat
    inner = indent + "    "
    if isinstance(value, dict):
        items = [f"{key!a}: {_literal(item, inner)}" for key, item in value.items()]
    elif isinstance(value[0], dict | list):
        items = [_literal(item, inner) for item in value]
    else:
        return flat
    return flat[0] + "".join(f"\n{inner}{item}," for item in items) + f"\n{indent}{flat[-1]}"


def _check(failure: Failure) -> str:
    if failure.mismatch:
        return _FOR_VALUES.get(failure.probe, "check_values")
    found = _BY_PROBE.get(failure.probe) or _BY_SYMPTOM.get(failure.symptom)
    return found or _FOR_NO_RESULT.get(failure.probe, "check_structure")


def _case(case: CaseRecord) -> dict[str, Any]:
    """A case with just what it takes to rebuild it."""
    plain = {key: value for key, value in encode(case).items() if value is not None}
    plain["tensors"] = {} if case.symbols else plain["tensors"]
    for name, tensor in plain["tensors"].items():
        if layout := tensor["layout"]:
            tensor["layout"] = {
                key: layout[key] for key in ("strides", "offset", "readonly", "shares")
            }
        plain["tensors"][name] = {
            k: v for k, v in tensor.items() if v is not None and k != "preview"
        }
    return plain


def _shapes(failure: Failure) -> dict[int, Any]:
    """The specified shape of each result that the failure's clause is about, by position."""
    case = failure.case
    if is_gradient(failure):
        asked = case.tensors.keys() & (case.wrt or case.tensors)
        slots = enumerate(failure.differentiable)
        return {at: case.tensors[name].shape for at, name in slots if name in asked}
    shapes = list(enumerate(failure.inference.outputs)) if failure.inference else []
    return dict(shapes[1:] if failure.clause.endswith(".secondary") else shapes[:1])


def _facts(failure: Failure) -> dict[str, Any]:
    shapes, mismatch, inference = _shapes(failure), mismatch_of(failure), failure.inference
    is_unsteady = failure.intermittent or failure.symptom == "not_repeatable"
    width = 2 if FORMATS[failure.dtype].bits < 16 else 4 if failure.dtype == "float32" else 8
    concrete = [s for s in shapes.values() if s is not None and str not in map(type, s)]
    facts = {
        "source": text.clip(failure.source, 5000),
        "module": failure.module,
        "environment": failure.environment,
        "device": failure.device,
        "timeout": min(failure.timeout, _LONGEST_WAIT),
        "attempts": (_ATTEMPTS if failure.elements <= _SMALL else 4) if is_unsteady else 1,
        "probe": failure.probe,
        "symptom": failure.symptom,
        "dtype": failure.dtype,
        "function": encode(failure.function),
        "forward": encode(failure.forward),
        "outputs": failure.outputs,
        "aliases": failure.aliases,
        "differentiable": failure.differentiable,
        "case": _case(failure.case),
        "before": failure.before and _case(failure.before),
        "result_bytes": [math.prod(shape[:64]) * width for shape in concrete],
    }
    if mismatch:
        elements = {tuple(e.index): e for e in (mismatch.worst, *mismatch.elements)}.values()
        facts |= {
            "output": text.name(mismatch.output),
            "position": mismatch.position,
            "shape": mismatch.shape,
            "elements": [
                encode([e.index, e.expected, e.bound])
                for e in elements
                if float(e.bound) < math.inf
            ],
        }
    elif failure.symptom == "result_changed":
        facts["laps"] = _LAPS if failure.elements <= _SMALL else 1
    elif failure.symptom == "error_message":
        facts["expected"] = failure.expected
    else:
        facts |= {
            "shapes": shapes,
            "optional": [at for at in shapes if at and not is_gradient(failure)],
            # Shape [1] for a 0-d result breaks a clause of its own.
            "lenient": failure.got != "[1]",
        }
    if failure.probe == "shape" and inference:
        facts |= encode({"required": inference.required, "implied": inference.implied})
    return {key: value for key, value in facts.items() if value is not None}


@dataclass(frozen=True)
class _Part:
    """A top-level statement of the standalone package, and the names that it mentions."""

    source: str
    uses: frozenset[str]
    module: str = ""  # For `from module import name`.
    is_import: bool = False


@cache
def _parts() -> dict[str, list[_Part]]:
    """The statements that define each name."""
    parts: dict[str, list[_Part]] = {}
    for module in _PARTS:
        source = (Path(__file__).with_name("standalone") / f"{module}.py").read_text("utf-8")
        lines = source.split("\n")
        for node in ast.parse(source).body:
            found = {}
            if isinstance(node, ast.Import):
                name = node.names[0].asname or node.names[0].name.partition(".")[0]
                found[name] = _Part(ast.unparse(node), frozenset(), is_import=True)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                for alias in node.names:
                    found[alias.name] = _Part(alias.name, frozenset(), node.module or "", True)
            elif isinstance(node, ast.Assign | ast.FunctionDef | ast.ClassDef):
                name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
                uses = frozenset(n.id for n in ast.walk(node) if isinstance(n, ast.Name))
                found[name] = _Part("\n".join(lines[node.lineno - 1 : node.end_lineno]), uses)
            for name, part in found.items():
                if part not in parts.setdefault(name, []):
                    parts[name].append(part)
    return parts


@cache
def _source(*wanted: str) -> tuple[str, str]:
    """The imports and the definitions that these names need, in their original order."""
    parts, needed, pending = _parts(), set(), set(wanted)
    while pending:
        needed.add(name := pending.pop())
        pending |= {used for part in parts[name] for used in part.uses if used in parts} - needed
    chosen = [part for name, found in parts.items() if name in needed for part in found]
    imports = sorted(part.source for part in chosen if part.is_import and not part.module)
    for module in sorted({part.module for part in chosen} - {""}):
        names = sorted(part.source for part in chosen if part.module == module)
        imports.append(f"from {module} import {', '.join(names)}")
    return "\n".join(imports), "\n\n\n".join(p.source for p in chosen if not p.is_import)
