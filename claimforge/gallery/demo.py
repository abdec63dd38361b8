"""The demo's two evaluations, and the files that let a reader repeat them by hand."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors.torch import save_file
from torch import nn

from claimforge.auditing import audit
from claimforge.claims.wording import percent
from claimforge.errors import InputError
from claimforge.gallery import digits
from claimforge.run import Run
from claimforge.threat.declared import Threat

EPS = 0.1
MARK = "written by `claimforge demo`"
MODEL_FILE = f'''"""The demo's models and attack, {MARK}."""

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
        source = out / "model.py"
        ours = source.is_file() and MARK.encode() in source.read_bytes()
        names = ("model.py", "model.safetensors", "digits.npz", "draft.md", "stands*", "overturned*")
        if not ours and (taken := [path for name in names for path in out.glob(name)]):
            raise InputError(
                f"{taken[0]} is not the demo's and would be replaced; choose another folder with --out"
            )
        out.mkdir(parents=True, exist_ok=True)
        source.write_text(MODEL_FILE, "utf-8")
        self.out, self.model = out, digits.train(EPS)
        self.x, self.y = (part.numpy() for part in digits.held_out_rows())
        save_file(self.model.state_dict(), out / "model.safetensors")
        np.savez(out / "digits.npz", x=self.x, y=self.y)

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
        path.write_text(DRAFT.format(eps=EPS, accuracy=percent(run.audited.reported)), "utf-8")
        return path
