"""The linter's settings: `[tool.claimforge]` in pyproject.toml, or the top level of claimforge.toml."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from claimforge.errors import InputError
from claimforge.linter.readers.files import load
from claimforge.linter.rules import matching

FILES = ("claimforge.toml", "pyproject.toml")
TYPES = {
    "select": list,
    "ignore": list,
    "exclude": list,
    "evidence": list,
    "per-file-ignores": dict,
    "baseline": str,
    "strict": bool,
    "reader": str,
    "cache": str,
}
TYPE_NAMES = {list: "a list of strings", dict: "a table of lists", str: "a string", bool: "true or false"}


@dataclass(frozen=True)
class Settings:
    """Paths and patterns are relative to `root`, the folder of the file that gave them."""

    root: Path = field(default_factory=Path.cwd)
    select: Iterable[str] = ("all",)
    ignore: Iterable[str] = ()
    exclude: Iterable[str] = ()
    evidence: Iterable[str] = ()
    per_file_ignores: dict[str, list[str]] = field(default_factory=dict)
    baseline: str | None = None
    strict: bool = False
    reader: str = "auto"
    cache: str | None = None

    def codes(self, path: str) -> set[str]:
        here = [
            name
            for pattern, names in self.per_file_ignores.items()
            if self._fits(path, pattern)
            for name in names
        ]
        return _codes(self.select) - _codes([*self.ignore, *here])

    def excludes(self, path: str) -> bool:
        return any(self._fits(path, pattern) for pattern in self.exclude)

    def _fits(self, path: str, pattern: str) -> bool:
        full = Path(path).resolve()
        inner = full.relative_to(self.root) if full.is_relative_to(self.root) else full
        names = (inner.as_posix(), *inner.parts, *(parent.as_posix() for parent in inner.parents[:-1]))
        return any(fnmatch(name, pattern.rstrip("/")) for name in names)


def _codes(selectors: Iterable[str]) -> set[str]:
    codes: set[str] = set()
    for selector in selectors:
        if not matching(selector):
            raise InputError(f"there is no lint rule called {selector!r}: `claimforge explain` lists them")
        codes |= matching(selector)
    return codes


def find_settings(config: Path | None = None) -> Settings:
    """From `config`, or else from the nearest file with settings in the working folder or above it."""
    nearest = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in FILES)
    for path in [config] if config else filter(Path.is_file, nearest):
        try:
            content = tomllib.loads(load(path).text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        match content:
            case {"tool": {"claimforge": dict(table)}}:
                return Settings(path.resolve().parent, **_checked(table, path))
            case _ if path.name != "pyproject.toml":
                return Settings(path.resolve().parent, **_checked(content, path))
    return Settings()


def _checked(table: dict[str, Any], path: Path) -> dict[str, Any]:
    for key, value in table.items():
        if key not in TYPES:
            raise InputError(f"{path}: unknown setting {key!r}; the settings are {', '.join(TYPES)}")
        lists = value.values() if isinstance(value, dict) else [value] if isinstance(value, list) else []
        strings = all(
            isinstance(each, list) and all(isinstance(item, str) for item in each) for each in lists
        )
        if not (isinstance(value, TYPES[key]) and strings):
            raise InputError(f"{path}: {key} must be {TYPE_NAMES[TYPES[key]]}")
    if table.get("reader", "").startswith(("http://", "https://")):
        raise InputError(
            f"{path}: a reader's URL receives the draft, so it must be given on the command line"
        )
    return {key.replace("-", "_"): value for key, value in table.items()}
