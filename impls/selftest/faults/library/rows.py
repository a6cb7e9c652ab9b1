"""Faults of the operators that work along an axis: reductions, softmaxes and normalisations."""

from ...catalogue import BF16
from ...mutation import mutant

# fmt: off
mutant("sum", "narrow-total", "precision", "The total is kept in bfloat16.",
       "x.sum(axis, keepdims=keepdim)", "x.astype(bfloat16).sum(axis, keepdims=keepdim)",
       dtypes=BF16, sized=True)
mutant("sum", "skips-nan", "nonfinite", "A NaN counts as 0.",
       "x.sum(axis, ", "np.nansum(x, axis, ")
mutant("sum_grad", "tiled", "shape", "out_grad is repeated end to end, whatever the axis.",
       "_spread(out_grad, x, axis, keepdim).copy()", "np.resize(out_grad, x.shape).copy()")

mutant("mean", "last-axis-count", "attribute", "The sum is divided by the last axis's length.",
       "x.mean(axis, keepdims=keepdim)", "x.sum(axis, keepdims=keepdim) / x.shape[-1]", dtypes=BF16)
mutant("mean", "narrow-count", "precision", "The count is rounded to bfloat16.",
       "x.mean(axis, keepdims=keepdim)",
       "x.sum(axis, keepdims=keepdim) / float(bfloat16(_count(x, axis)))", sized=True)
mutant("mean_grad", "divides-by-all", "attribute", "The gradient is divided by x's whole size.",
       "/ _count(x, axis)", "/ x.size")

mutant("var", "correction-is-a-flag", "attribute", "Any correction above 0 is taken for 1.",
       "ddof=correction", "ddof=min(correction, 1)")
mutant("var", "long-rows-uncorrected", "size", "From 256 elements up, the divisor is n.",
       "ddof=correction", "ddof=correction * (_count(x, axis) < 256)", sized=True)
mutant("var_grad", "uncorrected", "attribute", "The gradient divides by n.",
       " - correction)", ")", dtypes=BF16)

mutant("amax", "from-zero", "value", "The running maximum starts at 0.",
       "keepdims=keepdim)", "keepdims=keepdim, initial=0)", dtypes=BF16)
mutant("amax", "from-lowest", "nonfinite", "The maximum starts at the lowest finite number.",
       "keepdims=keepdim)", "keepdims=keepdim, initial=np.finfo(x.dtype).min)")
mutant("amax_grad", "near-ties", "precision", "Elements are compared after rounding to bfloat16.",
       "x == _spread(out, x, axis, keepdim)",
       "rounded(x) == rounded(_spread(out, x, axis, keepdim))")
mutant("amax_grad", "every-tie", "kink", "Each of several ties gets the whole gradient.",
       "ties / ties.sum(axis, keepdims=True).astype(x.dtype)", "ties", breaks="grad_at_kink")

mutant("argmax", "position-in-tile", "size", "The position is that within a tile of 1,024.",
       "keepdims=keepdim)", "keepdims=keepdim) % 1024", dtypes=BF16, sized=True)
mutant("argmax", "narrow-keys", "precision", "Elements are compared after rounding to bfloat16.",
       "x.argmax(", "rounded(x).argmax(")
mutant("argmax", "by-bits", "value", "Floats are compared as integers, which reverses negatives.",
       "x.argmax(", "x.view(np.int32).argmax(")

mutant("cumsum", "narrow-total", "precision",
       "The running sum is kept in bfloat16, so 256, 1, 1 never leaves 256.",
       "x.cumsum(axis)", "x.astype(bfloat16).cumsum(axis)", dtypes=BF16)
mutant("cumsum", "carry-of-one-tile", "size", "A tile of 512 carries only the tile before it.",
       "return x.cumsum(axis)",
       "sums = np.moveaxis(x.cumsum(axis), axis, 0)\n"
       "    sums[1024:] -= sums[np.arange(1024, len(sums)) // 512 * 512 - 513]\n"
       "    return np.moveaxis(sums, 0, axis)", sized=True)
mutant("cumsum_grad", "not-reversed", "value", "The gradient is summed from the first element.",
       "np.flip(np.flip(out_grad, axis).cumsum(axis), axis)", "out_grad.cumsum(axis)")

