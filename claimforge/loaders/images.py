"""A folder of images: one subfolder for each class, or a table of file names and labels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from claimforge.adapters.sample import Data, subsample
from claimforge.config import specs
from claimforge.errors import InputError, one_line
from claimforge.loaders.arrays import LABELS
from claimforge.loaders.columns import label_column
from claimforge.loaders.hub import HubModel
from claimforge.loaders.labels import numbered
from claimforge.loaders.vision import needs_vision
from claimforge.tables import read_table
from claimforge.text import plain

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
FILE_COLUMNS = ("file", "filename", "file_name", "image", "path")


def read_folder(
    folder: Path,
    labels: str | None,
    classes: Sequence[str] | None,
    model: Any,
    size: tuple[int, int] | None,
    rows: int | None,
    seed: int,
    most_values: int,
) -> Data:
    """Bytes, channels first. Only the subsample is decoded."""
    files, y = _listed(folder, labels) if labels else _by_folder(folder)
    steps: list[str] = []
    if not classes:
        y, steps = _numbered(y, model, [] if labels else _subfolders(folder))
    total, chosen = len(files), subsample(len(files), rows, seed)
    if chosen is not None:
        files, y = [files[i] for i in chosen], y[chosen]
    hub = model if isinstance(model, HubModel) else None
    images: list[np.ndarray] = []
    for file in files:
        images.append(_pixels(file, size, hub))
        if images[-1].shape[1:] != images[0].shape[1:]:
            sizes = [" × ".join(map(str, image.shape[1:])) for image in (images[0], images[-1])]
            raise InputError(
                f"{files[0].name} is {sizes[0]} and {file.name} is {sizes[1]}: give one size, with --size H,W"
            )
        if images[0].size * len(files) > most_values:
            raise InputError(
                f"the images hold more than {most_values:,} values: audit a subsample, with rows"
            )
    if size or hub:
        how = "bilinearly, about the centre" if size else "as the model's own preprocessing does"
        steps.append(f"Images were resized and cropped to {images[0].shape[1]} × {images[0].shape[2]}, {how}")
    x = np.stack(np.broadcast_arrays(*images))  # grey images among coloured ones get three channels
    return Data(x, y, folder.resolve().name, chosen, None if chosen is None else total, tuple(steps))


def _subfolders(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_dir() and not _hidden(path.name))


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _by_folder(folder: Path) -> tuple[list[Path], np.ndarray]:
    found = [
        (file, name)
        for name in _subfolders(folder)
        for file in sorted((folder / name).rglob("*"))
        if file.suffix.lower() in SUFFIXES and not any(map(_hidden, file.relative_to(folder).parts))
    ]
    if not found:
        raise InputError(
            f"{folder} has no subfolders of images: make one for each class, or give --labels a CSV with the "
            "columns file and label"
        )
    return [file for file, _ in found], np.array([name for _, name in found])


def _listed(folder: Path, labels: str) -> tuple[list[Path], np.ndarray]:
    table = read_table(path := specs.existing(labels))
    column = next((name for name in table.columns if plain(name) in FILE_COLUMNS), None)
    if column is None:
        raise InputError(f"{path.name} needs a column called file, with each image's name")
    y = table[label_column(table, LABELS, path.name, [column])]
    if y.isna().any():
        raise InputError(f"{path.name}, {table.index.name} {y.isna().idxmax()}: the label is empty")
    return [folder / str(name) for name in table[column]], np.array(y.tolist())


def _numbered(y: np.ndarray, model: Any, folders: list[str]) -> tuple[np.ndarray, list[str]]:
    if y.dtype.kind != "U":
        return y, []
    names, known = sorted({*y.tolist(), *folders}), getattr(model, "class_names", None)
    if all(name.isdecimal() for name in names):
        return y.astype(np.int64), ["Folder names were read as class numbers"]
    if len(known or ()) == 1000 and all(re.fullmatch(r"n\d{8}", name) for name in names):
        synsets = needs_vision("timm", "reading ImageNet's folder names").data.ImageNetInfo().label_names()
        return numbered(y, synsets), ["Labels were read as ImageNet-1k synsets"]
    if known:
        return numbered(y, known), ["Labels were matched to the model's class names"]
    order = ", ".join(names[:3]) + ", …" * (len(names) > 3)
    return numbered(y, names), [f"Classes were numbered from 0 in the sorted order of their names ({order})"]


def _pixels(file: Path, size: tuple[int, int] | None, hub: HubModel | None) -> np.ndarray:
    try:
        with Image.open(file) as opened:
            deep = opened.mode.startswith(("I", "F"))
            image = opened.convert("L" if opened.mode in ("1", "L", "LA") and not hub else "RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} is not a readable image ({one_line(error)})") from None
    if deep:
        raise InputError(
            f"{file} has more than 8 bits a pixel: save the images as an array, in the model's units"
        )
    if size:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)
    elif hub:
        return hub.cropped(image).numpy()
    return np.atleast_3d(np.array(image)).transpose(2, 0, 1)
