"""Keys are padded with zeros to a whole tile, and the padding's score of 0 enters the running
maximum, so real scores far below 0 underflow. After ggml-org/llama.cpp#18487."""

import torch
import torch.nn.functional as F


def reference(q, k, v, mask):
    s = q.float() @ k.float().mT * q.shape[-1] ** -0.5 + mask.float()
    return s.softmax(-1) @ v.float()


def _attend(q, k, v, mask, padding_counts):
    top, total, acc = torch.full((*q.shape[:-1], 1), torch.finfo().min), 0, 0
    for at in range(0, k.shape[1], 64):
        s = q.float() @ k[:, at : at + 64].float().mT * q.shape[-1] ** -0.5 + mask[:, at : at + 64]
        seen = F.pad(s, (0, 64 - s.shape[-1]), value=0.0 if padding_counts else -torch.inf)
        new = torch.maximum(top, seen.amax(-1, keepdim=True))
        p, keep, top = (s - new).exp(), (top - new).exp(), new
        total = total * keep + p.sum(-1, keepdim=True)
        acc = acc * keep + p @ v[:, at : at + 64].float()
    return acc / total


def right(q, k, v, mask):
    return _attend(q, k, v, mask, False)


def wrong(q, k, v, mask):
    return _attend(q, k, v, mask, True)


def example():
    torch.manual_seed(0)
    q, k, v = (torch.rand(4, n, 64) * 2 - 1 for n in (35, 113, 113))
    return (q, k.half(), v.half(), (torch.rand(35, 113) * 2 - 1).half()), {}


def witness():
    k = torch.ones(1, 1, 64).half()
    return (torch.zeros(1, 1, 64), k, k.clone(), torch.full((1, 1), -1000.0).half()), {}
