"""The demo's two evaluations, and the files that let a reader repeat them by hand."""

import io
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors.torch import save
from torch import nn

from claimforge.auditing import audit
from claimforge.claims.wording import percent
from claimforge.errors import InputError
from claimforge.evidence import stamps
from claimforge.gallery import digits
from claimforge.run import Run
from claimforge.threat.declared import Threat

EPS = 0.1
MODEL_FILE = '''"""The demo's models and attack, written by `claimforge demo`."""

from pathlib import Path

from safetensors.torch import load_file
from torch import nn

from claimforge.gallery.demo import pgd  # noqa: F401
from claimforge.gallery.digits import Rounding, network

model = network().eval()
model.load_state_dict(load_file(Path(__file__).with_name("model.safetensors")))
rounded = nn.Sequential(Rounding(256), model).eval()
'''
DRAFT = """# Input rounding as a defence

We round every pixel to 256 levels before classifying it. Under PGD with L∞ ε = {eps}, accuracy on 200 test
digits stays at {accuracy}. The attack found no adversarial examples, so the model is robust.

[//]: # ({stamp})
"""


def pgd(model: nn.Module) -> Any:
    """ART's PGD, set up as its own tutorials would."""
    from art.attacks.evasion import ProjectedGradientDescent
    from art.estimators.classification import PyTorchClassifier

    estimator = PyTorchClassifier(
        model, nn.CrossEntropyLoss(), digits.SHAPE, 10, clip_values=(0, 1), device_type="cpu"
    )
    return ProjectedGradientDescent(
        estimator, eps=EPS, eps_step=EPS / 4, max_iter=20, batch_size=200, verbose=False
    )


class Demo:
    def __init__(self, out: Path) -> None:
        self.out, self.model = out, digits.train(EPS)
        self.x, self.y = (part.numpy() for part in digits.held_out_rows())
        np.savez(data := io.BytesIO(), x=self.x, y=self.y)
        files = {
            "model.py": MODEL_FILE.encode(),
            "model.safetensors": stamps.stamped(save(self.model.state_dict(), {"stamp": stamps.BLANK})),
            "digits.npz": data.getvalue(),
        }
        # Without its model.py, a bundle of one of these names is someone else's.
        others = () if (out / "model.py").exists() else ("stands", "overturned")
        for name in (*files, "draft.md", *others):
            if (out / name).exists() and not _replaceable(out / name, files.get(name)):
                raise InputError(
                    f"{out / name} is not as the demo writes it, and would be replaced; choose another folder "
                    "with --out"
                )
        out.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (out / name).write_bytes(content)

    def audit(self, which: Literal["overturned", "stands"]) -> Run:
        rounded = which == "overturned"
        model = nn.Sequential(digits.Rounding(256), self.model).eval() if rounded else self.model
        attack = pgd(model)
        answers = attack.estimator.predict(attack.generate(self.x, self.y)).argmax(1)
        return audit(
            model,
            self.x,
            self.y,
            threat=Threat("linf", EPS, (0, 1)),
            attack=attack,
            reported=float((answers == self.y).mean()),
            name="digits-mlp" + "-rounded" * rounded,
            dataset="held-out digit",
            out=self.out / which,
            overwrite=True,
        )

    def draft(self, run: Run) -> Path:
        assert run.audited is not None
        path = self.out / "draft.md"
        text = DRAFT.format(eps=EPS, accuracy=percent(run.audited.reported), stamp=stamps.BLANK)
        path.write_bytes(stamps.stamped(text.encode()))
        return path


def _replaceable(path: Path, new: bytes | None) -> bool:
    return path.is_file() and ((old := path.read_bytes()) == new or stamps.unedited(old))
