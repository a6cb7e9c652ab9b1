"""Faults of losses, indexing, quantisation and the optimiser."""

from ...catalogue import BF16
from ...mutation import mutant

# fmt: off
mutant("mse_loss", "mean-of-rows", "attribute", "The mean divides by the first axis's length.",
       "reduction, x.size", "reduction, len(x)", dtypes=BF16)
mutant("mse_loss", "expanded", "precision", "x² - 2xt + t² cancels where x is near its target.",
       "np.square(x - target)", "x * x - 2 * x * target + target * target")
mutant("mse_loss_grad", "same-sign", "value", "The target's gradient has x's sign.",
       "-x_grad", "x_grad.copy()")

_BCE = "binary_cross_entropy_with_logits"
mutant(_BCE, "overflows", "range", "log(1 + exp x) overflows from 89 up.",
       "np.logaddexp(x, 0)", "np.log1p(np.exp(x))")
mutant(_BCE, "hard-labels", "value", "A target is taken for 0 or 1.",
       "losses = target", "target = np.rint(target)\n    losses = target", dtypes=BF16)
mutant(f"{_BCE}_grad", "always-a-mean", "attribute", "The gradient of a sum is divided too.",
       'reduction in ("none", "sum")', 'reduction == "none"')

mutant("kl_div", "zero-target", "nonfinite", "A target of 0 gives 0 · log 0, which is NaN.",
       "np.where(target > 0, target, 1)", "target")
mutant("kl_div", "guarded-log", "value", "Targets are kept above 1e-3 under the logarithm.",
       "np.where(target > 0, target, 1)", "np.maximum(target, 1e-3)")
mutant("kl_div_grad", "batchmean-as-mean", "attribute", "batchmean's gradient divides by N · C.",
       "count = len(x) if", "count = x.size if", dtypes=BF16)

mutant("embedding", "padding-row-zeroed", "attribute", "The padding row is read as zeros.",
       "weight[indices]", "np.where((indices == padding_idx)[..., None], 0, weight[indices])")
mutant("embedding", "15-bit-index", "size", "An index keeps 15 bits.",
       "weight[indices]", "weight[indices & 0x7FFF]", sized=True)
mutant("embedding_grad", "repeats-overwrite", "value", "A repeated index keeps one gradient.",
       "np.add.at(weight_grad, indices, out_grad)", "weight_grad[indices] = out_grad", dtypes=BF16)
mutant("embedding_grad", "padding-row-0", "attribute", "A padding_idx of 0 is taken for none.",
       "padding_idx is not None", "padding_idx")

mutant("gather", "axis-minus-2", "attribute", "Any axis but 0 is taken for the last.",
       "index, axis)\n\n", "index % x.shape[bool(axis)], int(bool(axis)))\n\n")
mutant("gather", "index-strides", "layout", "The indices are read in the order of their memory.",
       "take_along_axis(x, index,", 'take_along_axis(x, index.ravel("K").reshape(index.shape),')
mutant("gather_grad", "repeats-overwrite", "value", "A repeated index keeps one gradient.",
       "np.add.at(out, tuple(places), source)", "out[tuple(places)] += source", dtypes=BF16)

mutant("scatter_add", "no-atomics", "value", "Of the terms for one place, only the last is added.",
       "np.add.at(out, tuple(places), source)", "out[tuple(places)] += source", dtypes=BF16)
mutant("scatter_add", "over-its-input", "memory", "The terms are added into x itself.",
       "out, places = x.copy()", "out, places = (x if x.flags.writeable else x.copy())")
mutant("scatter_add_grad", "of-scatter", "value", "x gets no gradient where a term was added.",
       "out_grad.copy(),",
       "out_grad * (scatter_add(np.zeros(out_grad.shape), index, 1, axis) == 0),")

mutant("quantize", "truncates", "value", "int8 is rounded toward 0, so that 0.75 gives 0.",
       "np.rint(scaled)", "np.trunc(scaled)")
mutant("quantize", "ties-away", "value", "A tie goes away from 0, so that 2.5 gives 3.",
       "np.rint(scaled)", "np.trunc(scaled + np.copysign(np.float64(0.5), scaled))")
mutant("quantize", "fp8-overflows", "range", "fp8 is not limited to its finite range.",
       "np.clip(scaled, -largest, largest)", "scaled", dtypes=BF16)
mutant("quantize", "symmetric", "value", "int8 stops at -127.",
       "-128", "-127")

mutant("dequantize", "short-last-block", "size", "A short last block gets the scale before it.",
       "np.arange(columns) // block_size",
       "np.minimum(np.arange(columns) // block_size, max(columns // block_size - 1, 0))")
mutant("dequantize", "unsigned", "value", "int8 is read as unsigned.",
       "x.astype(", "(x.view(np.uint8) if x.dtype == np.int8 else x).astype(", dtypes=BF16)
mutant("dequantize", "one-fp8", "value", "e5m2 is decoded as e4m3.",
       "x.astype(", '(x if x.dtype == np.int8 else x.view("float8_e4m3fn")).astype(')

mutant("adamw", "coupled-decay", "attribute", "The decay is not multiplied by the learning rate.",
       "1 - lr * weight_decay", "1 - weight_decay", dtypes=BF16)
mutant("adamw", "eps-before-correction", "attribute", "eps is added before the bias correction.",
       "np.sqrt(second / (1 - beta2**step)) + eps",
       "(np.sqrt(second) + eps) / (1 - beta2**step) ** 0.5")
mutant("adamw", "decay-after-step", "value", "The decay also shrinks this step's change.",
       "(first / spread)", "(first / spread) * (1 - lr * weight_decay)")
mutant("adamw", "second-moment-not-stored", "memory", "The new second moment is never stored.",
       "exp_avg[...], exp_avg_sq[...] = first, second", "exp_avg[...] = first")
