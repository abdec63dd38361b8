"""What `lint`, `claims` and `server` share: the options that say what to read and against what."""

import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from claimforge.linter.document import Document
from claimforge.linter.engine import Review
from claimforge.linter.evidence import load_evidence
from claimforge.linter.kinds.reader import CHOICES, Reader
from claimforge.linter.project import read_drafts, review_drafts
from claimforge.linter.readers import FORMATS, SUFFIXES, read_source
from claimforge.linter.readers.files import MAX_BYTES, decode
from claimforge.linter.settings import find_settings

PATH = click.Path(path_type=Path, allow_dash=True)
STDIN = Path("-")
Command = TypeVar("Command", bound=Callable[..., Any])

CHECKER_OPTIONS = [
    click.option(
        "--evidence",
        multiple=True,
        type=PATH,
        metavar="BUNDLE",
        help="A bundle, or a folder of bundles. Repeatable.",
    ),
    click.option(
        "--reader",
        metavar="WHAT",
        help=f"What reads sentences: {', '.join(CHOICES)}, the base model's folder, or the URL of an "
        "OpenAI-compatible endpoint, which is sent the draft.  [default: auto]",
    ),
    click.option("--reader-model", metavar="NAME", help="The model to ask at that URL."),
    click.option(
        "--cache", type=PATH, help="Keep the reader's answers in this file, which can be committed."
    ),
    click.option(
        "--config",
        type=PATH,
        help="Settings file, in place of the nearest claimforge.toml or pyproject.toml.",
    ),
]
DRAFT_OPTIONS = [
    click.argument("paths", nargs=-1, required=True, type=PATH),
    click.option("--format", type=click.Choice(FORMATS), help="Read drafts as this, whatever their suffix."),
    click.option(
        "--stdin-filename",
        default="<stdin>",
        metavar="NAME",
        help="What to call standard input. Its suffix sets the format.",
    ),
]


def with_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


class Checker:
    """The settings, evidence and reader that the options choose."""

    def __init__(
        self,
        evidence: tuple[Path, ...],
        reader: str | None,
        reader_model: str | None,
        cache: Path | None,
        config: Path | None,
    ) -> None:
        gc.set_threshold(
            500_000
        )  # a draft is many small objects and no garbage; looking costs a tenth of the run
        self.settings = settings = find_settings(config)
        self.evidence = load_evidence(evidence or [settings.root / path for path in settings.evidence])
        chosen = settings.reader if settings.reader in CHOICES else str(settings.root / settings.reader)
        self.reader = Reader(
            reader or chosen,
            reader_model,
            cache or (settings.root / settings.cache if settings.cache else None),
        )
        self.documents: list[Document] = []
        self.problems: list[str] = []

    def review(self, paths: tuple[Path, ...], format: str | None, stdin_name: str) -> Review:
        files = [path for path in paths if path != STDIN]
        self.documents, self.problems = read_drafts(files, self.settings, self.evidence, format)
        if STDIN in paths:
            source = decode(sys.stdin.buffer.read(MAX_BYTES + 1), stdin_name)
            format = format or SUFFIXES.get(Path(stdin_name).suffix.lower(), "markdown")
            self.documents.append(read_source(source, format, self.evidence.macros))
        return review_drafts(self.documents, self.settings, self.evidence, self.reader)

    def exit_if_unread(self) -> None:
        """Last, so that one unreadable file does not stop the others."""
        for problem in self.problems:
            click.echo(f"error: {problem}", err=True)
        if self.problems:
            sys.exit(2)


def show(text: str) -> None:
    if text:
        click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
