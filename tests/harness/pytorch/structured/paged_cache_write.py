"""Writes new keys into a paged cache in place, by slot; a slot of -1 is padding."""

import torch


def reference(key, cache, slot_mapping):
    for row, slot in zip(key, slot_mapping.tolist(), strict=False):
        if slot >= 0:
            cache[slot // cache.shape[1], slot % cache.shape[1]] = row
    return cache


def right(key, cache, slot_mapping):
    for at in reversed(range(0, len(key), 8)):  # slots are distinct, so blocks run in any order
        slots = slot_mapping[at : at + 8].long()
        live = slots >= 0
        page, row = slots[live] // cache.shape[1], slots[live] % cache.shape[1]
        cache[page, row] = key[at : at + 8][live].to(cache.dtype)
    return cache


def example():
    torch.manual_seed(0)
    slots = torch.randperm(12 * 16)[:42]
    slots[-3:] = -1
    return (torch.randn(42, 4, 64).bfloat16(), torch.randn(12, 16, 4, 64).bfloat16(), slots), {}
