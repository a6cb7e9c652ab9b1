"""Making Triton's autotuners use a chosen configuration, in place of timing them all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

# An autotuner passes over a configuration that raises one of these.
UNUSABLE = ("CompileTimeAssertionFailure", "OutOfResources", "PTXASError")


@dataclass
class Tuning:
    """The most configurations that any autotuner had, and those that ran."""

    count: int = 0
    used: list[str] = field(default_factory=list)


@contextmanager
def configured(choice: int | None, tunes: bool) -> Iterator[Tuning]:
    """With no choice, each autotuner keeps to its last winner, unless it `tunes` as it would."""
    tuning, module = Tuning(), sys.modules.get("triton.runtime.autotuner")
    if module is None:
        yield tuning
        return
    original = module.Autotuner.run
    tunes = tunes and os.environ.get("TRITON_INTERPRET") != "1"  # The interpreter cannot time.

    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        every, best = self.configs, getattr(self, "best_config", None)
        if len(every) < 2:
            return original(self, *args, **kwargs)
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        usable = list(self.prune_configs(kwargs))
        tuning.count = max(tuning.count, len(usable))
        if tunes:
            return original(self, *args, **kwargs)
        is_kept = choice is None and any(each is best for each in usable)
        chosen = best if is_kept else usable[(choice or 0) % len(usable)]
        tuning.used.append(f"{self.base_fn.__name__}({_described(chosen)})")
        self.configs = [chosen]
        try:
            return original(self, *args, **kwargs)
        finally:
            self.configs, self.best_config = every, best

    module.Autotuner.run = run
    try:
        yield tuning
    finally:
        module.Autotuner.run = original


def _described(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())
