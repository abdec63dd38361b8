"""Runs the real `claimforge audit` on subject.py, for the tests and the benchmark of resuming."""

import sys
from pathlib import Path

import numpy as np

import claimforge as cf

SUBJECT = Path(__file__).with_name("subject.py")


def save_data(folder, rows):
    from archive.subject import data

    x, y = data(rows)
    np.savez(folder / "random.npz", x=x, y=y)
    return folder / "random.npz"


def command(data, out):
    options = {"model": f"{SUBJECT}:model", "attack": f"{SUBJECT}:attack", "data": data, "out": out}
    options |= {"norm": "linf", "eps": 0.03, "bounds": "0,1", "device": "cpu"}
    return [
        sys.executable,
        "-m",
        "claimforge",
        "audit",
        *(f"--{name}={value}" for name, value in options.items()),
    ]


def result(out):
    """Everything in a verified bundle but the clock's readings."""
    assert cf.verify(out).problems == []
    bundle = cf.load(out).bundle
    rung_clock = {"seconds": True, "measurements": {"search_seconds"}}
    clock = {"created": True, "seconds": True, "rungs": {"__all__": rung_clock}}
    stored = {
        name: content for name, content in bundle.files().items() if name.endswith((".csv", ".safetensors"))
    }
    return bundle.evidence.model_dump(exclude=clock) | stored
