"""The built-in operators, one file each: seven of PaddlePaddle's, and a folder for each family."""

import pkgutil

from ..declaration import Operator
from ..discovery import defined_in
from .dist import DIST
from .hardtanh import HARDTANH
from .hsigmoid_loss import HSIGMOID_LOSS
from .huber_loss import HUBER_LOSS
from .l1_norm import L1_NORM
from .norm import NORM
from .p_norm import P_NORM

_FIRST = (L1_NORM, P_NORM, NORM, DIST, HUBER_LOSS, HARDTANH, HSIGMOID_LOSS)

FAMILIES: dict[str, list[Operator]] = {"PaddlePaddle's": list(_FIRST)} | {
    folder.name: defined_in(f"{__name__}.{folder.name}", Operator)
    for folder in pkgutil.iter_modules(__path__)
    if folder.ispkg
}

OPERATORS = {op.name: op for op in (*_FIRST, *defined_in(__name__, Operator))}
