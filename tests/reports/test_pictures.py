import re
from xml.etree import ElementTree

import numpy as np
import pytest

from opconform.reports import diagnostic, pictures
from opconform.reports.results import Accuracy, Growth


def chart(make, **curves):
    growth = [Growth(impl=n, op="op", dtype="float32", points=p) for n, p in curves.items()]
    return list(pictures.growth(make.results([make.row(impl=n) for n in curves], growth=growth)))


def points(picture, style):
    paths = ElementTree.fromstring(picture.svg).iterfind(f".//path[@class='{style}']")
    return [
        np.array(re.findall(r"[-\w.]+", re.sub("[ML]", " ", p.get("d"))), float).reshape(-1, 2)
        for p in paths
    ]


def test_an_error_past_the_bound_is_drawn_above_it_and_named(make):
    (picture,) = chart(
        make,
        steady=[(10, 1e-8, 1e-6), (10**6, 1e-8, 1e-4)],
        drifting=[(10, 1e-8, 1e-6), (10**6, 1e-2, 1e-4)],
    )
    (bound,), (steady, drifting) = points(picture, "bound"), points(picture, "line")
    assert drifting[1, 1] < bound[1, 1] < steady[1, 1]
    assert picture.caption == "Beyond the bound: drifting, first at 1,000,000 terms."


@pytest.mark.parametrize(
    "curve",
    [
        [(1, 0, 0)],
        [(1, 0, 1e-7), (10, "nan", 1e-6), (100, "inf", "inf")],
        [(0, 1, 1), (1, 5e-324, 1e308), (2**62, -1, "nan")],
    ],
)
def test_every_point_lies_inside_the_picture(make, curve):
    (picture,) = chart(make, mine=curve)
    drawn = np.concatenate(points(picture, "line") + points(picture, "bound"))
    assert ((drawn >= 0) & (drawn <= (380, 250))).all()


def test_implementations_in_one_chart_have_different_markers(make):
    charts = chart(make, **{f"impl{n}": [(1, 1, 1)] for n in range(8)})
    assert [len({key for key, _ in picture.legend}) - 1 for picture in charts] == [6, 2]


def test_a_tile_with_too_much_error_is_named_mapped_and_profiled():
    grid = np.ones((32, 64))
    grid[8:16, 48:] = 50
    accuracy = Accuracy(
        output="out", position=0, shape=[256, 128], ratio=25, limit=10, axis=0, start=64, stop=128,
        profiles=[grid.max(1).tolist(), grid.max(0).tolist()], grid=grid.tolist(),
    )  # fmt: skip
    assert diagnostic.where(accuracy) == "in [64:128, 96:128] of out[256, 128]"
    map, *profiles = pictures.excess_error(accuracy)
    assert re.findall(r"M(\d+) (\d+)h(\d+)", map.svg) == [
        ("48", str(r), "16") for r in range(8, 16)
    ]
    assert [each.svg.count('class="wrong"') for each in profiles] == [8, 16]


@pytest.mark.parametrize(
    ("shape", "wrong", "where"),
    [
        ((33,), np.s_[32:], "position 32"),
        ((640,), np.s_[630:], "positions 630 to 639"),
        ((8, 64), np.s_[:, 32], "rows 0 to 7 and column 32"),
        ((4, 16, 3), np.s_[3, 14:, :1], "rows 62 to 63 and column 0"),
    ],
)
def test_the_map_gives_away_a_tail_or_a_seam(make, shape, wrong, where):
    got = np.zeros(shape)
    got[wrong] = 1
    mismatch = make.mismatch(np.zeros(shape), got)
    picture = pictures.wrong_elements(mismatch)
    assert f"lie within {where}," in picture.caption
    runs = re.findall(r"M(\d+) (\d+)h(\d+)", picture.svg)
    drawn = {(int(y), int(x) + step) for x, y, length in runs for step in range(int(length))}
    assert drawn == set(map(tuple, np.argwhere(mismatch.grid)))
