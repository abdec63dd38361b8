"""The one exception that claimforge raises on purpose."""


class InputError(ValueError):
    """The input cannot be used at all. The message names the cause and, where there is one, the fix."""


def one_line(error: BaseException) -> str:
    """Someone else's exception, short enough to quote in a message."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__
