"""Running a check in a child process, so that no crash, hang or exit is taken for a fix."""

import argparse
import contextlib
import faulthandler
import importlib
import importlib.metadata
import os
import subprocess
import sys
import tempfile
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .calls import Call, Record, Remains

LOADING_SECONDS = 600


def load(failure: Record, path: str | None) -> Any:
    """The plug-in: the file at `path`, or else whatever the failure was found in."""
    if path is None and "module" in failure:
        sys.path.append(os.getcwd())
        group = "opconform.implementations"
        for entry in importlib.metadata.entry_points(group=group, name=failure["source"]):
            if entry.module == failure["module"]:
                return entry.load()
        return importlib.import_module(failure["module"])
    file = Path(path or failure["source"]).resolve()
    home = file.parent if file.name == "__init__.py" else file
    sys.path.insert(0, str(home.parent))
    name = home.stem if home.stem.isidentifier() and home.stem not in sys.modules else "_plugin"
    sys.modules[name] = module = types.ModuleType(name)
    module.__file__ = str(file)
    if home != file:
        module.__path__ = [str(home)]
    # From the source: cached bytecode misses an edit made within the same second.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def attempt(failure: Record, check: Callable[[Call], None], kind: Any, path: str | None) -> int:
    try:
        plugin = load(failure, path)
        getattr(plugin, failure["function"]["name"])
        tensors = kind(failure.get("device") or str(getattr(plugin, "DEVICE", "") or "") or None)
    except (Exception, SystemExit):
        traceback.print_exc()
        print("The plug-in cannot be loaded. Name its file as this script's argument.")
        return 2
    try:
        for turn in range(failure["attempts"]):
            # Some turns go without the earlier call, in case the fault keeps to a rhythm.
            if "before" in failure and failure["probe"] != "memory" and turn % 3 < 2:
                with contextlib.suppress(Exception):
                    Call(failure, plugin, tensors, failure["before"]).prepare().run()
            check(Call(failure, plugin, tensors, failure["case"]))
    except Remains as remains:
        print(f"The fault remains: {remains}.")
    except NotImplementedError as error:
        print(f"The case cannot be judged: the plug-in raised {error!r:.200}.")
        return 2
    except (Exception, SystemExit) as error:
        traceback.print_exc(limit=-4)
        print(f"The fault remains: it raised {type(error).__name__}.")
    else:
        print("The fault is gone.")
        return 0
    return 1


def main(failure: Record, check: Callable[[Call], None], kind: Any) -> int:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("plugin", nargs="?", help="a .py file to try in place of the recorded one")
    parser.add_argument("--here", action="store_true", help="no child or time limit: for debuggers")
    parser.add_argument("--verdict", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.update(failure["environment"])
    faulthandler.enable()
    if options.here:
        return attempt(failure | {"timeout": 0}, check, kind, options.plugin)
    if options.verdict:
        faulthandler.dump_traceback_later(LOADING_SECONDS, exit=True)
        Path(options.verdict).write_text(str(attempt(failure, check, kind, options.plugin)))
        sys.stdout.flush()
        os._exit(0)  # A thread that the plug-in left running would keep the process alive.
    with tempfile.TemporaryDirectory() as folder:
        verdict = Path(folder, "verdict")
        command = [sys.executable, *sys.argv, "--verdict", str(verdict)]
        status = subprocess.run(command, stdin=subprocess.DEVNULL).returncode
        if verdict.exists():
            return int(verdict.read_text())
    print(f"The fault remains: it crashed, hung or exited (status {status}).")
    return 1
