"""A stored tensor as text: a small one in full, and a large one as someone would type it."""

import math
from collections import Counter
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from . import text
from .recipes import EditRecord, RecipeRecord, Span, edits_after_cut
from .results import LayoutRecord, StretchRecord, TensorRecord
from .storage import stored_shape

_IN_FULL = 16  # Up to this many elements are all written out.
_FIRST = 6  # Of more, this many are.
_ASSIGNMENTS = 4  # The most that are made to a constant tensor.


def written(name: str, tensor: TensorRecord) -> list[str]:
    """Lines that give a tensor's values, and then its layout."""
    if statements := typed(name, tensor):
        lines = [f"{statements}  # {tensor.dtype}"]
    else:
        is_whole = math.prod(stored_shape(tensor)) <= _IN_FULL
        values = nested(entries(tensor, _IN_FULL if is_whole else _FIRST), stored_shape(tensor))
        lines = [f"{name} = {kind(tensor)} {'from ' * any(tensor.stretches or ())}{values}"]
        lines += [f"  {sentence}" for sentence in repetition(tensor)]
    return lines + [f"  {remark}" for remark in layout(tensor.layout)]


def typed(name: str, tensor: TensorRecord) -> str:
    """Statements that make a large tensor, or "" if it has no short description."""
    if math.prod(tensor.shape) <= _IN_FULL:
        return ""
    if tensor.recipe:
        return _random(name, tensor.shape, tensor.recipe)
    scalar = getattr(ml_dtypes, tensor.dtype, None) or getattr(np, tensor.dtype, None)
    if tensor.file or scalar is None or tensor.dtype.startswith("complex"):
        return ""
    dtype = np.dtype(scalar)
    stored = np.frombuffer(bytes.fromhex(tensor.bits), f"<u{dtype.itemsize}")
    patterns = stored.astype(f"=u{dtype.itemsize}").reshape(stored_shape(tensor))

    def value(pattern: object) -> str:
        number = np.array(pattern, patterns.dtype).view(dtype).item()
        return text.value(number if math.isfinite(number) else str(number), tensor.dtype)

    stretches = tensor.stretches or [None] * len(tensor.shape)
    repeated = patterns[tuple(slice(each and each.period) for each in stretches)]
    usual = Counter(repeated.ravel()[: 1 << 16].tolist()).most_common(1)[0][0]
    others = np.argwhere(patterns != usual)
    if len(others) <= _ASSIGNMENTS and not _crosses(others.tolist(), stretches):
        statements = [f"{name} = {_constant(value(usual), tensor.shape)}"]
        for at in others:
            index = ", ".join(map(_index, at, stretches))
            statements.append(f"{name}[{index}] = {value(patterns[tuple(at)])}")
        return "; ".join(statements)
    only = stretches[0]
    if len(stretches) == 1 and only and len(patterns) <= _IN_FULL:
        tile = ", ".join(map(value, repeated))
        planted = zip(only.positions, patterns[only.period :], strict=True)
        assigned = (f"; {name}[{position}] = {value(each)}" for position, each in planted)
        return f"{name} = resize([{tile}], {only.length}){''.join(assigned)}"
    return ""


def _crosses(others: Sequence[Sequence[int]], stretches: Sequence[StretchRecord | None]) -> bool:
    """Whether an entry's slice along one long axis would cover that axis's planted positions."""
    return any(
        stretch and stretch.positions and entry < stretch.period
        for at in others
        for entry, stretch in zip(at, stretches, strict=True)
    )


def _index(entry: int, stretch: StretchRecord | None) -> str:
    if stretch is None:
        return str(entry)
    if entry >= stretch.period:
        return str(stretch.positions[entry - stretch.period])
    return ":" if stretch.period == 1 else f"{entry}::{stretch.period}"


def _size(shape: Sequence[int]) -> str:
    return str(shape[0]) if len(shape) == 1 else str(tuple(shape))


def _constant(value: str, shape: Sequence[int]) -> str:
    maker = {"0.0": "zeros", "0": "zeros", "1.0": "ones", "1": "ones"}.get(value)
    return f"{maker}({_size(shape)})" if maker else f"full({_size(shape)}, {value})"


