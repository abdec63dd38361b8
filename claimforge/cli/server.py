"""`claimforge server`."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import click

from claimforge.cli.drafts import CHECKER_OPTIONS, Checker, with_options
from claimforge.linter.document import Document
from claimforge.linter.engine import Review
from claimforge.linter.project import review_drafts
from claimforge.linter.readers import read_file
from claimforge.linter.server import serve


@click.command()
@with_options(*CHECKER_OPTIONS)
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors always pass it
def command(**options: Any) -> None:
    """Run a language server on standard input and output.

    Settings and evidence are read once, at the start, as `claimforge lint` reads them.
    """
    checker = Checker(**options)

    def reviewer(path: Path) -> tuple[list[Document], Review]:
        documents = [read_file(path, None, checker.evidence.macros)]
        return documents, review_drafts(documents, checker.settings, checker.evidence, checker.reader)

    serve(reviewer, version("claimforge"))
