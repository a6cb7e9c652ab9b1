"""A whole benchmark: every row for every rival, set against each other and the memory bandwidth."""

import contextlib
import importlib.util
import os
import signal
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ...reports.benchmark import WITHOUT_REUSE, Benchmark, TimedRow
from ...spec.workloads import Workload, workloads
from ..model import machine
from ..model.errors import UsageError
from ..model.sources import Source, resolve
from ..run import runner
from ..worker.client import Worker
from . import session

Rates = dict[str, dict[str, float]]

_LIGER = "opconform.impls.adapters.liger_ops"


def without_reuse(source: Source) -> Source:
    """A second copy of the bundled CPU kernels, which keeps no memory for results."""
    if source.argument != "cpu":
        raise UsageError(
            f"--without-reuse is about the cpu kernels' results, but {source.name} is named first. "
            "Name cpu first, or leave the flag out."
        )
    environment = {**source.environment, "OPCONFORM_REUSE_RESULTS": "0"}
    return replace(source, name=source.name + WITHOUT_REUSE, environment=environment)


def gpu_peers() -> list[Source]:
    """Those that are installed, for the bundled CUDA kernels when no other rival is named."""
    if importlib.util.find_spec("torch") is None:
        return []
    liger = [Source("liger", _LIGER, _LIGER)] if importlib.util.find_spec("liger_kernel") else []
    return [resolve("torch"), resolve("torch-compile"), *liger]


def _has_variant(workload: Workload, variants: Sequence[str]) -> bool:
    if not workload.variant and "plain" in variants:
        return True
    return any(text in workload.variant for text in variants or [""])


def run(
    sources: Sequence[Source],
    options: runner.Options,
    sizes: Sequence[str],
    variants: Sequence[str],
    threads: int,
    progress: runner.Progress,
) -> Benchmark:
    started, chosen = datetime.now(UTC), runner.operators(options)
    hardware = machine.hardware()
    if [source.argument for source in sources] == ["cuda"]:
        sources = [*sources, *gpu_peers()]
        options = replace(options, device=options.device or "cuda")
    if hasattr(os, "sched_setaffinity"):  # Workers inherit it, and JAX sizes its pool by it.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    rows: list[TimedRow] = []
    rates: list[Rates] = []
    complete = True
    with contextlib.ExitStack() as stack:
        workers = []
        for source in sources:
            environment = {**session.environment(threads), **source.environment}
            load = options.load(replace(source, environment=environment))
            workers.append(stack.enter_context(Worker(load, options.timeout, {})))
        descriptions = [worker.description for worker in workers]
        first = descriptions[0].implementation
        on_gpu = first.device != "cpu" and not first.simulated
        table = [
            (chosen[op], workload, dtype)
            for op in runner.scheduled(options, chosen, descriptions)
            if any(op in each.functions for each in descriptions[: None if options.ops else 1])
            for workload in workloads(chosen[op].operator, on_gpu)
            if workload.size in (sizes or [workload.size]) and _has_variant(workload, variants)
            for dtype in options.dtypes or ("float32", "float64")
        ]
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        try:
            for at, (definition, workload, dtype) in enumerate(table):
                if at % 20 == 0:
                    rates.append(session.bandwidth(workers))
                step = f"{definition.operator.name} {workload.size} {workload.variant} {dtype}"
                progress(at + 1, len(table), step)
                rows += session.rows(workers, definition, workload, dtype)
        except KeyboardInterrupt:
            complete = False
    if complete and not rows:
        raise UsageError("No row of the table fits. Loosen --op, --dtype, --size or --variant.")
    bandwidth = {
        device: {
            kind: statistics.median(r[device][kind] for r in rates if kind in r.get(device, ()))
            for kind in kinds
        }
        for device, kinds in (rates[0] if rates else {}).items()
    }
    implementations = [each.implementation for each in descriptions]
    devices = {each.name: each.device for each in implementations if not each.simulated}
    return Benchmark(
        started=started.isoformat(timespec="seconds"),
        complete=complete,
        threads=threads,
        versions=machine.versions(),
        hardware=hardware,
        bandwidth=bandwidth,
        implementations=implementations,
        rows=[_compared(row, bandwidth, devices) for row in rows],
    )


def _compared(row: TimedRow, bandwidth: Rates, devices: Mapping[str, str]) -> TimedRow:
    measurements = []
    for own in row.measurements:
        name = own.impl.removesuffix(WITHOUT_REUSE)
        others = [
            each.seconds
            for each in row.measurements
            if each.seconds and each.impl.removesuffix(WITHOUT_REUSE) != name
        ]
        rates = bandwidth.get(devices.get(own.impl, ""), {})
        rate = rates.get(row.traffic) or rates.get("copy")
        if own.seconds and others:
            own = replace(own, speedup=min(others) / own.seconds)
        # Anything smaller lives in the cache, and owes nothing to the memory's bandwidth.
        if own.seconds and rate and row.bytes and row.size == "large":
            own = replace(own, bandwidth_share=row.bytes / own.seconds / rate)
        measurements.append(own)
    return replace(row, measurements=measurements)
