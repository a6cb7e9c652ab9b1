"""Measure what a verdict on the README's rms_norm costs, beside our targets. Linux only.

    python -m scripts.verdict_times [small large slow shapes candidates]

Each call of assert_conforms has a fresh process. Its CPU seconds include importing opconform, and
leave out importing PyTorch and the kernel's own time.
"""

import argparse
import contextlib
import inspect
import io
import os
import resource
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import torch
from torch import Tensor

from .kernelbench import usage, verdicts

# What was measured, its figure, the most that it should be, and the verdicts that were given.
Row = tuple[str, float, float, str]

SHAPES = [{"x_0": m, "x_1": n} for m in (1, 7, 32, 64) for n in (64, 200, 512, 1000)]
BROKEN = (
    "def rms_norm(x, weight:",
    "import a_missing_module",
    "def rms_norm(x, weight): raise RuntimeError('no kernel image')",
    "import os\ndef rms_norm(x, weight): os.abort()",
    "import time\ndef rms_norm(x, weight): time.sleep(1000)",
)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def right(x: Tensor, weight: Tensor) -> Tensor:
    sums = [tile.pow(2).sum(-1, keepdim=True) for tile in x.split(128, -1)]
    return weight * x * torch.rsqrt(sum(sums) / x.shape[-1] + 1e-6)


def wrong(x: Tensor, weight: Tensor) -> Tensor:
    """A partial last tile counts as much as a whole one."""
    means = [tile.pow(2).mean(-1, keepdim=True) for tile in x.split(128, -1)]
    return weight * x * torch.rsqrt(sum(means) / len(means) + 1e-6)


@dataclass(frozen=True)
class Cost:
    """`memory` is how far the peak rose, in multiples of the example's size."""

    verdict: str
    cpu: float
    wall: float
    memory: float


def _cpu_seconds() -> float:
    return time.process_time() + usage()[0]


def _asserted(
    kernel: Callable[..., Tensor], size: tuple[int, int], compiling: float, options: dict[str, Any]
) -> Cost:
    seen, own = set(), 0.0

    def timed(x: Tensor, weight: Tensor) -> Tensor:
        nonlocal own
        began = time.process_time()
        if compiling and x.shape not in seen:
            seen.add(x.shape)
            time.sleep(compiling)
        out = kernel(x, weight)
        own += time.process_time() - began
        return out

    torch.manual_seed(0)
    x, weight = torch.randn(size), torch.randn(size[1])
    warnings.simplefilter("ignore")
    resident, cpu, wall = psutil.Process().memory_info().rss, _cpu_seconds(), time.monotonic()
    from opconform.harness import assert_conforms

    verdict = "pass"
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        try:
            assert_conforms(timed, rms_norm, x, weight, out=out, **options)
        except AssertionError:
            verdict = "fail"
    risen = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - resident
    return Cost(verdict, _cpu_seconds() - cpu - own, time.monotonic() - wall, risen / x.nbytes)


def asserted(
    kernel: Callable[..., Tensor],
    size: tuple[int, int] = (64, 1024),
    compiling: float = 0.0,
    **options: Any,
) -> Cost:
    with ProcessPoolExecutor(max_tasks_per_child=1) as fresh:  # That spawns, and does not fork.
        return fresh.submit(_asserted, kernel, size, compiling, options).result()


def _said(cost: Cost) -> str:
    return f"{cost.verdict} after {cost.wall:.1f} s"


def small() -> Iterator[Row]:
    for kernel, most in (right, 2), (wrong, 3):
        cost = asserted(kernel)
        yield f"64 x 1,024, {kernel.__name__}: CPU s", cost.cpu, most, _said(cost)


def large() -> Iterator[Row]:
    one = asserted(right, (4096, 4096))
    yield "4,096 x 4,096, right: CPU s", one.cpu, 8, _said(one)
    ten = asserted(right, (40960, 4096))
    yield "ten times that: memory per byte of example", ten.memory, one.memory, _said(ten)


def slow() -> Iterator[Row]:
    for kernel in right, wrong:
        cost = asserted(kernel, compiling=3.0)
        yield f"3 s for each new shape, {kernel.__name__}: wall s", cost.wall, 40, cost.verdict


def shapes() -> Iterator[Row]:
    without, cost = asserted(right), asserted(right, shapes=SHAPES)
    yield f"{len(SHAPES)} shapes: CPU s", cost.cpu, 2 * without.cpu, _said(cost)


def candidates() -> Iterator[Row]:
    """In each 20 there are nine right ones, ten wrong ones and a broken one."""
    head = "import torch\nfrom torch import Tensor\n"
    texts = []
    for broken in BROKEN * 2:
        kernels = [wrong, right] * 9 + [wrong]
        texts += [f"{inspect.getsource(each)}rms_norm = {each.__name__}" for each in kernels]
        texts.append(broken)
    inputs = "def rms_norm_inputs(): return torch.randn(64, 1024), torch.randn(1024)"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "problem.py").write_text(head + inspect.getsource(rms_norm) + inputs)
        (folder / "candidates").mkdir()
        for at, text in enumerate(texts):
            (folder / "candidates" / f"candidate_{at:03}.py").write_text(head + text)
        cpu, wall = usage()[0], time.monotonic()
        found = list(verdicts(folder, "problem.py", ["--timeout", "5"]))
    cpu, wall = usage()[0] - cpu, time.monotonic() - wall
    pairs = zip(texts, found, strict=True)
    agreed = sum(text.endswith("right") == (each.word == "pass") for text, each in pairs)
    said = f"{agreed} as they should be, after {wall:.0f} s"
    yield f"{len(texts)} candidates: CPU s each", cpu / len(texts), 1, said
    # The next candidate's worker is sometimes counted too, so the greatest would be noise.
    first, last = (median(each.gigabytes for each in part) for part in (found[:40], found[-40:]))
    yield "median memory of the last 40 over the first 40", last / first, 1.05, f"{last:.2f} GB"


def main() -> None:
    every = {each.__name__: each for each in (small, large, slow, shapes, candidates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*every], help=f"some of {' '.join(every)}")
    names = parser.parse_args().names
    if unknown := set(names) - every.keys():
        parser.error(f"{min(unknown)!r} is none of {' '.join(every)}")
    print(f"{'':48}{'figure':>7}{'target':>7}{'load':>13}  verdict")
    for name in names:
        for what, figure, most, said in every[name]():
            word, load = "met" if figure <= most else "MISSED", os.getloadavg()[0]
            print(f"{what:48}{figure:7.2f}{most:7.2f} {word:6}{load:6.1f}  {said}", flush=True)


if __name__ == "__main__":
    main()