mutant("topk", "full-bucket", "size",
       "Of elements that agree in 16 bits, only the first 2,048 are ranked exactly.",
       "np.argsort(x, axis)",
       "np.argsort(np.where((rounded(x) == rounded(x).max(axis, keepdims=True)).cumsum(axis) > "
       "2048, np.minimum(x, rounded(x)), x), axis)", sized=True)
mutant("topk", "unsorted", "value", "The right elements come in the order in which they stand.",
       "np.arange(k), axis)", "np.arange(k), axis)\n    indices = np.sort(indices, axis)",
       dtypes=BF16)
mutant("topk", "indices-by-search", "value", "Equal values all get the first one's position.",
       "axis), indices",
       "axis), (np.moveaxis(np.take_along_axis(x, indices, axis), axis, -1)[..., None] == "
       "np.moveaxis(x, axis, -1)[..., None, :]).argmax(-1).transpose("
       "np.insert(np.arange(x.ndim - 1), axis % x.ndim, x.ndim - 1))")
mutant("topk_grad", "first-only", "attribute", "Every chosen element gets the first's gradient.",
       "indices, out_grad, axis)\n", "indices, out_grad.take([0], axis), axis)\n")

mutant("log_softmax", "log-of-softmax", "range", "It is the logarithm of an underflowed softmax.",
       "shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))",
       "np.log(np.exp(shifted) / np.exp(shifted).sum(axis, keepdims=True))")
mutant("log_softmax", "one-maximum", "range", "Every row is shifted by the whole tensor's maximum.",
       "x.max(axis, ", "x.max(None, ", dtypes=BF16)
mutant("log_softmax_grad", "of-softmax", "value", "out_grad is weighted inside the row's sum.",
       "np.exp(out) * out_grad.sum(", "(np.exp(out) * out_grad).sum(")

mutant("logsumexp", "unshifted", "range", "Nothing is subtracted, so a logit of 89 overflows.",
       "top = _safe_maximum(x, axis)", "top = 0")
mutant("logsumexp", "guarded-log", "value", "1e-5 is added under the logarithm.",
       "keepdims=True))\n    return out if", "keepdims=True) + 1e-5)\n    return out if")
mutant("logsumexp_grad", "last-axis", "attribute", "The softmax is taken along the last axis.",
       "_softmax(x, axis) *", "_softmax(x, -1) *", dtypes=BF16)

mutant("add_rms_norm_grad", "residual-flow-dropped", "value",
       "The gradient that comes back through the sum is dropped.",
       " + summed_grad", "", dtypes=BF16)
mutant("add_rms_norm_grad", "one-buffer", "memory", "x and residual get the same array.",
       "x_grad.copy()", "x_grad")
mutant("add_rms_norm", "returns-residual", "value", "The second result is the old residual.",
       "eps), summed", "eps), residual.copy()")
mutant("add_rms_norm", "adds-in-place", "memory", "The sum is written over residual.",
       "x + residual", "np.add(x, residual, out=residual if residual.flags.writeable else None)")

mutant("group_norm", "groups-interleaved", "shape", "Channel c belongs to group c mod num_groups.",
       "unit = _standardised(_groups(x, num_groups), 2, eps)[0]",
       'order = np.argsort(np.arange(x.shape[1]) % num_groups, kind="stable")\n'
       "    unit = _standardised(_groups(x[:, order], num_groups), 2, eps)[0]\n"
       "    unit = unit.reshape(x.shape)[:, np.argsort(order)]", dtypes=BF16)
mutant("group_norm", "fixed-eps", "attribute", "eps is always 1e-5.",
       "+ eps)", "+ 1e-5)")
mutant("group_norm_grad", "unweighted", "value", "x's gradient lacks the weight.",
       "_affine(out_grad, weight, None)", "out_grad")

mutant("batch_norm", "biased-running-variance", "value", "The running variance divides by n.",
       "ddof=1", "ddof=0")
mutant("batch_norm", "momentum-reversed", "attribute", "momentum is the share of the old mean.",
       "(1 - momentum) * running_mean.astype(x.dtype) + momentum *",
       "momentum * running_mean.astype(x.dtype) + (1 - momentum) *", dtypes=BF16)
mutant("batch_norm", "mean-not-stored", "memory", "The new mean is returned, but not stored.",
       "running_mean[...] =", "running_mean =")
mutant("batch_norm_grad", "frozen-statistics", "attribute",
       "In training, the batch's statistics are taken for constants.",
       "_standardised_grad(unit, factor, unit_grad, axes)\n", "unit_grad * factor\n")
