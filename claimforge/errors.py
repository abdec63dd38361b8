"""The one exception that claimforge raises on purpose."""

import re


class InputError(ValueError):
    """The input cannot be used at all. The message names the cause and, where there is one, the fix."""


def one_line(error: BaseException) -> str:
    """Someone else's exception, short enough to quote in a message, and without the folders in its paths."""
    text = re.sub(
        r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][\w.@~-]+)+[/\\]", "", " ".join(str(error).split())[:1000]
    )
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__
