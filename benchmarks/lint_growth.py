"""Looks for inputs on which the linter's time grows faster than their length.

    python benchmarks/lint_growth.py

Each awkward piece is repeated to two lengths, in each format. A ratio far above 4 is a fault.
"""

import contextlib
import time

from claimforge import InputError, lint

LENGTH = 6_000
PIECES = [
    *(
        "a",
        "1",
        " ",
        ".",
        "\n",
        "\t",
        "{",
        "[",
        "(",
        "$",
        "*",
        "_",
        "`",
        "<",
        "|",
        "“",
        '"',
        "\\",
        "-",
        "&",
        "~~",
    ),
    *(
        "1,",
        "1/",
        "1 of ",
        "A. ",
        "[a](",
        "<a ",
        "<!--",
        "> ",
        "- a\n",
        "a  1\n",
        "|a|1|\n|-|-|\n",
        "# a\n",
        "a\r",
    ),
    *(
        "<table><tr><td rowspan=99 colspan=99>1",
        "\\frac{",
        "\\section{",
        "\\cite[",
        "\\iffalse ",
        "\\emph{a ",
        "\\a ",
    ),
    *(
        "\\begin{tabular}{l}a&",
        "\\begin{verbatim}",
        "\\caption{a}\\end{table}",
        "\\def\\a{a}\\a ",
        "%\n",
        "\\label",
    ),
    *(
        "ε = ",
        "ε = 1, ",
        "PGD 5% ",
        "trained ",
        "no attack ",
        "is robust ",
        "so PGD failed, ",
        "any attack holds ",
    ),
    *(
        "Our model is robust. ",
        "Robust accuracy is 5% at ε = 1/255. ",
        "mean distortion 1 ",
        "PGD found nothing. ",
    ),
    *("% claimforge: disable CL1 -- a\nOur model is robust.\n", "<!-- claimforge: ignore CL1 -- a -->"),
]


def seconds(text: str, format: str) -> float:
    start = time.process_time()
    with contextlib.suppress(InputError):
        lint(text, format=format, reader="stock")
    return time.process_time() - start


if __name__ == "__main__":
    rows = []
    for format in ("markdown", "latex", "text", "html", "rst", "typst"):
        for piece in PIECES:
            short, long = (
                seconds(f"PGD model {piece * (n // len(piece))}", format) for n in (LENGTH, 4 * LENGTH)
            )
            rows.append((long, long / max(short, 0.01), format, piece))
    for long, ratio, format, piece in rows:
        if ratio > 7 or long > 2:
            print(f"{long:6.2f} s  x{ratio:4.1f}  {format:8}  {piece!r}")
    print(f"{len(rows)} inputs of {4 * LENGTH:,} characters; the slowest took {max(rows)[0]:.2f} s")
