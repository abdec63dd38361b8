"""The strings that name a model, an attack or data."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from claimforge.errors import InputError

Kind = Literal["endpoint", "code", "onnx", "keras", "export", "config", "hub", "folder"]

ARRAYS = (".npz", ".npy", ".safetensors", ".pt", ".pth")
TABLES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")
_FILES: dict[str, Kind] = {
    ".onnx": "onnx",
    ".keras": "keras",
    ".h5": "keras",
    ".hdf5": "keras",
    ".pt2": "export",
    ".toml": "config",
}
_PICKLED = (
    "is a pickle, and opening one runs its code: load it in a Python file and name that, as file.py:name"
)
_WEIGHTS = "holds weights, which need their network: use --model file.py:builder --weights FILE"
_REFUSED = {
    ".py": "needs the name of what it defines, as file.py:name",
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), _PICKLED),
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".bin", ".safetensors"), _WEIGHTS),
}
_HUB_ID = re.compile(r"(hf|hf-hub|timm):[\w./@-]+|\w[\w.-]*/[\w.-]+(@[\w./-]+)?")


class Code(NamedTuple):
    """file.py:name, or file.py:builder@weights."""

    file: Path
    name: str
    weights: str | None


def as_code(spec: str) -> Code | None:
    match = re.fullmatch(r"(.+?\.py):([\w.]+)(?:@(.+))?", spec)
    return Code(Path(match[1]).expanduser(), match[2], match[3]) if match else None


def is_address(spec: str) -> bool:
    """Also one that lacks its scheme, so that no message about a missing file repeats its credentials."""
    return "://" in spec or bool(re.match(r"[^/]*[:@][^/]+/(.*/)?v2/models/", spec))


def is_file_name(spec: object) -> bool:
    """As opposed to a column or a class."""
    return isinstance(spec, str) and spec.lower().endswith((*ARRAYS, *TABLES, ".json"))


def existing(spec: str | Path) -> Path:
    path = Path(spec).expanduser()
    if not path.exists():
        raise InputError(f"{spec}: no such file or folder")
    return path


def code(spec: str) -> Code:
    if (found := as_code(spec)) is None:
        raise InputError(f"{spec!r} must have the form file.py:name")
    existing(found.file)
    return found


def model_kind(spec: str) -> Kind:
    """Raises unless `spec` can name a model. It opens no file and no connection."""
    if as_code(spec):
        code(spec)
        return "code"
    path = Path(spec).expanduser()
    if is_address(spec):
        return "endpoint"
    suffix = path.suffix.lower()
    if path.is_dir():
        return "folder"
    if suffix in _REFUSED:
        raise InputError(f"{spec} {_REFUSED[suffix]}")
    if suffix in _FILES:
        existing(spec)
        return _FILES[suffix]
    if _on_the_hub(spec, Path()):
        return "hub"
    if _HUB_ID.fullmatch(spec) and not path.exists():
        raise InputError(f"{spec}: no such file or folder; for the hub's model of that name, write hf:{spec}")
    raise InputError(
        f"cannot tell what model {spec!r} is: use file.py:name, an .onnx, .keras, .h5 or .pt2 file, a hub id "
        "such as timm/resnet18.a1_in1k, or the address of an endpoint"
    )


def _on_the_hub(spec: str, root: Path) -> bool:
    """A mistyped path into a folder that exists is nothing to ask the hub about."""
    return bool(_HUB_ID.fullmatch(spec)) and not (root / spec.partition("/")[0]).exists()


def anchored(spec: str, root: Path) -> str:
    """`spec` with its paths taken from `root`."""
    if found := as_code(spec):
        weights = f"@{anchored(found.weights, root)}" if found.weights else ""
        return f"{root / found.file}:{found.name}{weights}"
    return str(root / Path(spec).expanduser())


def anchored_model(spec: str, root: Path) -> str:
    named_file = Path(spec).suffix.lower() in (*_FILES, *_REFUSED)
    remote = is_address(spec) or (_on_the_hub(spec, root) and not named_file)
    return spec if remote else anchored(spec, root)
