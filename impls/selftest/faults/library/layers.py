"""Faults of products, windows, paged attention and rope."""

from ...catalogue import BF16
from ...mutation import mutant

# fmt: off
mutant("linear", "bias-for-each-split", "size", "Each run of 256 terms adds the bias again.",
       "out + bias", "out + bias * max(-(-x.shape[-1] // 256), 1)", dtypes=BF16, sized=True)
mutant("linear", "square-not-transposed", "shape", "A square weight is not transposed.",
       "x @ weight.T", "x @ (weight if len(weight) == x.shape[-1] else weight.T)")
mutant("linear_grad", "bias-of-128-rows", "size", "The bias's gradient sums only 128 rows.",
       "_rows(out_grad).sum(0)", "_rows(out_grad)[:128].sum(0)", sized=True)

mutant("scaled_matmul", "first-scale", "shape", "Every column gets b's first scale.",
       "* b_scale)", "* b_scale.ravel()[:1])", dtypes=BF16)
mutant("scaled_matmul", "16-bit-sums", "range", "Sums of int8 products wrap at 16 bits.",
       "out = (products",
       "if a.dtype == b.dtype == np.int8:\n"
       "        products = products.astype(np.int64).astype(np.int16)\n"
       "    out = (products")
mutant("scaled_matmul", "bias-scaled", "value", "The bias is added before a's scale is applied.",
       "out + bias", "out + bias * a_scale[..., None]")

mutant("conv2d", "flipped", "value", "The filter is mirrored, as in a true convolution.",
       "_grouped(weight, 0, groups)", "_grouped(weight[..., ::-1, ::-1], 0, groups)", dtypes=BF16)
mutant("conv2d", "edge-padding", "attribute", "The padding repeats the image's edge.",
       "constant_values=value", '"edge"')
mutant("conv2d", "channel-tail", "size", "Past 16, channels after the last whole 8 are dropped.",
       "image[tap], filters[..., r, s]",
       "image[tap][:, :, :(n := max(weight.shape[1] & ~7, 16))], filters[:, :, :n, r, s]",
       sized=True)
mutant("conv2d_grad", "overlaps-overwrite", "value", "Windows overwrite what they share.",
       "image_grad[tap] +=", "image_grad[tap] =")

mutant("max_pool2d", "zero-padding", "attribute", "The padding is 0, and may be chosen.",
       "-np.inf", "0", dtypes=BF16)
mutant("max_pool2d", "last-window-in-padding", "shape",
       "With ceil_mode, a last window is kept although it starts past the image.",
       " and (last + 1) * step < size + margin", "")
mutant("max_pool2d_grad", "overlaps-overwrite", "value",
       "An element that is the largest of several windows gets the gradient of only one.",
       "image_grad[tap] += np.where(is_largest, unspent, 0)",
       "image_grad[tap] = np.where(is_largest, unspent, image_grad[tap])")

mutant("avg_pool2d", "padding-always-counts", "attribute", "count_include_pad is ignored.",
       "constant_values=include_pad", "constant_values=1", dtypes=BF16)
mutant("avg_pool2d", "overhang-counts", "attribute", "With ceil_mode, the overhang is counted.",
       "(0, 0), stride, 0)", "(0, 0), stride, include_pad)")
mutant("avg_pool2d_grad", "overlaps-overwrite", "value", "Windows overwrite what they share.",
       "image_grad[tap] +=", "image_grad[tap] =")

mutant("paged_attention", "pages-in-a-run", "value", "Pages are taken to follow the first.",
       "block_table[b, tokens // page_size]",
       "(block_table[b, 0] + tokens // page_size) % len(k_cache)", dtypes=BF16)
mutant("paged_attention", "whole-last-page", "size", "The unused slots of the last page are seen.",
       "np.arange(length)", "np.arange(length + -length % page_size)")
mutant("paged_attention", "window-one-too-wide", "attribute", "The window has one key too many.",
       "-window if window", "-window - 1 if window")
mutant("paged_attention", "one-partition", "size", "Only the last 512 tokens are seen.",
       "if window else 0", "if window else -512", dtypes=BF16, sized=True)

mutant("rope", "narrow-frequency", "precision", "The frequencies are rounded to bfloat16.",
       "* frequencies", "* rounded(frequencies)", dtypes=BF16)
mutant("rope", "narrow-position", "precision", "The positions are rounded to bfloat16.",
       ".astype(x.dtype) *", ".astype(bfloat16).astype(x.dtype) *", dtypes=BF16)
mutant("rope", "first-sequence", "shape", "Every sequence gets the first one's positions.",
       "positions[:, None", "positions[:1, None")
mutant("rope_grad", "same-direction", "value", "The gradient is turned forwards, and not back.",
       "-positions", "positions")
