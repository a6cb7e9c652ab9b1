"""The built-in operators, one file each."""

from .dist import DIST
from .hardtanh import HARDTANH
from .hsigmoid_loss import HSIGMOID_LOSS
from .huber_loss import HUBER_LOSS
from .l1_norm import L1_NORM
from .norm import NORM
from .p_norm import P_NORM

OPERATORS = {
    op.name: op for op in (L1_NORM, P_NORM, NORM, DIST, HUBER_LOSS, HARDTANH, HSIGMOID_LOSS)
}
