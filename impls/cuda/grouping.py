"""Entries grouped by key, in their original order, so that a scatter can be a gather.

One thread then owns each sum, and adds its terms in a fixed order: no atomics are needed.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .backends import device, read, write
from .kernel import Index, Value, Variant
from .launching import run_items
from .queue import Queue
from .skeletons import over_items
from .tensor import INT64, Tensor


class MergeArgs(NamedTuple):
    keys: Index
    entries: Index  # Absent from the first pass, where each entry is its own position.
    merged_keys: Index
    merged_entries: Index
    size: int
    width: int
    fan: int


class HeadArgs(NamedTuple):
    keys: Index
    heads: Index
    limit: int


class SearchArgs(NamedTuple):
    keys: Index
    queries: Index  # Listed up to `listed`. After that they count up from `first`.
    places: Index
    size: int
    listed: int
    first: int


@device
def _lower_bound(keys: Value, low: int, high: int, key: int) -> int:
    """The first place in sorted keys[low:high] whose key is at least `key`."""
    while low < high:
        middle = (low + high) >> 1
        if read(keys, middle) < key:
            low = middle + 1
        else:
            high = middle
    return low


@device
def _merge(args: MergeArgs, item: int) -> None:
    """Merge `fan` sorted runs: an element's place is the number of elements that precede it."""
    key, own = read(args.keys, item), item - item % args.width
    low = item - item % (args.width * args.fan)
    place, stop = low + item - own, min(low + args.width * args.fan, args.size)
    while low < stop:
        high = min(low + args.width, stop)
        if low != own:  # Equal keys in an earlier run come first, which keeps the sort stable.
            place += _lower_bound(args.keys, low, high, key + 1 if low < own else key) - low
        low = high
    write(args.merged_keys, place, key)
    write(args.merged_entries, place, item if args.width == 1 else read(args.entries, item))


@device
def _keep_head(args: HeadArgs, item: int) -> None:
    key = read(args.keys, item)
    repeated = item > 0 and read(args.keys, item - 1) == key
    write(args.heads, item, args.limit if repeated else key)


@device
def _search(args: SearchArgs, item: int) -> None:
    key = read(args.queries, item) if item < args.listed else args.first + item - args.listed
    write(args.places, item, _lower_bound(args.keys, 0, args.size, key))


MERGE = over_items("merge_runs", MergeArgs, _merge, ("int64",))
HEADS = over_items("keep_heads", HeadArgs, _keep_head, ("int64",))
SEARCH = over_items("search", SearchArgs, _search, ("int64",))


@dataclass(frozen=True)
class Groups:
    """Sorted keys, and where each came from. Keys equal to `limit` belong to no group."""

    queue: Queue
    keys: Tensor
    entries: Tensor
    limit: int

    def starts(self, listed: Tensor | None = None) -> Tensor:
        """Where the group of each listed key begins, or of every key, and where the last ends."""
        if listed is None:
            return self._places(None, 0, self.limit + 1)
        return self._places(listed, self.limit, listed.size + 1)

    def distinct(self) -> Tensor:
        """The keys that occur, in order. This waits for the device, to learn how many."""
        heads = self.queue.empty(self.keys.shape, INT64)
        run_items(self.queue, HEADS, INT64, heads.size, HeadArgs(self.keys, heads, self.limit))
        packed = group(self.queue, heads, self.limit)
        (count,) = self.queue.download(packed._places(None, self.limit, 1))
        return packed.keys.view((int(count),))

    def _places(self, listed: Tensor | None, first: int, count: int) -> Tensor:
        places, known = self.queue.empty((count,), INT64), 0 if listed is None else listed.size
        args = SearchArgs(self.keys, listed, places, self.keys.size, known, first)
        run_items(self.queue, SEARCH, INT64, count, args)
        return places


def group(queue: Queue, keys: Tensor, limit: int) -> Groups:
    """A stable merge sort of flat keys from 0 to `limit`."""
    size, fan = keys.size, queue.geometry(MERGE, Variant(INT64, INT64)).fan
    entries, width = None, 1
    while entries is None or width < size:
        merged = queue.empty((size,), INT64), queue.empty((size,), INT64)
        run_items(queue, MERGE, INT64, size, MergeArgs(keys, entries, *merged, size, width, fan))
        (keys, entries), width = merged, width * fan
    return Groups(queue, keys, entries, limit)
