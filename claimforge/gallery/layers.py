"""Preprocessing and defences, as people write them."""

import copy
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn


class Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Any:
        return self.function(x)


class Standardise(nn.Module):
    def __init__(self, mean: float, std: float) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(torch.tensor(mean)), nn.Buffer(torch.tensor(std))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


def jpeg(x: Tensor, quality: int = 75) -> Tensor:
    """Through Pillow. The batch is stacked into one tall image, whose blocks never span two rows."""
    count, channels, height, width = x.shape
    padded = nn.functional.pad(x.detach(), (0, 0, 0, -height % 8), mode="replicate")
    pixels = (padded.cpu().numpy().clip(0, 1) * 255).round().astype(np.uint8).transpose(0, 2, 3, 1)
    decoded = []
    for part in np.array_split(pixels, 1 + count * padded.shape[2] // 60_000):
        file = io.BytesIO()
        Image.fromarray(part.reshape(-1, width, channels).squeeze()).save(
            file, "JPEG", quality=quality, subsampling=0
        )
        decoded.append(np.asarray(Image.open(file)).reshape(part.shape))
    images = np.concatenate(decoded).transpose(0, 3, 1, 2)[:, :, :height] / 255
    return torch.from_numpy(np.ascontiguousarray(images)).to(x.device, x.dtype)


class WinnersTakeAll(nn.Module):
    """Keeps the largest activations of each row (Xiao, Zhong and Zheng 2020)."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, x: Tensor) -> Tensor:
        flat = x.flatten(1)
        least = flat.topk(int(self.share * flat.shape[1])).values[:, -1:]
        return (flat * (flat >= least)).view_as(x)


def with_last_activation(model: nn.Module, layer: nn.Module) -> nn.Module:
    """A copy of the model, in which `layer` follows the last ReLU."""
    model = copy.deepcopy(model)
    name = [name for name, part in model.named_modules() if isinstance(part, nn.ReLU)][-1]
    model.set_submodule(name, nn.Sequential(nn.ReLU(), layer))
    return model


def noise(size: float) -> nn.Module:
    return Apply(lambda x: x + size * torch.randn_like(x))
