"""The formulas of the built-in operators, one file each."""

from . import dist, hardtanh, hsigmoid_loss, huber_loss, l1_norm, norm, p_norm

DEFINITIONS = {
    definition.operator.name: definition
    for definition in (
        l1_norm.l1_norm,
        p_norm.p_norm,
        norm.norm,
        dist.dist,
        huber_loss.huber_loss,
        hardtanh.hardtanh,
        hsigmoid_loss.hsigmoid_loss,
    )
}
