"""A linear classifier of small images, for which the survivors at any L∞ budget have a closed form."""

import numpy as np
import torch
from torch import nn

SHAPE, EPS = (3, 6, 6), 0.015
_random = np.random.default_rng(0)
WEIGHT = _random.normal(size=(3, 108)).astype(np.float32)
WEIGHT -= WEIGHT.mean(1, keepdims=True)
# Far enough inside the box that it never binds.
BYTES = _random.integers(30, 225, (24, *SHAPE), dtype=np.uint8)
X = BYTES.astype(np.float32) / 255


def scores(x):
    return np.reshape(x, (len(x), -1)) @ WEIGHT.T


Y = scores(X).argmax(1)


def survivors(eps=EPS, rows=None):
    lead = scores(X).max(1, keepdims=True) - scores(X)
    return int((lead >= eps * np.abs(WEIGHT[Y][:, None] - WEIGHT).sum(2)).all(1)[:rows].sum())


def skeleton():
    """A convolution, so that it takes only channels first."""
    return nn.Sequential(nn.Conv2d(3, 3, 6, bias=False), nn.Flatten())


def network():
    net = skeleton()
    net.load_state_dict({"0.weight": torch.tensor(WEIGHT).reshape(3, *SHAPE)})
    return net.eval()
