"""A compact network from pillars to a bird's-eye feature map."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from roadtest.nn.pillars import FEATURES

PILLARS_PER_CELL = 2  # Along each side.
COARSEST_CELLS = 4  # A map's sides are multiples of this.


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.change = convolution(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.change(features), inplace=True)


def _stage(inputs: int, outputs: int, size: int, depth: int) -> nn.Module:
    blocks = [_Residual(outputs) for _ in range(depth)]
    return nn.Sequential(convolution(inputs, outputs, size, 2), nn.ReLU(inplace=True), *blocks)


class PillarBackbone(nn.Module):
    """(B, `FEATURES`, 2 rows, 2 columns) to (B, `width`, rows, columns), through three scales."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine = _stage(FEATURES, width, 4, 1)
        self.middle = _stage(width, 2 * width, 3, 1)
        self.coarse = _stage(2 * width, 3 * width, 3, 2)
        self.from_coarse = convolution(3 * width, 2 * width, 1)
        self.merged = _Residual(2 * width)
        self.from_middle = convolution(2 * width, 4 * width, 1)

    def forward(self, pillars: Tensor) -> Tensor:
        fine = self.fine(pillars)
        middle = self.middle(fine)
        wide = functional.interpolate(self.from_coarse(self.coarse(middle)), scale_factor=2)
        # Each of a middle cell's four fine cells gets channels of its own, to tell where it is.
        context = functional.pixel_shuffle(self.from_middle(self.merged(middle + wide)), 2)
        return functional.relu(fine + context, inplace=True)
