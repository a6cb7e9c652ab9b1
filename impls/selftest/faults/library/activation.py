"""Faults of the activations."""

from ...catalogue import BF16
from ...mutation import mutant

# fmt: off
mutant("relu", "capped", "value", "It is relu6.",
       "np.maximum(x, 0)", "np.clip(x, 0, 6)")
mutant("relu", "sign-by-product", "nonfinite", "It multiplies by a mask, so -inf gives NaN.",
       "np.maximum(x, 0)", "x * (x > 0)")
mutant("relu_grad", "mask-of-flow", "value", "The mask also asks that out_grad be positive.",
       "x > 0", "(x > 0) & (out_grad > 0)", dtypes=BF16)
mutant("relu_grad", "open-at-zero", "kink", "The gradient flows at 0.",
       "x > 0", "x >= 0", breaks="grad_at_kink")

mutant("leaky_relu", "by-maximum", "attribute", "max(x, slope · x) is wrong for a slope over 1.",
       "np.where(x > 0, x, negative_slope * x)", "np.maximum(x, negative_slope * x)")
mutant("leaky_relu", "narrow-slope", "precision", "The slope is kept in float16.",
       "negative_slope * x", "float(np.float16(negative_slope)) * x")
mutant("leaky_relu_grad", "sign-of-result", "attribute",
       "The branch is taken from the result, which a negative slope makes positive.",
       "x > 0, out_grad", "leaky_relu(x, negative_slope) > 0, out_grad")

mutant("elu", "alpha-inside", "attribute", "alpha scales the exponential, and not the 1.",
       "alpha * np.expm1(np.minimum(x, 0))", "alpha * np.exp(np.minimum(x, 0)) - 1")
mutant("elu", "both-branches", "range", "The branches are blended by a mask, so exp overflows.",
       "np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))",
       "np.maximum(x, 0) + (x <= 0) * (alpha * np.expm1(x))")
mutant("elu", "exp-less-one", "precision", "exp x - 1 cancels near 0.",
       "np.expm1(np.minimum(x, 0))", "(np.exp(np.minimum(x, 0)) - 1)", breaks="cancellation")
mutant("elu_grad", "alpha-forgotten", "attribute", "The gradient lacks alpha.",
       "alpha * np.exp(", "np.exp(", dtypes=BF16)

mutant("sigmoid", "ratio-overflows", "range", "exp x / (1 + exp x) is NaN for a large x.",
       "np.where(x < 0, small, 1) / (1 + small)", "np.exp(x) / (1 + np.exp(x))")
mutant("sigmoid", "table-ends-at-8", "value", "The argument is kept within 8 of 0.",
       "np.abs(x)", "np.minimum(np.abs(x), 8)")
mutant("sigmoid_grad", "of-tanh", "value", "The slope is that of tanh, 1 - out².",
       "out * (1 - out)", "(1 - out * out)", dtypes=BF16)

mutant("tanh", "ratio-overflows", "range", "(exp 2x - 1) / (exp 2x + 1) is NaN for a large x.",
       "np.tanh(x)", "np.expm1(2 * x) / (np.exp(2 * x) + 1)")
mutant("tanh", "saturates-at-5", "value", "From 5 up the result is 1.",
       "np.tanh(x)", "np.where(np.abs(x) >= 5, np.sign(x), np.tanh(x))")
mutant("tanh_grad", "square-forgotten", "value", "The slope is 1 - |out|.",
       "out * out)", "np.abs(out))", dtypes=BF16)

mutant("silu", "narrow-sigmoid", "precision", "The sigmoid is rounded to bfloat16.",
       "x * _sigmoid(x)", "x * rounded(_sigmoid(x))")
mutant("silu", "vector-tail", "size", "Past 64 elements, the last size mod 4 are copied unchanged.",
       "x * _sigmoid(x)",
       "np.where(np.arange(x.size).reshape(x.shape) < max(x.size & ~3, 64), x * _sigmoid(x), x)",
       dtypes=BF16, sized=True)
