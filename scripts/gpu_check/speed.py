"""The benchmark beside PyTorch and Liger, and the targets that it is held to."""

import json
import math
import re
from collections.abc import Iterator
from itertools import product
from statistics import geometric_mean

from .running import OPCONFORM, Failed, Row, Session

DTYPES = {"float32": 4, "bfloat16": 2}  # With the bytes of an element.
# The least share of a device copy's bandwidth, for rows of a model's width and for wider ones.
SHARES, WIDE_SHARE, WIDEST = {"forward": 0.90, "backward": 0.80}, 0.75, 32_000
LEAST_SPEEDUP = 0.85  # Of any row over its fastest peer. Their geometric mean must be at least 1.
_ALONG_ROWS = re.compile(r"|width \d+|p=[\w.]+")  # The variants that have targets.


def benchmark(op: str, dtype: str, session: Session) -> str:
    """One dtype at a time, since torch.compile takes seconds for each row."""
    (session.out / "benchmark.json").unlink(missing_ok=True)
    # Named alone, cuda gets each installed peer.
    own = ("cpu", "torch", "--size", "small") if session.rehearsal else ("cuda", "--size", "large")
    options = "--op", op, "--dtype", dtype, "--out", str(session.out)
    if status := session.command(*OPCONFORM, "bench", *own, *options):
        raise Failed(f"The benchmark exited {status}.")
    return ""


def targets(ops: tuple[str, ...], session: Session) -> str:
    """Judge the contiguous rows, in the tables that the `bench` steps left in --out."""
    speedups: dict[str, list[float]] = {direction: [] for direction in SHARES}
    misses = []
    for op, dtype in product(ops, DTYPES):
        if not (file := session.out.parent / f"bench-{op}-{dtype}" / "benchmark.json").exists():
            raise Failed(f"There is no {file}. Run the step bench:{op}:{dtype} first.")
        table = json.loads(file.read_text())
        for row in table["rows"]:
            ours = row["measurements"][0]
            label = f"{op} {row['variant']} {dtype} {row['direction']}"
            if ours["result"] != "right" or not ours.get("speedup"):
                raise Failed(f"Our {label} is {ours['result']}, or has no peer.")
            if _ALONG_ROWS.fullmatch(row["variant"]):
                speedups[row["direction"]].append(ours["speedup"])
                rate = table["bandwidth"][table["implementations"][0]["device"]]["copy"]
                misses += [f"{label} is at {miss}" for miss in _misses(row, rate)]
    if not all(speedups.values()):
        raise Failed("The tables have no row of a GPU's size.")
    means = {direction: geometric_mean(values) for direction, values in speedups.items()}
    said = ", ".join(f"{mean:.2f} times the best peer {way}" for way, mean in means.items())
    if misses or min(means.values()) < 1:
        raise Failed("; ".join([said, *misses]) + ".")
    return said + "."


def _misses(row: Row, rate: float) -> Iterator[str]:
    ours, shape = row["measurements"][0], next(iter(row["shapes"].values()))
    # The table has no traffic for a lookup. Cross-entropy reads logits, and backward writes some.
    passes = 1 if row["direction"] == "forward" else 2
    traffic = row.get("bytes") or passes * math.prod(shape) * DTYPES[row["dtype"]]
    share = traffic / ours["seconds"] / rate
    if share < (SHARES[row["direction"]] if shape[-1] <= WIDEST else WIDE_SHARE):
        yield f"{share:.0%} of a copy's bandwidth"
    if ours["speedup"] < LEAST_SPEEDUP:
        yield f"{ours['speedup']:.2f} times its best peer"
