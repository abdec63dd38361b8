"""Keeps plain text plain in Markdown and LaTeX, as Jinja's autoescape does in HTML."""

import re
import unicodedata

from markupsafe import Markup, escape

# Control characters, and the marks that reorder the text around them.
INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
CODE = re.compile(r"`([^`]+)`")

MARKDOWN_SIGNS = re.compile(
    r"[\\`*\[\]<>|~#$&{}]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # between letters an underscore means nothing
    r"|:(?=//)|(?<=www)\.|@"  # what GitHub would turn into a link
)
# What would start a list or underline a heading.
BLOCK_START = re.compile(r"^ ?(?:(?=[-+=])|\d+(?=[.)](?: |$)))")

LATEX_SIGNS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ they would be read as its arguments
    **{
        sign: f"\\{name}{{}}"
        for sign, name in {
            "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless",
            ">": "textgreater", "|": "textbar", "`": "textasciigrave", "…": "ldots", "ß": "ss",
            "†": "dag", "ø": "o", "Ø": "O",
            "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ł": "l", "Ł": "L", "ı": "i", "°": "textdegree",
        }.items()
    },
    **{
        sign: f"\\ensuremath{{\\{name}}}"
        for sign, name in {
            "∞": "infty", "ε": "varepsilon", "ℓ": "ell", "×": "times", "±": "pm", "≤": "leq", "≥": "geq",
            "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "λ": "lambda", "μ": "mu", "σ": "sigma",
        }.items()
    },
    **{"–": "--", "—": "---", "−": "\\ensuremath{-}", "‘": "`", "’": "'", "“": "``", "”": "''", '"': "''"},
    "L∞": "\\ensuremath{L_\\infty}",
    "--": "-{}-{}",
}  # fmt: skip
LATEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


class Written(str):
    """Text that is already in the output's own syntax."""


def visible(text: object) -> str:
    return INVISIBLE.sub("\ufffd", str(text))


def _one_line(text: object) -> str:
    return re.sub(r"\s+", " ", visible(text))


def html(value: object) -> object:
    return value if isinstance(value, Markup) else visible(value)


def markdown(value: object) -> Written:
    if isinstance(value, Written):
        return value
    return Written(BLOCK_START.sub(r"\g<0>\\", MARKDOWN_SIGNS.sub(r"\\\g<0>", _one_line(value))))


def latex(value: object) -> Written:
    if isinstance(value, Written):
        return value
    text = unicodedata.normalize("NFC", _one_line(value))
    return Written(
        re.sub("L∞|--|.", lambda found: LATEX_SIGNS.get(found[0]) or _latex_letter(found[0]), text)
    )


def _latex_letter(letter: str) -> str:
    """pdfLaTeX stops at a character that it does not know, so the template defines a stand-in."""
    if letter.isascii():
        return letter
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in LATEX_ACCENTS:
        return f"\\{LATEX_ACCENTS[marks[0]]}{{{base}}}"
    return f"\\cfUnicode{{{ord(letter):04X}}}"


def html_with_code(text: str) -> Markup:
    """For claimforge's own sentences, in which backticks mark names and code."""
    return Markup(CODE.sub(r"<code>\1</code>", str(escape(visible(text)))))


def markdown_code(text: str) -> Written:
    text = _one_line(text)
    # In a table a bar ends the cell even inside code, and outside one it cannot be escaped there.
    return markdown(text) if "|" in text or "`" in text or not text.strip() else Written(f"`{text}`")


def markdown_with_code(text: str) -> Written:
    pieces = CODE.split(text)
    if "" in pieces[2:-1:2]:  # two spans that touch would be read as one
        return markdown(text)
    return Written(
        "".join(markdown_code(piece) if i % 2 else markdown(piece) for i, piece in enumerate(pieces))
    )


def latex_with_code(text: str) -> Written:
    pieces = CODE.split(text)
    return Written(
        "".join(f"\\texttt{{{latex(piece)}}}" if i % 2 else latex(piece) for i, piece in enumerate(pieces))
    )
