"""The benchmark beside PyTorch, and the targets that it is held to."""

import json
from itertools import product
from statistics import geometric_mean

from .running import OPCONFORM, Failed, Session

BANDWIDTH_SHARE = 0.85  # Of a device copy's, on each large memory-bound row.
DTYPES = ("float32", "bfloat16")
SPEEDUPS = {"torch": 1.3, "torch-compile": 1.0}  # Geometric means over all rows.


def benchmark(op: str, dtype: str, session: Session) -> str:
    """One dtype at a time, since torch.compile takes seconds for each row."""
    (session.out / "benchmark.json").unlink(missing_ok=True)
    own = ("cpu", "--size", "small") if session.rehearsal else ("cuda", "--device", "cuda")
    options = "--op", op, "--dtype", dtype, "--out", str(session.out)
    if status := session.command(*OPCONFORM, "bench", *own, *SPEEDUPS, *options):
        raise Failed(f"The benchmark exited {status}.")
    return ""


def targets(ops: tuple[str, ...], session: Session) -> str:
    """Judge the tables that the `bench` steps left in the same --out folder."""
    ratios: dict[str, list[float]] = {peer: [] for peer in SPEEDUPS}
    shares = []
    for op, dtype in product(ops, DTYPES):
        if not (file := session.out.parent / f"bench-{op}-{dtype}" / "benchmark.json").exists():
            raise Failed(f"There is no {file}. Run the step bench:{op}:{dtype} first.")
        for row in json.loads(file.read_text())["rows"]:
            ours, *peers = row["measurements"]
            if ours["result"] != "right" or not ours.get("seconds"):
                raise Failed(f"Our {op} {row['variant']} {row['dtype']} is {ours['result']}.")
            for peer in peers:
                if peer.get("seconds"):
                    ratios[peer["impl"]].append(peer["seconds"] / ours["seconds"])
            if row["size"] == "large" and ours.get("bandwidth_share") is not None:
                shares.append(ours["bandwidth_share"])
    if not shares or not all(ratios.values()):
        raise Failed("The tables have no large memory-bound row, or no time for a peer.")
    means = {peer: geometric_mean(values) for peer, values in ratios.items()}
    slow = sum(share < BANDWIDTH_SHARE for share in shares)
    said = ", ".join(f"{mean:.2f} times {peer}" for peer, mean in means.items())
    said += f"; {slow} of {len(shares)} large rows under {BANDWIDTH_SHARE:.0%} of copy bandwidth."
    if slow or any(means[peer] < least for peer, least in SPEEDUPS.items()):
        raise Failed(said)
    return said
