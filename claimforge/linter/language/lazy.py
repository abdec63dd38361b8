"""Regular expressions that are compiled on first use. Compiling them all would take longer than most drafts do."""

import re
import sys
from functools import cached_property


class Lazy:
    """`hints` is a plain word or words, with bars between, of which a text must hold one in order to match."""

    def __init__(self, pattern: str, hints: str = "") -> None:
        self._pattern, self._hints = pattern, hints.split("|")

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self._pattern)

    def all(self, text: str) -> list[re.Match[str]]:
        return list(self.compiled.finditer(text)) if any(map(text.__contains__, self._hints)) else []

    def match(self, text: str, start: int = 0) -> re.Match[str] | None:
        return self.compiled.match(text, start)

    def fullmatch(self, text: str) -> re.Match[str] | None:
        return self.compiled.fullmatch(text)

    def search(self, text: str, start: int = 0, end: int = sys.maxsize) -> re.Match[str] | None:
        return self.compiled.search(text, start, end)
