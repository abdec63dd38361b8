"""The cells of one LaTeX table, as they are read."""

from dataclasses import dataclass, field

from claimforge.linter.document import Text


@dataclass
class Grid:
    rows: list[list[Text]] = field(default_factory=lambda: [[]])
    rules: set[int] = field(default_factory=set)  # the rows that have a line above them
    across: int = 1  # columns that the cell being read spans
    down: int = 1  # and rows; upwards if negative
    tall: list[tuple[int, int, int]] = field(default_factory=list)  # row, column and `down` of each such cell

    def add(self, cell: Text) -> None:
        if self.down != 1:
            self.tall += [
                (len(self.rows) - 1, len(self.rows[-1]) + at, self.down) for at in range(self.across)
            ]
        self.rows[-1] += [cell] * self.across
        self.across = self.down = 1

    def filled(self) -> list[list[Text]]:
        """The rows, with each `\\multirow` cell repeated in the empty cells that it covers."""
        for row, column, down in self.tall:
            for other in self.rows[max(0, row + min(0, down + 1)) : row + max(1, down)]:
                if column < len(other) and not other[column].string.strip():
                    other[column] = self.rows[row][column]
        return self.rows
