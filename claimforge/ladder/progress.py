"""The progress bar, on standard error."""

from collections.abc import Sequence
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console
from rich.text import Text

from claimforge.adapters.served import ServedModel


class _Passes(progress.ProgressColumn):
    """Moves even within one long cohort."""

    def __init__(self, models: Sequence[ServedModel]) -> None:
        super().__init__()
        self.models = models

    def render(self, task: progress.Task) -> Text:
        return Text(f"{sum(served.forward_passes for served in self.models):,} passes", style="dim")


class Progress:
    """A bar in a terminal or notebook. Elsewhere a line for each stage if `shown` is True, else nothing."""

    def __init__(self, models: Sequence[ServedModel], shown: bool | None) -> None:
        self.console = Console(stderr=True)
        live = self.console.is_terminal or self.console.is_jupyter
        self.lines = bool(shown) and not live
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description:<34}"),
            progress.BarColumn(),
            _Passes(models),
            progress.TimeElapsedColumn(),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            disable=shown is False or not live,
        )
        self.task = self.bar.add_task("", total=None)
        self.stages, self.stage_number, self.share, self.rows = 1, 0, 0.0, 1

    def __enter__(self) -> Self:
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def stage(self, number: int, stages: int, name: str) -> None:
        self.stage_number, self.share = number, 0.0
        self.bar.update(self.task, description=name, total=stages, completed=number)
        if self.lines:
            self.console.print(f"[{number + 1}/{stages}] {name}", markup=False, highlight=False)

    def expect(self, rows: int) -> None:
        self.rows = rows

    def advance(self, rows: int) -> None:
        self.share = min(self.share + 0.9 * rows / self.rows, 0.9)
        self.bar.update(self.task, completed=self.stage_number + self.share)
