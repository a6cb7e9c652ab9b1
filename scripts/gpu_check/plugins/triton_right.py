"""Right Triton kernels: a tiled matmul and an online softmax. Both fill the harness's `out`."""

import torch
import triton
import triton.language as tl

ARRAYS, VALIDATES, LAYOUTS = "torch", False, "contiguous"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Triton's interpreter has no bfloat16 arithmetic.
DTYPES = ("float32", "float16", "bfloat16") if DEVICE == "cuda" else ("float32", "float16")
if DEVICE == "cpu":
    MAX_ELEMENTS = 1 << 16
matmul_grad = softmax_grad = None

TILE, BLOCK = 64, 512


@triton.jit
def _matmul(a, b, out, M, N, K, TILE: tl.constexpr):
    across, down = tl.cdiv(N, TILE), tl.cdiv(M, TILE)
    tile, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, TILE)
    batch = tile // (across * down)
    rows = (tile // across % down * TILE + lanes)[:, None]
    columns = (tile % across * TILE + lanes)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        k = start + lanes
        left = tl.load(a + (batch * M + rows) * K + k[None, :], (rows < M) & (k[None, :] < K), 0)
        right = tl.load(
            b + (batch * K + k[:, None]) * N + columns, (k[:, None] < K) & (columns < N), 0
        )
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + (batch * M + rows) * N + columns, total, (rows < M) & (columns < N))


def matmul(a, b, out):
    *batch, m, n = out.shape
    a, b = (t.expand(*batch, *t.shape[-2:]).contiguous() for t in (a, b))
    if out.numel():
        tiles = out.numel() // (m * n) * triton.cdiv(m, TILE) * triton.cdiv(n, TILE)
        _matmul[(tiles,)](a, b, out, m, n, a.shape[-1], TILE)


@triton.jit
def _softmax(x, out, length, BLOCK: tl.constexpr):
    first, lanes = tl.program_id(0).to(tl.int64) * length, tl.arange(0, BLOCK)
    top, total = tl.full((), -3.4028234663852886e38, tl.float32), tl.zeros((), tl.float32)
    for start in range(0, length, BLOCK):
        at = start + lanes
        logits = tl.load(x + first + at, at < length, float("-inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(logits))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(logits - higher))
        top = higher
    for start in range(0, length, BLOCK):
        at = start + lanes
        logits = tl.load(x + first + at, at < length).to(tl.float32)
        tl.store(out + first + at, tl.exp(logits - top) / total, at < length)


def softmax(x, out):
    if x.numel():
        length = x.shape[-1] if x.ndim else 1
        _softmax[(x.numel() // length,)](x, out, length, BLOCK)
