"""One check for each kind of fault. Each raises Remains, or returns if the fault is gone."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

import numpy as np

from .calls import Call, Record, Remains
from .frameworks import extent, strided


def compare(failure: Record, values: Any) -> None:
    """Hold each stored element to its expected value, within its bound."""
    name, shape = failure["output"], failure["shape"]
    if values.size != np.prod(shape):
        raise Remains(f"{name} has shape {list(values.shape)}, not {shape}")
    for index, *numbers in failure["elements"]:
        got, (expected, bound) = float(values.reshape(shape)[tuple(index)]), map(float, numbers)
        if not (repr(got) == repr(expected) or abs(got - expected) <= bound):
            wanted = f"within {bound:.3g} of {expected}" if bound else expected
            raise Remains(f"{name}{index or ''} is {got}, not {wanted}")


def check_values(call: Call) -> None:
    compare(call.failure, call.read(call.prepare().run(), call.failure["position"]))


def check_returns(call: Call) -> None:
    for result in call.prepare().run():
        call.tensors.read(result)  # A device reports a fault only when its work is waited for.


def check_survives(call: Call) -> None:
    try:
        check_returns(call)
    except Exception as error:
        print(f"It raised {type(error).__name__}, as it may.")


def check_structure(call: Call) -> None:
    """The results are tensors, of the specified shape or dtype."""
    failure, results = call.failure, call.prepare().run()
    for position, shape in failure["shapes"].items():
        name, is_there = call.slots[position], position < len(results)
        if (not is_there or results[position] is None) and position in failure["optional"]:
            continue
        values = call.read(results, position)
        if failure["symptom"] == "dtype":
            is_number = type(results[position]) in (int, float)
            if (dtype := "a Python number" if is_number else values.dtype.name) != failure["dtype"]:
                raise Remains(f"{name} is {dtype}, not {failure['dtype']}")
        elif list(values.shape) not in (shape, *[[1]] * (failure["lenient"] and shape == [])):
            raise Remains(f"{name} has shape {list(values.shape)}, not {shape}")


def refusal(failure: Record, error: Exception | None) -> None:
    if isinstance(error, NotImplementedError):
        raise error
    if error is None:
        raise Remains("it returned a result for an invalid call")
    if failure["symptom"] == "error_type" and not isinstance(error, ValueError):
        raise Remains(f"it raised {type(error).__name__}, not ValueError")
    if failure["symptom"] == "error_message" and failure["expected"] not in str(error):
        raise Remains(f"its message {str(error)!r:.2000} lacks {failure['expected']!r}")


def check_refused(call: Call) -> None:
    try:
        check_returns(call)
    except Exception as error:
        return refusal(call.failure, error)
    return refusal(call.failure, None)


def linked(pairs: Iterable[Any], a: Any, b: Any) -> bool:
    """Whether two dimensions are equal, given these equalities."""
    pairs, reached = list(pairs), {a}
    for _ in pairs:
        reached |= {dim for pair in pairs if reached & set(pair) for dim in pair}
    return b in reached


class Unequal(ValueError):
    """What `equal` raises for two different integers."""


def check_shape_function(call: Call) -> None:
    failure, recorded = call.failure, list[Any]()
    symbols = {name: tuple(shape) for name, shape in call.case["symbols"].items()}

    def equal(a: Any, b: Any) -> None:
        dims = {dim for pair in [*recorded, (a, b)] for dim in pair if not isinstance(dim, str)}
        if any(linked([*recorded, (a, b)], *pair) for pair in combinations(dims, 2)):
            raise Unequal(f"dimensions {a} and {b} cannot be equal")
        recorded.append((a, b))

    try:
        returned = call.invoke(failure["function"], **symbols, equal=equal)
    except Exception as error:
        if "implied" in failure:
            raise
        return None if isinstance(error, Unequal) else refusal(failure, error)
    if "implied" not in failure:
        return refusal(failure, None)
    if failure["symptom"] == "constraints":
        for a, b in failure["required"]:
            if not linked(recorded, a, b):
                raise Remains(f"it does not record {a} = {b}")
        for a, b in recorded:
            if not linked(failure["implied"], a, b):
                raise Remains(f"it records {a} = {b}, which need not hold")
        return None
    if not isinstance(returned, tuple | list):
        raise Remains(f"it returned {returned!r:.200}, not shapes")
    is_one = not any(each is None or isinstance(each, tuple | list) for each in returned)
    shapes, pairs = [returned] if is_one else list(returned), [*failure["implied"], *recorded]
    if len(shapes) > len(call.slots):
        raise Remains(f"it returned {len(shapes)} shapes, for {len(call.slots)} outputs")
    for position, wanted in failure["shapes"].items():
        got = shapes[position] if position < len(shapes) else None
        if (got is None and position) or (failure["lenient"] and (wanted, got) == ([], (1,))):
            continue
        fits = got is not None and wanted is not None and len(got) == len(wanted)
        if not fits or not all(
            a == "?" or linked(pairs, a, b) for a, b in zip(wanted, got or (), strict=True)
        ):
            raise Remains(f"it gives {call.slots[position]} the shape {got}, not {wanted}")
    return None


def check_memory_intact(call: Call) -> None:
    """The call changes none of its inputs' elements, or nothing around them."""
    call.prepare()
    outputs = {name: call.arguments.get(name) for name in call.failure["outputs"]}
    watched = {name: each for name, each in outputs.items() if hasattr(each, "shape")} | call.flats
    for name, record in call.case["tensors"].items():
        if record.get("layout", {}).get("shares"):
            del watched[name]  # The input that it is a view of accounts for the whole buffer.
    before = {name: call.tensors.read(each).copy() for name, each in watched.items()}
    call.run()
    for name, old in before.items():
        unit = f"u{old.itemsize}"
        changed = call.tensors.read(watched[name]).view(unit) != old.view(unit)
        own = np.full(old.shape, name not in call.places)
        if name in call.places:
            strided(own, *call.places[name])[...] = True
        if call.failure["symptom"] == "input_changed" and (changed & own).any():
            raise Remains(f"it changed {(changed & own).sum()} of the elements of {name}")
        if call.failure["symptom"] == "out_of_bounds" and (changed & ~own).any():
            raise Remains(f"it wrote {(changed & ~own).sum()} elements outside {name}")