def _random(name: str, shape: Sequence[int], recipe: RecipeRecord) -> str:
    """The distribution and the edits. The values themselves are in the stored failure."""
    edits, drawn = edits_after_cut(recipe), shape
    if edits is None:
        edits, drawn = recipe.edits, recipe.shape
    made = {
        "normal": f"randn({', '.join(map(str, drawn))})",
        "uniform": f"uniform({recipe.low:g}, {recipe.high:g}, {_size(drawn)})",
        "integers": f"randint({recipe.low:.0f}, {recipe.high + 1:.0f}, {_size(drawn)})",
    }[recipe.distribution]
    statements = [f"{name} = {made}"]
    for edit in edits:
        if edit.action == "set" and not _slices(edit.region, drawn):
            statements = [f"{name} = {_constant(str(float(edit.value)), drawn)}"]
        else:
            statements.append(_edit(name, edit, drawn))
    if len(statements) > _ASSIGNMENTS + 1:
        statements[_ASSIGNMENTS + 1 :] = ["..."]
    return "; ".join(statements + [f"cut to {text.shape(shape)}"] * (list(shape) != list(drawn)))


def _slices(spans: Sequence[Span], shape: Sequence[int]) -> str:
    """An index in brackets, or "" for the whole tensor."""
    parts = []
    for (start, stop, step), size in zip(spans, shape, strict=False):
        taken = range(start, stop, step)
        bounds = f"{start or ''}:{'' if taken == range(start, size, step) else stop}"
        is_one = size > 1 and len(taken) == 1
        parts.append(str(start) if is_one else bounds + f":{step}" * (step != 1))
    while parts[-1:] == [":"]:
        parts.pop()
    return f"[{', '.join(parts)}]" if parts else ""


def _edit(name: str, edit: EditRecord, shape: Sequence[int]) -> str:
    target, value = name + _slices(edit.region, shape), f"{float(edit.value):.6g}"
    return {
        "multiply": f"{target} *= {value}",
        "add": f"{target} += {value}",
        "set": f"{target} = {value}",
        "copy": f"{target} = {value} * {name}{_slices(edit.source, shape)}",
        "normalise": f"{target} *= {value} / {target}.sum(-1, keepdims=True)",
    }[edit.action]


def nested(entries: Sequence[str], shape: Sequence[int]) -> str:
    """Entries in C order, in brackets if they are all there."""
    if not shape:
        return entries[0] if entries else "..."
    total = math.prod(shape)
    if len(entries) != total or not total:
        rest = [f"... {total - len(entries):,} more"] * (total > len(entries))
        return "[" + ", ".join([*entries, *rest]) + "]"
    for size in reversed(shape):
        entries = [
            "[" + ", ".join(entries[at : at + size]) + "]" for at in range(0, len(entries), size)
        ]
    return entries[0]


def entries(tensor: TensorRecord, most: int) -> list[str]:
    if tensor.dtype.startswith("complex"):
        parts = zip(tensor.preview[: 2 * most : 2], tensor.preview[1::2], strict=False)
        return [f"{complex(float(real), float(imaginary)):.7g}" for real, imaginary in parts]
    return [text.value(number, tensor.dtype) for number in tensor.preview[:most]]


def kind(tensor: TensorRecord) -> str:
    return f"{tensor.dtype}{text.shape(tensor.shape)}"


def repetition(tensor: TensorRecord) -> list[str]:
    """How each long axis is made from the stored entries."""
    sentences = []
    for axis, stretch in enumerate(tensor.stretches or ()):
        if stretch:
            period = "entry" if stretch.period == 1 else f"{stretch.period:,} entries"
            sentence = f"axis {axis} repeats the first stored {period}"
            if stretch.positions:
                places = text.listing(map(str, stretch.positions), 6)
                sentence += f", and has the rest at {places}"
            sentences.append(sentence)
    return sentences


def layout(record: LayoutRecord | None) -> list[str]:
    if record is None:
        return []
    remarks = [f"element strides {text.shape(record.strides)}"]
    remarks += [f"offset {record.offset}"] * bool(record.offset) + ["read-only"] * record.readonly
    remarks += [f"in the memory of {text.name(record.shares)}"] if record.shares else []
    return [", ".join(remarks)]
