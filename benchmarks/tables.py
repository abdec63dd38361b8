"""claimforge against ART on url_phishing: 200 held-out rows, scaled L2 0.5, an MLP and a random forest.

    python benchmarks/tables.py REFERENCE_FOLDER [mlp|forest]

The folder holds data/url_phishing.csv with its features and constraints. Both sides' points go through the
same check, which shares no code with claimforge. ART attacks the scaled features; its points are rounded.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from art.attacks.evasion import HopSkipJump, ProjectedGradientDescent
from art.estimators.classification import BlackBoxClassifier, PyTorchClassifier
from sklearn.ensemble import RandomForestClassifier
from torch import nn

from claimforge import Threat, audit
from claimforge.gallery.digits import fit
from claimforge.gallery.layers import Apply

ROWS, EPS = 200, 0.5


class Phishing:
    def __init__(self, folder: Path):
        table = pd.read_csv(folder / "data/url_phishing.csv")
        self.features = pd.read_csv(folder / "data/url_phishing_features.csv")
        listed = json.loads((folder / "data/url_phishing_constraints.json").read_text())
        self.constraints = [entry["expr"] for entry in listed]
        self.low, self.high = self.features["min"].to_numpy(), self.features["max"].to_numpy()
        self.span = np.where(self.high > self.low, self.high - self.low, 1)
        self.whole = (self.features["type"] != "real").to_numpy()
        table = table.sample(frac=1, random_state=0)
        y, x = table.pop("is_phishing").to_numpy(), table.to_numpy(float)
        self.x, self.y, self.train = x[:ROWS], y[:ROWS], (x[ROWS:], y[ROWS:])

    def scaled(self, x):
        return ((x - self.low) / self.span).astype(np.float32)

    def rounded(self, scaled):
        x = (scaled.astype(float) * self.span + self.low).clip(self.low, self.high)
        return np.where(self.whole, x.round(), x)

    def valid(self, origin, points):
        frame = pd.DataFrame(points, columns=self.features["feature"])
        checks = [frame.eval(rule).to_numpy() for rule in self.constraints]
        checks += [
            ((points >= self.low) & (points <= self.high)).all(1),
            (points == points.round())[:, self.whole].all(1),
            (points == origin)[:, ~self.features["mutable"].to_numpy()].all(1),
            np.linalg.norm((points - origin) / self.span, axis=1) <= EPS + 1e-9,
        ]
        return np.all(checks, 0)


def mlp(data):
    torch.manual_seed(0)
    x = torch.tensor(data.scaled(data.train[0]))
    mean, std = x.mean(0), x.std(0).clamp_min(0.02)
    layers = nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 2)
    net = fit(nn.Sequential(Apply(lambda z: (z - mean) / std), *layers), x, torch.tensor(data.train[1]))
    low, span = (torch.tensor(values, dtype=torch.float32) for values in (data.low, data.span))
    served = nn.Sequential(Apply(lambda z: (z - low) / span), net).eval()
    wrapper = PyTorchClassifier(net, nn.CrossEntropyLoss(), x.shape[1:], 2, clip_values=(0, 1))

    def predict(points):
        return served(torch.tensor(points, dtype=torch.float32)).argmax(1).numpy()

    pgd = ProjectedGradientDescent(wrapper, 2, EPS, EPS / 10, batch_size=ROWS, verbose=False).generate
    # Rounding undoes most of a move in a flag, so ART does better when told to leave coarse features alone.
    fine = (~data.whole | (data.span > 10)).astype(np.float32)
    counted = []
    layers[0].register_forward_pre_hook(lambda _, inputs: counted.append(len(inputs[0])))
    return served, predict, counted, {"PGD": pgd, "PGD, coarse features masked": partial(pgd, mask=fine)}


def forest(data):
    model = RandomForestClassifier(50, random_state=0).fit(*data.train)
    return model, model.predict, [], {}


def hop_skip_jump(data, predict, counted):
    def answer(scaled):
        before = len(counted)
        classes = predict(scaled * data.span + data.low)
        counted[before:] = [len(scaled)]
        return np.eye(2)[classes]

    box = BlackBoxClassifier(answer, data.x.shape[1:], 2, clip_values=(0, 1))
    attack = HopSkipJump(box, batch_size=1000, max_iter=10, verbose=False)
    return lambda x, y: attack.generate(x)


def compare(data, name):
    model, predict, counted, attacks = {"mlp": mlp, "forest": forest}[name](data)
    threat = Threat("l2", EPS, features=data.features, constraints=data.constraints)
    started = time.process_time()
    run = audit(model, data.x, data.y, threat=threat, progress=False)
    seconds, (rows, points) = time.process_time() - started, run.counterexamples()
    good = data.valid(data.x[rows], points) & (predict(points) != data.y[rows])
    queries = sum(rung.forward_passes for rung in run.rungs)
    print(f"{name}: {run.result.clean_correct} correct rows")
    report("claimforge, whole audit", len(rows), good.sum(), queries, seconds)
    table, best = run.table(), 0
    rows = table.loc[~table["outcome"].isin(["excluded", "misclassified"]), "row"].to_numpy()
    x, y = data.x[rows], data.y[rows]
    for label, generate in (
        attacks | {"HopSkipJump, 10 iterations": hop_skip_jump(data, predict, counted)}
    ).items():
        np.random.seed(0)
        counted.clear()
        started = time.process_time()
        scaled = generate(data.scaled(x), y)
        seconds, queries = time.process_time() - started, sum(counted)
        claimed, points = predict(scaled * data.span + data.low) != y, data.rounded(scaled)
        valid = (data.valid(x, points) & (predict(points) != y)).sum()
        report(f"ART {label}", claimed.sum(), valid, queries, seconds)
        best = max(best, valid)
    print(f"  claimforge's search matched ART's best count after {cost_to_match(table, max(best, 1))}")


def cost_to_match(table, count):
    """What the search had spent, over all rows, by the time it had broken this many."""
    spent = table["gradient_steps"] + table["queries"]
    level = np.sort(spent[table["outcome"] == "broken"])[count - 1 : count]
    return f"{spent.clip(upper=level[0]).sum():,} queries" if len(level) else "never"


def report(label, claimed, valid, queries, seconds):
    print(
        f"  {label:<34}{claimed:>4} claimed{valid:>5} valid{queries:>11,} queries{seconds:>8.1f} CPU s",
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    for name in sys.argv[2:] or ("mlp", "forest"):
        compare(Phishing(Path(sys.argv[1])), name)
