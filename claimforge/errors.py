"""The one exception that claimforge raises on purpose, and help with its messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The input cannot be used at all. The message names the cause and, where there is one, the fix."""


def one_line(error: BaseException) -> str:
    """Someone else's exception, short enough to quote in a message, and without the folders in its paths."""
    text = re.sub(r"\x1b\[[\d;]*m", "", " ".join(str(error).split())[:1000])  # Keras writes in bold
    text = re.sub(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][\w.@~-]+)+[/\\]", "", text)
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__


def error_name(error: BaseException) -> str:
    """All that a bundle may hold of someone else's exception, since its text can carry keys, paths and inputs."""
    return type(error).__name__


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the first few."""
    names = {name.casefold(): name for name in known}
    if near := get_close_matches(word.casefold(), names, 1):
        return f"; did you mean {names[near[0]]!r}?"
    listed = ", ".join(repr(name[:40]) for name in list(names.values())[:12])
    return f"; there is {listed}{', …' * (len(names) > 12)}" if names else ""


def needs(module: str, purpose: str) -> ModuleType:
    """An optional dependency that pip knows under the same name."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module}: pip install {module} ({one_line(error)})") from None
