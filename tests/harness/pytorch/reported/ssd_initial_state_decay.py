"""State passing decays a sequence's initial state from the start of the chunk, not of the sequence,
which is too much when it begins mid-chunk. After vllm-project/vllm#23279."""

import itertools

import torch


def reference(x, log_decay, initial, cu_seqlens):
    states = list(initial.float())
    for i in range(len(states)):
        for t in range(cu_seqlens[i], cu_seqlens[i + 1]):
            states[i] = states[i] * log_decay[t].float().exp()[:, None] + x[t].float()
    return torch.stack(states)


def _states(x, log_decay, initial, cu_seqlens, from_chunk):
    states, edges, g = list(initial.float()), cu_seqlens.tolist(), log_decay.float()[..., None]
    for i, (start, end) in enumerate(itertools.pairwise(edges)):
        for at in range(start // 16 * 16, end if end > start else 0, 16):
            lo, hi = max(at, start), min(at + 16, end)
            after = torch.cat([g[lo + 1 : hi], torch.zeros_like(g[:1])]).flip(0).cumsum(0).flip(0)
            decay = g[at if from_chunk else lo : hi].sum(0).exp()
            states[i] = states[i] * decay + (after.exp() * x[lo:hi].float()).sum(0)
    return torch.stack(states)


def right(x, log_decay, initial, cu_seqlens):
    return _states(x, log_decay, initial, cu_seqlens, False)


def wrong(x, log_decay, initial, cu_seqlens):
    return _states(x, log_decay, initial, cu_seqlens, True)


def example(edges=(0, 32, 64)):
    torch.manual_seed(0)
    x, g = torch.randn(edges[-1], 4, 16), -0.05 * torch.rand(edges[-1], 4)
    return (x, g, torch.randn(2, 4, 16), torch.tensor(edges, dtype=torch.int32)), {}


def witness():
    return example((0, 8, 16))
