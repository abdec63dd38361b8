"""Macro definitions and their expansion."""

from dataclasses import dataclass
from functools import cache

from claimforge.linter.document import Source
from claimforge.linter.readers.latex_commands import MACROS
from claimforge.linter.readers.latex_tokens import Stream, Token, spelled, tokenize


@dataclass(frozen=True)
class Macro:
    arguments: int
    body: list[Token]
    default: list[Token] | None = None  # of the first argument, which is then optional
    drops_options: bool = False

    def expand(self, call: Token, stream: Stream) -> None:
        """Push back the body. It takes the position of the call, and arguments keep their own."""
        given = [] if self.default is None else [stream.option() or self.default]
        while len(given) < self.arguments:
            while self.drops_options and stream.option() is not None:
                pass
            given.append(stream.argument(long=bool(self.body)))
        if not self.arguments and stream.peek() == "{" and (group := stream.group()):
            stream.push(group)
        end = (
            call.end
            if not self.arguments and stream.end - call.end != len("{}")
            else max(stream.end, call.end)
        )
        expansion: list[Token] = []
        for token in self.body:
            if token.kind == "parameter" and int(token.text[1]) <= len(given):
                expansion += given[int(token.text[1]) - 1]
            elif token.kind != "comment":
                expansion.append(Token(token.kind, token.text, call.source, call.start, end))
        stream.push(expansion)


@cache
def built_in(name: str) -> Macro | None:
    if name not in MACROS:
        return None
    arguments, body = MACROS[name]
    return Macro(arguments, tokenize(Source("", body)), drops_options=True)


def read_definition(stream: Stream) -> tuple[str, Macro] | None:
    """What follows `\\newcommand` or `\\def`. None for one that uses itself, which only TeX could end."""
    name = spelled(stream.argument())
    count, default = spelled(stream.option() or []), stream.option()
    arguments = int(count) if len(count) == 1 and count.isdecimal() else 0
    while stream.peek().startswith("#"):
        stream.take()
        arguments += 1
    body = _text_branch(stream.argument(long=True))
    return None if any(token.text == name for token in body) else (name, Macro(arguments, body, default))


def _text_branch(body: list[Token]) -> list[Token]:
    """Both branches of `\\ifmmode` say the same, so keep one."""
    words = [token.text for token in body]
    if {"\\ifmmode", "\\else"} <= set(words):
        return body[: words.index("\\ifmmode")] + body[words.index("\\else") :]
    return body
