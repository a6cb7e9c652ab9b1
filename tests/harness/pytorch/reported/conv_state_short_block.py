"""A prefill chunk shorter than the convolution's state stores the new state in the block it was
read from, not in its own. After vllm-project/vllm#56196."""

import torch


def reference(x, states, cu_seqlens, source, target):
    out = states.clone()
    for i in range(len(source)):
        seen = torch.cat([states[source[i]], x[:, cu_seqlens[i] : cu_seqlens[i + 1]]], 1)
        out[target[i]] = seen[:, -states.shape[2] :]
    return out


def _store(x, states, cu_seqlens, source, target, same_base):
    out, edges, w = states.clone(), cu_seqlens.tolist(), states.shape[2]
    for start, end, old, new in zip(
        edges, edges[1:], source.tolist(), target.tolist(), strict=False
    ):
        if end - start >= w:
            out[new] = x[:, end - w : end]
        else:
            shifted = torch.cat([states[old, :, end - start :], x[:, start:end]], 1)
            out[old if same_base else new] = shifted
    return out


def right(x, states, cu_seqlens, source, target):
    return _store(x, states, cu_seqlens, source, target, False)


def wrong(x, states, cu_seqlens, source, target):
    return _store(x, states, cu_seqlens, source, target, True)


def example(target=(5, 1, 7, 2)):  # no prefix caching: a sequence reads and writes one block
    torch.manual_seed(0)
    ints = (torch.tensor(v).int() for v in ((0, 9, 11, 40, 64), (5, 1, 7, 2), target))
    return (torch.randn(64, 64).bfloat16(), torch.randn(10, 64, 3).bfloat16(), *ints), {}


def witness():
    return example((5, 3, 7, 2))