mutant("silu_grad", "product-rule", "value", "The sigmoid is taken for a constant.",
       "(share + x * share * (1 - share))", "share")

mutant("softplus", "not-divided", "attribute", "The result is not divided by beta.",
       ") / beta", ")", dtypes=BF16)
mutant("softplus", "threshold-on-x", "attribute", "The threshold is compared with x, not beta · x.",
       "beta * x > threshold", "x > threshold")
mutant("softplus_grad", "beta-forgotten", "attribute", "The slope is the sigmoid of x.",
       "_sigmoid(beta * x)", "_sigmoid(x)")

mutant("mish", "ratio-overflows", "range", "The form with one exponential is NaN for a large x.",
       "x * np.tanh(np.logaddexp(x, 0))", "x * ((n := np.exp(x) * (np.exp(x) + 2)) / (n + 2))")
mutant("mish", "linear-from-4", "value", "From 4 up the result is x.",
       "return x * np.tanh(np.logaddexp(x, 0))",
       "return np.where(x >= 4, x, x * np.tanh(np.logaddexp(x, 0)))")
mutant("mish_grad", "chain-rule", "value", "The softplus's own slope is left out.",
       " * _sigmoid(x))", ")", dtypes=BF16)

mutant("hardswish", "short-sixth", "precision", "A sixth is 0.1667.",
       "6) / 6", "6) * 0.1667")
mutant("hardswish", "no-upper-limit", "value", "The parabola goes on above 3.",
       "np.clip(x + 3, 0, 6)", "np.maximum(x + 3, 0)", dtypes=BF16)
mutant("hardswish_grad", "slope-clipped", "value", "The slope is kept between 0 and 1.",
       "x / 3 + 0.5", "np.clip(x / 3 + 0.5, 0, 1)")

mutant("gelu", "always-tanh", "attribute", "The tanh form serves for the exact one too.",
       'approximate == "tanh"', "True")
mutant("gelu", "short-cubic", "precision", "The cubic's coefficient is 0.0447.",
       "0.044715", "0.0447")
mutant("gelu", "tail-cancels", "precision", "1 + tanh z cancels, so that -6 gives 0.",
       "_sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))",
       "(1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2",
       breaks="cancellation")
mutant("gelu_grad", "cubic-slope", "value", "The cubic's derivative lacks its factor of 3.",
       "3 * 0.044715", "0.044715", dtypes=BF16)

mutant("swiglu", "swapped", "value", "The silu is taken of up.",
       "_silu(gate) * up", "_silu(up) * gate", dtypes=BF16)
mutant("swiglu", "strides-of-gate", "layout", "up is read in the order of its memory.",
       "_silu(gate) * up", '_silu(gate) * up.ravel("K").reshape(up.shape)')
mutant("swiglu_grad", "sigmoid-for-silu", "value", "up's gradient lacks the factor of gate.",
       "out_grad * _silu(gate)", "out_grad * _sigmoid(gate)")

mutant("geglu", "always-tanh", "attribute", "The tanh form serves for the exact one too.",
       'approximate == "tanh"', "True")
mutant("geglu", "gate-clamped", "value", "The gate is kept below 7.",
       "_gelu(gate, approximate) * up", "_gelu(np.minimum(gate, 7), approximate) * up", dtypes=BF16)
mutant("geglu_grad", "other-form", "attribute", "The gate's gradient is always the exact form's.",
       "out_grad * up, approximate", 'out_grad * up, "none"')

mutant("hardtanh_grad", "nan-by-position", "nonfinite",
       "At a NaN, whole vectors of 16 give 0, and the loop over the rest lets the gradient flow.",
       "(x > t_min) & (x < t_max)",
       "(x > t_min) & (x < t_max) | "
       "np.isnan(x) & (np.arange(x.size).reshape(x.shape) >= x.size & ~15)",
       sized=True, breaks="position")
