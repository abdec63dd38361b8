"""Whole audits of 200 boosted trees of depth 5, on 100 held-out rows of url_phishing, in each norm.

    python benchmarks/proofs.py tuning|unseen [--reference DIR] [--only NAME]

Each line also says how many rows the searches, which only ask queries, had left to the solver.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd
import torch
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from xgboost import XGBClassifier

from claimforge import Threat, audit

ROWS = 100
MODELS = {
    "scikit-learn": lambda: GradientBoostingClassifier(
        n_estimators=200, max_depth=5, random_state=0, subsample=0.3, max_features=0.3
    ),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=200, max_depth=5, early_stopping=False),
    "XGBoost": lambda: XGBClassifier(n_estimators=200, max_depth=5, learning_rate=0.1, n_jobs=1),
    "LightGBM": lambda: LGBMClassifier(n_estimators=200, max_depth=5, n_jobs=1, verbose=-1),
}
# "ranks" replaces each value by its quantile, in a plain box. "records" has the table's types and constraints.
RANKS = {"linf": 0.05, "l2": 0.2, "l1": 0.4}
RECORDS = {"linf": 0.02, "l2": 0.03, "l1": 0.04}
HALVES = {
    "tuning": (3, [("scikit-learn", "ranks"), ("histogram", "records")]),
    "unseen": (11, [("XGBoost", "ranks"), ("LightGBM", "ranks"), ("XGBoost", "records")]),
}


def settings(half, reference, only=""):
    seed, chosen = HALVES[half]
    table = pd.read_csv(reference / "data/url_phishing.csv").sample(frac=1, random_state=seed)
    y = table.pop("is_phishing").to_numpy()
    rules = {
        "features": reference / "data/url_phishing_features.csv",
        "constraints": json.loads((reference / "data/url_phishing_constraints.json").read_text()),
    }
    for name, form in (pair for pair in chosen if only in " ".join(pair)):
        x = table.rank(pct=True, method="min").to_numpy("float32") if form == "ranks" else table
        model = MODELS[name]().fit(x[ROWS:], y[ROWS:])
        for norm, eps in (RANKS if form == "ranks" else RECORDS).items():
            threat = Threat(norm, eps, (0, 1)) if form == "ranks" else Threat(norm, eps, **rules)
            yield f"{name:<13}{form:<8}{norm:<5}{eps:<6}", model, x[:ROWS], y[:ROWS], threat


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("--only", default="")
    parser.add_argument("--reference", type=Path, default=Path(__file__).parents[2] / "shared" / "reference")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'':<32}correct  searched  survivors  proved  timed out  CPU seconds")
    for label, model, x, y, threat in settings(options.half, options.reference, options.only):
        started = time.process_time()
        result = audit(model, x, y, threat=threat, progress=False).result
        searched = result.survivors + result.attacks.get("solver", 0)
        print(
            f"{label}{result.clean_correct:>7}{searched:>10}{result.survivors:>11}{result.proved:>8}"
            f"{result.timed_out:>11}{time.process_time() - started:>13.1f}",
            flush=True,
        )
