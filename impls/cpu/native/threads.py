"""A pool of helper threads that join a call within a microsecond.

Numba's own threading layers abort under concurrent callers or after a fork, depending on which one
is installed. Here the caller works through the tasks itself and helpers only take some away, so a
call needs no helper to be awake or alive. A caller that finds the pool taken works alone.
"""

import ctypes
import os
import sys
import threading

import numba

from .compiling import address, inline
from .pointers import Word, call, exchange, fetch_add, observe, words

# Offsets in the board that callers and helpers share. Each group has a cache line to itself.
_TAKEN, _YIELD, _ACQUIRE, _RELEASE, _POLL_LIMIT = 0, 8, 16, 24, 32
_ROUND, _SEATS, _KERNEL, _ARGUMENT, _TASKS = 128, 136, 144, 152, 160
_CLAIMS, _BUSY = 256, 264
_BEDS, _BED_BYTES, _LOCK = 384, 128, 8
_MOST_THREADS = 256
_BOARD_BYTES = _BEDS + _MOST_THREADS * _BED_BYTES
_FROM_BACK = 1 << 32
_YIELDS = 1000  # Yields before a helper sleeps: a few hundred microseconds.
_POLLS = 200


@inline
def _work(board: int, seat: int) -> None:
    """Claim tasks until none is left.

    Even seats claim from the front and odd ones from the back. Two threads then keep to their own
    halves of a tensor, and find them in their own caches on the next call.
    """
    kernel, argument = observe(board + _KERNEL), observe(board + _ARGUMENT)
    tasks = observe(board + _TASKS)
    while True:
        claims = fetch_add(board + _CLAIMS, _FROM_BACK if seat & 1 else 1)
        front, back = claims & (_FROM_BACK - 1), claims >> 32
        if front + back >= tasks:
            return
        call(kernel, argument, tasks - 1 - back if seat & 1 else front, seat)


def share(board: int, threads: int, kernel: int, argument: int, tasks: int) -> int:
    """Run the tasks with the helpers and return 1, or return 0 if another caller has them."""
    if exchange(board + _TAKEN, 1):
        return 0
    words(board + _KERNEL)[0] = kernel
    words(board + _ARGUMENT)[0] = argument
    words(board + _TASKS)[0] = tasks
    words(board + _CLAIMS)[0] = 0
    exchange(board + _SEATS, threads)
    fetch_add(board + _ROUND, 1)
    for seat in range(1, threads):
        bed = board + _BEDS + seat * _BED_BYTES
        if observe(bed) and exchange(bed, 0):
            call(observe(board + _RELEASE), observe(bed + _LOCK))
    _work(board, 0)
    exchange(board + _SEATS, 0)
    polls = 0
    while observe(board + _BUSY):
        polls += 1
        if polls > 100 * _POLLS:
            call(observe(board + _YIELD), 0)
    exchange(board + _TAKEN, 0)
    return 1


def serve(board: int, seat: int) -> int:
    """A helper's whole life. It never needs the GIL."""
    bed = board + _BEDS + seat * _BED_BYTES
    give_way, acquire = observe(board + _YIELD), observe(board + _ACQUIRE)
    poll_limit = observe(board + _POLL_LIMIT)
    seen = polls = 0
    while seen >= 0:
        current = observe(board + _ROUND)
        polls += 1
        if current != seen:
            seen, polls = current, 0
            fetch_add(board + _BUSY, 1)
            if seat < observe(board + _SEATS):
                _work(board, seat)
            fetch_add(board + _BUSY, -1)
        elif polls > poll_limit:
            exchange(bed, 1)
            # A caller that has cleared the flag releases the lock, which must then be taken.
            if observe(board + _ROUND) == seen or not exchange(bed, 0):
                call(acquire, observe(bed + _LOCK), 1)
            polls = 0
        elif polls % _POLLS == 0:
            call(give_way, 0)
    return 0


@inline
def distribute(pool: int, threads: int, kernel: int, argument: int, tasks: int) -> None:
    """Call kernel(argument, task, seat) for every task. No two threads have one seat."""
    if threads > 1 and tasks > 1:
        board = words(pool)[1]
        if call(words(pool)[0], board, min(threads, tasks), kernel, argument, tasks):
            return
    for task in range(tasks):
        call(kernel, argument, task, 0)


class Pool:
    """The helpers of this process, started on the first call that can use them."""

    def __init__(self) -> None:
        # Helpers outlive Python's objects at exit, so their board is never freed.
        allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
        self._board = -(-allocate(("PyMem_RawMalloc", ctypes.pythonapi))(_BOARD_BYTES + 128) // 128)
        self._board *= 128
        self._handle = (Word * 2)(0, self._board)
        self.address = ctypes.addressof(self._handle)
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._seats = 1
        self._lock = threading.Lock()
        ctypes.memset(self._board, 0, _BOARD_BYTES)
        passive = os.environ.get("OMP_WAIT_POLICY", "").upper() == "PASSIVE"
        self._write(_POLL_LIMIT, _POLLS * (1 if passive else _YIELDS))
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        for offset, function in (
            (_YIELD, give_way),
            (_ACQUIRE, ctypes.pythonapi.PyThread_acquire_lock),
            (_RELEASE, ctypes.pythonapi.PyThread_release_lock),
        ):
            self._write(offset, ctypes.cast(function, ctypes.c_void_p).value or 0)

    def _write(self, offset: int, value: int) -> None:
        Word.from_address(self._board + offset).value = value

    def threads(self) -> int:
        """How many threads a call may use: Numba's own setting."""
        # Asking before anyone has set the number would start a threading layer for nothing.
        started = getattr(numba.np.ufunc.parallel, "_is_initialized", True)
        wanted: int = numba.get_num_threads() if started else numba.config.NUMBA_NUM_THREADS
        return wanted if wanted <= self._seats else self._grow(min(wanted, _MOST_THREADS))

    def _grow(self, wanted: int) -> int:
        self._handle[0] = address(share)
        helper = ctypes.CFUNCTYPE(Word, Word, Word)(address(serve))
        allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
        acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
            ("PyThread_acquire_lock", ctypes.pythonapi)
        )
        with self._lock:
            while self._seats < wanted and (lock := allocate()):
                acquire(lock, 0)
                self._write(_BEDS + self._seats * _BED_BYTES + _LOCK, lock)
                arguments = (self._board, self._seats)
                try:
                    threading.Thread(None, helper, "opconform-cpu", arguments, daemon=True).start()
                except RuntimeError:  # The system has no thread to spare, or Python is exiting.
                    break
                self._seats += 1
            return min(wanted, self._seats)


POOL = Pool()
