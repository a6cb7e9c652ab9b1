"""A function under torch.compile is judged compiled, or the verdict says that it was not.

Dynamo gives up on a function silently, and for good: at its limit of recompilations, or after one
call that it cannot trace, such as an invalid one. Its counters show when that has happened.
"""

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ..model.protocol import Reply

EAGER = "torch.compile ran some calls eagerly"
DISABLED = "torch.compile was disabled"

# Cases differ in rank, dtype and strides far more than a model's calls, for which 8 is the default.
_RECOMPILATIONS = 64
# With fullgraph=True the limit is an error: the second of these in PyTorch 2.6.
_LIMIT_ERRORS = frozenset({"FailOnRecompileLimitHit", "RecompileLimitExceeded"})


class _Counts(NamedTuple):
    """Frames that Dynamo tried to compile, those on which it failed, and the graphs it made.

    `unsupported` counts what it met and could not trace.
    """

    tried: int = 0
    failed: int = 0
    graphs: int = 0
    unsupported: int = 0


def _dynamo() -> Any:
    return sys.modules.get("torch._dynamo")


def limit_name(config: Any) -> str:
    """What Dynamo's settings call the limit on recompilations. PyTorch 2.6 has the second name."""
    return "recompile_limit" if hasattr(config, "recompile_limit") else "cache_size_limit"


def _counts() -> _Counts:
    if not (dynamo := _dynamo()):
        return _Counts()
    frames, stats = dynamo.utils.counters["frames"], dynamo.utils.counters["stats"]
    unsupported = sum(dynamo.utils.counters["unimplemented"].values())
    failed = frames["total"] - frames["ok"]
    return _Counts(frames["total"], failed, stats["unique_graphs"], unsupported)


def _counted(call: Callable[[], Reply]) -> tuple[Reply, _Counts]:
    before, reply = _counts(), call()
    counts = _Counts(*(now - then for now, then in zip(_counts(), before, strict=True)))
    # PyTorch 2.6 counts a frame that it gave up on among those that went well.
    gave_up = counts.tried and counts.unsupported > 0 and not counts.graphs
    return reply, counts._replace(failed=counts.tried) if gave_up else counts


def _is_disabled(dynamo: Any) -> bool:
    stance = getattr(getattr(dynamo.eval_frame, "_stance", None), "stance", "default")
    is_off = dynamo.config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1"
    return bool(is_off or stance not in ("default", "fail_on_recompile"))


class CompiledCalls:
    """`eager` is the operator with a valid call that cannot be compiled, while it is judged."""

    def __init__(self) -> None:
        self.eager: str | None = None

    def make(self, op: str, call: Callable[[], Reply]) -> Reply:
        """Make a call, and again with Dynamo reset if earlier calls may have left it eager."""
        if self.eager == op:
            return call()._replace(remark=EAGER)
        if dynamo := _dynamo():
            if _is_disabled(dynamo):
                return call()._replace(remark=DISABLED)
            limit = limit_name(dynamo.config)
            setattr(dynamo.config, limit, max(getattr(dynamo.config, limit), _RECOMPILATIONS))
            if self.eager:  # Two operators may share a function.
                self.eager = None
                dynamo.reset()
        reply, counts = _counted(call)
        if counts.failed or not _LIMIT_ERRORS.isdisjoint(reply.error_types):
            _dynamo().reset()
            reply, counts = _counted(call)
        if counts.failed and reply.outcome == "returned":
            self.eager = op
            return reply._replace(remark=EAGER)
        if counts.tried and (not counts.graphs or reply.outcome == "raised"):
            _dynamo().reset()
        return reply