def overlap(call: Call, a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    first, second = extent(call.tensors, a), extent(call.tensors, b)
    return max(first.start, second.start) < min(first.stop, second.stop)


def own_results(call: Call) -> Record:
    """The results of a call that must have memory of their own."""
    pairs = zip(call.slots, call.run(), strict=False)
    return {f"the result {n}": each for n, each in pairs if n not in call.failure["aliases"]}


def check_no_alias(call: Call) -> None:
    results = own_results(call.prepare())
    given = {name: call.arguments.get(name) for name in call.failure["outputs"]} | call.flats
    for name, result in results.items():
        for other, tensor in (given | results).items():
            if other != name and overlap(call, result, tensor):
                raise Remains(f"{name} shares memory with {other}")


def check_results_intact(call: Call) -> None:
    """Every result is held through enough calls to come round a ring of output buffers."""
    held = list(own_results(call.prepare()).items())
    call.refill(call.failure["before"])
    for _ in range(call.failure["laps"]):
        held = [(name, each) for name, each in held if hasattr(each, "shape")]
        before = [call.tensors.read(each).tobytes() for _, each in held]
        later = own_results(call.prepare())
        for (name, result), bits in zip(held, before, strict=True):
            if any(overlap(call, result, each) for each in later.values()):
                raise Remains(f"a later call reused the memory of {name}")
            if call.tensors.read(result).tobytes() != bits:
                raise Remains(f"a later call changed {name}")
        held += later.items()


def across_calls(call: Call) -> Iterator[list[Any]]:
    """The results for other values, the case, the others in its buffers, and its own again."""
    other, own = call.failure["before"], call.case
    yield call.on(other).prepare().run()
    kept: list[Any] = []
    for case in (own, other, own):
        if kept and case is own:  # Whoever gets a result may write over it.
            for values in map(call.tensors.read, kept):
                if values is not None and values.flags.writeable:
                    values[...] = 77
        if kept:
            call.refill(case)
        yield (results := call.prepare().run())
        kept += results


def check_sequence_returns(call: Call) -> None:
    for results in across_calls(call):
        for result in results:
            call.tensors.read(result)


def check_stateless(call: Call) -> None:
    """The stored elements are right on both calls with the values that they belong to."""
    failure = call.failure
    seen = [call.read(results, failure["position"]).copy() for results in across_calls(call)]
    complaints: list[list[Remains]] = [[], []]
    for at, values in enumerate(seen):
        try:
            compare(failure, values)
        except Remains as complaint:
            complaints[at % 2].append(complaint)
    # The elements are those of the case or of the other values, so one pair must fit them twice,
    # and the other must not fit them on one call alone.
    if all(complaints) or 1 in map(len, complaints):
        raise min(filter(None, complaints), key=len)[0]


def check_repeatable(call: Call) -> None:
    bits = [
        [values.tobytes() for values in map(call.tensors.read, results) if values is not None]
        for results in across_calls(call)
    ]
    if bits[:2] != bits[2:]:
        raise Remains("two calls with the same values gave different bits")


def check_in_place(call: Call) -> None:
    """The result is left at the start of the first input, and what is returned agrees."""
    name, results = next(iter(call.flats)), call.run()
    left = strided(call.tensors.read(call.flats[name]), *call.places[name])
    if call.tensors.address(call.arguments[name]) is not None:
        compare(call.failure, left.flat[: int(np.prod(call.failure["shape"]))])
    returned = call.tensors.read(results[0]) if results else None
    if returned is not None and returned.size == np.prod(call.failure["shape"]):
        compare(call.failure, returned)


def check_view(call: Call) -> None:
    name, (returned, *_) = next(iter(call.flats)), [*call.run(), None]
    if not overlap(call, returned, call.flats[name]):
        raise Remains(f"what it returned is no view of {name}")
    if list(returned.shape) != (wanted := call.failure["shapes"][0]):
        raise Remains(f"it returned a view of shape {list(returned.shape)}, not {wanted}")
