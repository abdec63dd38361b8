"""The parts of an audited evaluation that a configuration names."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from claimforge.adapters.attack import AttackContext, AttackFailed, FunctionAttack, Variation
from claimforge.adapters.pipelines import is_art
from claimforge.adapters.sample import Data, read_sample
from claimforge.adapters.state import Snapshot, seeded
from claimforge.config import specs
from claimforge.loaders.arrays import INPUTS, read_array
from claimforge.loaders.columns import as_numbers
from claimforge.loaders.endpoint import Endpoint
from claimforge.loaders.preparing import batched, like
from claimforge.tables import read_table
from claimforge.text import announce

TRIAL_SECONDS = 10


def read_saved(path: Path, data: Data, divide: float | str | None) -> Any:
    if path.suffix.lower() not in specs.TABLES:
        return like(data, np.array(read_array(path, ("x_adv", "adv", *INPUTS))), divide)
    columns = list(getattr(data, "columns", ()))
    words: Any = (
        data.x.select_dtypes(exclude=["number", "bool"]).columns if isinstance(data.x, pd.DataFrame) else []
    )
    table = read_table(path, columns, list(words))
    read = {
        name: table[name] if name in words else as_numbers(table[name], path.name)
        for name in columns or table
    }
    table = pd.DataFrame(read).reset_index(drop=True)
    return table if isinstance(data.x, pd.DataFrame) and not divide else like(data, table.to_numpy(), divide)


def attack_arguments(written: dict[str, Any]) -> dict[str, Any]:
    """TOML has neither None nor arrays of any size."""

    def value(name: str, given: Any) -> Any:
        if isinstance(given, str) and given.lower().endswith(specs.ARRAYS):
            return np.array(read_array(specs.existing(given), (name,)))
        return None if given in ("none", "None") else given

    return {name: value(name, given) for name, given in written.items()}


def suited(data: Data, attack: Any, model: Any, eps: float, kwargs: dict[str, Any]) -> Data:
    """Tensors in place of arrays, if the attack runs only on those.

    A file does not say which the function expects, and a wrong guess would be reported as the attack's crash.
    """
    takes_either = isinstance(model, torch.nn.Module) and not isinstance(model, Endpoint)
    if not (takes_either and callable(attack) and isinstance(data.x, np.ndarray)) or is_art(attack, "Attack"):
        return data
    if data.x.dtype.kind not in "biuf" or np.asarray(data.y).dtype.kind not in "biuf":
        return data
    x, y = data.x[:2], data.y[:2]
    rows = data.drawn_from or len(data.x)
    kwargs = {k: v[:2] if getattr(v, "shape", ())[:1] == (rows,) else v for k, v in kwargs.items()}

    def crashes(inputs: Any) -> bool:
        sample = read_sample(inputs, y)
        labels = torch.zeros(len(x), dtype=torch.int64)
        trial = FunctionAttack(
            attack, model, None, AttackContext(sample, labels, labels, 2, eps, None, False, kwargs)
        )
        before = Snapshot([model, *trial.modules()])
        try:
            with seeded("trial"):
                trial(torch.arange(len(x)), sample.x, Variation(), TRIAL_SECONDS)
        except AttackFailed as failure:
            return failure.code == "attack-crashes"
        finally:
            before.restore()
        return False

    if crashes(x) and not crashes(torch.tensor(x)):
        announce("the attack fails on NumPy arrays, so it gets tensors")
        return batched(data, "tensor")
    return data
