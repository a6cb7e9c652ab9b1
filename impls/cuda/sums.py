"""The last step of a loss: adding up float64 terms that an earlier kernel stored."""

from typing import NamedTuple

from .backends import device, write
from .kernel import Data, Scratch, Value
from .launching import run_frame
from .precision import ZERO, Precision
from .queue import Queue
from .skeletons import over_rows
from .steps import Fold, Steps
from .tensor import Tensor
from .tiling import Frame


class SumArgs(NamedTuple):
    terms: Scratch
    out: Data


def _sum(precision: Precision) -> Steps:
    @device
    def conclude(args: SumArgs, row: Value, at: Value, total: Value) -> None:
        write(args.out, at[1], total)

    fold = Fold(ZERO, device(lambda args, row, term: term), device(lambda args, a, b: a + b))
    return Steps(("terms",), fold=fold, conclude=conclude)


SUM = over_rows("sum_terms", SumArgs, _sum, only_wide=True)


def sum_rows(queue: Queue, terms: Tensor, out: Tensor) -> None:
    """Round the sum of each row of a matrix into `out`."""
    rows, length = terms.shape
    run_frame(queue, SUM, out.dtype, Frame(1, rows, length), SumArgs(terms, out))
