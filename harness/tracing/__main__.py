"""The tracer's loop. It answers one question for each connection to an inherited socket."""

import gc
import os
import shutil
import socket
import sys
import threading
import warnings
from multiprocessing.connection import Connection


def _exit_with_parent(folder: str) -> None:
    """Standard input is a pipe that only the parent holds."""
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def main(descriptor: int) -> None:
    listener = socket.socket(fileno=descriptor)
    folder = os.path.dirname(listener.getsockname())
    threading.Thread(target=_exit_with_parent, args=[folder], daemon=True).start()
    warnings.simplefilter("ignore")
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # A compiled reference is traced as it is written.
    gc.disable()  # Importing PyTorch makes many objects, and no garbage.
    from .service import Service

    service = Service()
    gc.freeze()
    gc.enable()
    while True:
        with Connection(listener.accept()[0].detach()) as connection:
            try:
                connection.send(service.answer(*connection.recv()))
            except (EOFError, ConnectionError):
                continue  # The asker was interrupted.


main(int(sys.argv[1]))
