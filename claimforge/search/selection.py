"""Choosing among the several attempts that a search keeps for each row."""

import torch
from torch import Tensor


def lowest_of_each(case: Tensor, value: Tensor, count: int) -> Tensor:
    """The positions of the `count` lowest values of each case."""
    order = value.argsort(stable=True)
    order = order[case[order].argsort(stable=True)]
    case = case[order]
    return order[torch.arange(len(case), device=case.device) - torch.searchsorted(case, case) < count]
