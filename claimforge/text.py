"""Text that users wrote, and notes to them."""

import re
import sys
from pathlib import Path

from claimforge.errors import InputError


def read_text(path: Path, limit: int = 10_000_000) -> str:
    if path.stat().st_size > limit:
        raise InputError(f"{path.name} is larger than the {limit // 1_000_000} MB that is read as text")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text: save it as UTF-8") from None


def plain(name: object) -> str:
    """One spelling for "Page Rank", "page-rank" and "PAGE_RANK"."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def announce(note: str) -> None:
    """Says on standard error what was decided for the user."""
    print(f"note: {note}", file=sys.stderr)
