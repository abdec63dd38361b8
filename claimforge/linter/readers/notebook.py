"""Jupyter notebooks, located by cell. Markdown cells are prose, code gives scope, and outputs are not read."""

import json
from itertools import accumulate
from pathlib import Path

from claimforge.errors import InputError, one_line
from claimforge.linter.document import Document, Source
from claimforge.linter.readers import markdown

MAX_BYTES = 200_000_000  # with its pictures
FENCE = "~" * 12


def read(path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB: clear its outputs")
    try:
        cells = [
            (cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_bytes())["cells"]
        ]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a readable notebook ({one_line(error)})") from None
    texts = [f"{text}\n\n" if kind == "markdown" else f"{FENCE}\n{text}\n{FENCE}\n\n" for kind, text in cells]
    source = Source(str(path), "".join(texts))
    document = markdown.read(source)
    source.unit, source.starts = "cell", list(accumulate(map(len, texts[:-1]), initial=0))
    return document
