"""A definition's expressions and constraints: arithmetic and comparisons on axes and inputs."""

import ast
import math
from bisect import bisect_left
from collections.abc import Collection, Mapping
from typing import Any

from ...model.errors import UsageError, nearest

_SIZES = range(1 << 40)
_FUNCTIONS = {"abs": abs, "len": len, "max": max, "min": min, "pow": math.pow}
_ATTRIBUTES = ("all", "any", "item", "max", "min", "ndim", "numel", "shape", "size", "sum")
_NODES = (
    ast.BinOp, ast.BoolOp, ast.Call, ast.Compare, ast.IfExp, ast.Load, ast.Name, ast.Slice,
    ast.Subscript, ast.Tuple, ast.UnaryOp, ast.boolop, ast.cmpop, ast.unaryop,
    ast.Add, ast.Div, ast.FloorDiv, ast.Mod, ast.Mult, ast.Sub,
)  # fmt: skip


class _FloatPowers(ast.NodeTransformer):
    """A power of floats overflows at once, where one of integers could take hours."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        power = ast.Call(ast.Name("pow", ast.Load()), [node.left, node.right], [])
        return power if isinstance(node.op, ast.Pow) else node


class Expression:
    """`field` is its place in the file. Anything but arithmetic raises UsageError."""

    def __init__(self, text: str, field: str, known: Collection[str]) -> None:
        self.text, self.field = text, field
        try:
            tree = ast.fix_missing_locations(
                _FloatPowers().visit(ast.parse(text.strip(), "", "eval"))
            )
        except (SyntaxError, ValueError, RecursionError):
            raise UsageError(f"{self} is not an expression") from None
        self.root, nodes = tree.body, list(ast.walk(tree.body))
        if not all(map(_is_allowed, nodes)):
            raise UsageError(f"{self} may only do arithmetic on axes and inputs, and compare them")
        self.names = {x.id for x in nodes if isinstance(x, ast.Name)} - _FUNCTIONS.keys()
        for name in sorted(self.names - set(known)):
            raise UsageError(f"{self} names {name!r}, which is unknown. {nearest(name, known)}")
        self._code = compile(tree, field, "eval")

    def __str__(self) -> str:
        return f"{self.field}: {self.text!r:.100}"

    def value(self, names: Mapping[str, Any]) -> Any:
        """None if it has none, as after a division by zero."""
        try:
            return eval(self._code, {"__builtins__": _FUNCTIONS}, names)
        except Exception:
            return None

    def holds(self, names: Mapping[str, Any]) -> bool:
        value = self.value(names)
        return bool(value.all() if hasattr(value, "all") else value)

    def least(self, name: str, others: Mapping[str, int], wanted: int) -> int:
        """The least size of one axis at which a rising expression reaches `wanted`."""
        return bisect_left(_SIZES, wanted, key=lambda n: self.value({**others, name: n}) or 0)

    def equations(self) -> list[tuple[str, "Expression"]]:
        """For `name == other`, either way round, the name and the other side."""
        root = self.root
        if not (isinstance(root, ast.Compare) and [*map(type, root.ops)] == [ast.Eq]):
            return []
        return [
            (own.id, Expression(ast.unparse(other), self.field, self.names))
            for own, other in ((root.left, *root.comparators), (*root.comparators, root.left))
            if isinstance(own, ast.Name)
        ]


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | None)
    return node.attr in _ATTRIBUTES if isinstance(node, ast.Attribute) else isinstance(node, _NODES)
