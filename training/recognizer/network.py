"""The compact recognizer: a convolutional CTC network with one time step per four columns."""

import torch
from torch import nn

COLUMNS_PER_STEP = 4
_CHANNELS = 128


def _make_convolution(*arguments: object, **options: object) -> nn.Sequential:
    convolution = nn.Conv2d(*arguments, bias=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels))


class _ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _make_convolution(_CHANNELS, _CHANNELS, (1, 7), padding=(0, 3), groups=_CHANNELS),
            _make_convolution(_CHANNELS, 2 * _CHANNELS, 1),
            nn.ReLU(),
            _make_convolution(2 * _CHANNELS, _CHANNELS, 1),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.layers(features)


class Recognizer(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _make_convolution(1, 16, 4, stride=2, padding=1),
            nn.ReLU(),
            _make_convolution(16, 48, 3, stride=2, padding=1),
            nn.ReLU(),
            _make_convolution(48, 64, 3, stride=(2, 1), padding=1),
            nn.ReLU(),
            _make_convolution(64, _CHANNELS, (4, 1)),
            nn.ReLU(),
            *(_ResidualBlock() for _ in range(5)),
            nn.Conv2d(_CHANNELS, class_count, 1),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Map uint8 `images` (batch, 32, columns) to logits (batch, steps, classes)."""
        ink = 1 - images.unsqueeze(1).float() / 255
        return self.layers(ink).squeeze(2).transpose(1, 2)
