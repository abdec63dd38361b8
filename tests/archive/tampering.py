"""What a careful forger does: change a file, then make every checksum agree with it."""

import hashlib
import json
import re
from contextlib import contextmanager

import pandas as pd
from safetensors.numpy import load_file, save_file


def reseal(folder):
    """Written apart from the package's own BagIt code."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    payload = [path for path in files if path.parent != folder]
    oxum = f"Payload-Oxum: {sum(path.stat().st_size for path in payload)}.{len(payload)}"
    info = folder / "bag-info.txt"
    info.write_bytes(re.sub("Payload-Oxum: .*", oxum, info.read_text()).encode())
    tags = [path for path in files if path.parent == folder and not path.name.startswith("tagmanifest")]
    for name, paths in (("manifest-sha256.txt", payload), ("tagmanifest-sha256.txt", tags)):
        lines = [
            f"{hashlib.sha256(p.read_bytes()).hexdigest()}  {p.relative_to(folder).as_posix()}\n"
            for p in paths
        ]
        (folder / name).write_bytes("".join(lines).encode())


@contextmanager
def forged_evidence(folder):
    path = folder / "data/evidence.json"
    yield (document := json.loads(path.read_bytes()))
    path.write_text(json.dumps(document))
    reseal(folder)


@contextmanager
def forged_rows(folder):
    path = folder / "data/rows.csv"
    yield (rows := pd.read_csv(path, dtype=str, keep_default_na=False))
    rows.to_csv(path, index=False)
    reseal(folder)


@contextmanager
def forged_tensors(folder, group="counterexamples"):
    path = folder / f"data/{group}.safetensors"
    yield (arrays := {name: array.copy() for name, array in load_file(path).items()})
    save_file(arrays, path)
    reseal(folder)


def said(verification):
    assert not verification.ok
    return "\n".join(map(str, verification.problems))
