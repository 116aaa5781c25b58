"""Random weights with the shapes and the arithmetic of one block, for timing our block function with no host."""

import math

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

from ..geometry import HEAD_DIM, HEADS, MLP_WIDTH, WIDTH
from .block import QKV

_ROTATED = 96


def width_for(heads: int) -> int:
    """The width at which attention is the same share of a block's work as in the real one, which has 56 heads."""
    square, line = 3 * MLP_WIDTH / WIDTH, 4 * HEAD_DIM * heads
    weights = (4 * HEAD_DIM * HEADS + 3 * MLP_WIDTH) * WIDTH * heads / HEADS
    return 32 * round((math.sqrt(line**2 + 4 * square * weights) - line) / (2 * square) / 32)


class RandomLayers:
    def __init__(self, heads: int, rows: int, device: torch.device, dtype: torch.dtype) -> None:
        generator = torch.Generator(device).manual_seed(0)

        def random(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, device=device, dtype=dtype).div_(shape[-1] ** 0.5)

        self.width, inner = width_for(heads), heads * HEAD_DIM
        mlp_width = 32 * round(self.width * MLP_WIDTH / WIDTH / 32)
        self._qkv, self._out = random(3 * inner, self.width), random(self.width, inner)
        self._up, self._down = random(2 * mlp_width, self.width), random(self.width, mlp_width)
        self._shift, self._scale, self._gate = random(3, self.width)
        self._turns = random(rows, 1, 1, _ROTATED // 2) * 100
        self.rows = random(rows, self.width) * self.width**0.5
        weights = sum(w.numel() for w in (self._qkv, self._out, self._up, self._down))
        self.attention_share = 2 * rows * inner / (2 * rows * inner + weights)

    def _modulated(self, x: Tensor) -> Tensor:
        return rms_norm(x, x.shape[1:]).mul_(1 + self._scale).add_(self._shift)

    def project(self, x: Tensor, rows: slice) -> QKV:
        qkv = linear(self._modulated(x), self._qkv).view(len(x), 3, -1, HEAD_DIM)
        qk, cos, sin = rms_norm(qkv[:, :2], (HEAD_DIM,)), self._turns[rows].cos(), self._turns[rows].sin()
        first, second = qk[..., :_ROTATED].chunk(2, dim=-1)
        turned = first * sin
        first.mul_(cos).addcmul_(second, sin, value=-1)
        second.mul_(cos).add_(turned)
        q, k, v = (part.transpose(0, 1)[None] for part in (qk[:, 0], qk[:, 1], qkv[:, 2]))
        return q, k, v

    def finish(self, x: Tensor, attended: Tensor, rows: slice) -> None:
        x.addcmul_(linear(attended, self._out), self._gate)
        gate, value = linear(self._modulated(x), self._up).chunk(2, dim=-1)
        x.addcmul_(linear(silu(gate).mul_(value), self._down), self._gate)
