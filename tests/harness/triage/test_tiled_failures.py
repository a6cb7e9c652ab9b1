"""Faults that only a large input shows, from the run to the shrunk failure."""

from opconform.harness import check, passed

RMS_NORM = """
    import numpy as np
    {declarations}
    def rms_norm(x, weight, eps):
        {guard}
        squares = np.square(x, dtype=float)
        {fault}
        return (x / np.sqrt(squares.mean(-1, keepdims=True) + eps) * weight).astype(x.dtype)
"""
WHOLE_TILES = {
    "declarations": 'ACCEPTS = {"D": range(128, 1 << 20, 128)}; LAYOUTS = "last_contiguous"',
    "guard": "assert x.shape[-1] % 128 == 0 and (x.strides[-1] == x.itemsize or not x.size)",
}


def judged(inline, text, **options):
    plugin = inline.write("mine.py", text)
    return check(plugin, dtypes=["float32"], checks=["values"], effort="quick", jobs=1, **options)


def rms_norm(inline, declarations="", guard="", fault="", **options):
    text = RMS_NORM.format(declarations=declarations, guard=guard, fault=fault)
    return judged(inline, text, **options)


def shapes_in(results, clause):
    (failure,) = (each for each in results.failures if each.clause == clause)
    return {name: tuple(tensor.shape) for name, tensor in failure.case.tensors.items()}


def test_a_kernel_of_whole_tiles_is_judged_on_about_as_many_cases_as_a_free_one(inline):
    free, tiled = rms_norm(inline), rms_norm(inline, **WHOLE_TILES, shapes=["D=1664"])
    assert passed(free) and passed(tiled)
    counts = [sum(r.cases for r in each.results if r.level == "core") for each in (free, tiled)]
    assert counts[1] >= 0.85 * counts[0] > 50
    assert tiled.coverage[0].sizes["D"][0] == 128
    assert tiled.coverage[0].scenarios["given_shape"]


def test_a_fault_in_the_third_tile_is_found_and_shrunk_to_three_tiles(inline):
    results = rms_norm(inline, **WHOLE_TILES, fault="squares[..., 256:384] = 0")
    assert shapes_in(results, "rms_norm.value") == {"x": (384,), "weight": (384,)}


def test_a_failure_at_the_users_large_shape_shrinks_until_it_is_not_large(inline):
    kernel = """
        def matmul(a, b):
            return a @ b * (a.shape[-2] <= 600 or b.shape[-1] <= 600)
    """
    results = judged(inline, kernel, shapes=["M=1024 K=512 N=1024"])
    shapes = shapes_in(results, "matmul.value")
    assert shapes["a"][1] == 1 and shapes["a"][0] > 600 < shapes["b"][1]
    assert len({failure.finding for failure in results.failures}) == 1
