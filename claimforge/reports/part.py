"""One bundle as the templates see it."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from claimforge.evidence.codecs import decode_evidence
from claimforge.evidence.privacy import without_data
from claimforge.reports import charts, examples
from claimforge.reports.canvas import RASTER, Chart
from claimforge.reports.facts import class_name

if TYPE_CHECKING:
    from claimforge.evidence.bundle import Bundle

MOST_CLASSES = 20
MOST_LISTED = 10
REMEMBERED_BUNDLES = 26

# By bundle digest, so that the second format of a report draws nothing.
_drawn: OrderedDict[tuple[str, bool], list[Chart]] = OrderedDict()


@dataclass(frozen=True)
class ClassResult:
    name: str
    examples: int
    clean_correct: int
    survivors: int


class Part:
    def __init__(self, bundle: Bundle, letter: str, *, redact: bool) -> None:
        self._bundle = bundle
        self.attachment = without_data(bundle.evidence_json)
        """evidence.json as it may leave the auditor's hands."""
        self.rewritten = self.attachment != bundle.evidence_json
        self.evidence = bundle.evidence
        if self.rewritten and (redact or bundle.redacted or not bundle.evidence.settings.store_inputs):
            self.evidence = decode_evidence(self.attachment)
        self.letter = letter
        """A, B, ... in a report of several bundles; empty in a report of one."""
        self.redacted = redact or bundle.redacted

    @property
    def digest(self) -> str:
        return self._bundle.digest

    @property
    def charts(self) -> list[Chart]:
        if (key := (self.digest, RASTER.get())) not in _drawn:
            _drawn[key] = charts.charts(self.evidence, self._bundle.rows)
            if len(_drawn) > REMEMBERED_BUNDLES:
                _drawn.popitem(last=False)
        return _drawn[key]

    @cached_property
    def counterexamples(self) -> list[examples.Example]:
        return (
            []
            if self.redacted
            else examples.counterexamples(self.evidence, self._bundle.rows, self._bundle.tensors)
        )

    @cached_property
    def forced(self) -> list[examples.Example]:
        return (
            [] if self.redacted else examples.forced(self.evidence, self._bundle.rows, self._bundle.tensors)
        )

    @property
    def forced_bound(self) -> float | None:
        bounds = (
            rung.measurements.get("bound") for rung in self.evidence.rungs if rung.name == "forced-success"
        )
        return next((bound for bound in bounds if isinstance(bound, int | float)), None)

    @property
    def shows_images(self) -> bool:
        return examples.is_image(self.evidence.data.shape)

    @cached_property
    def classes(self) -> list[ClassResult]:
        """In class order; past MOST_CLASSES, those with the smallest share of survivors."""
        rows = self._bundle.rows
        rows = rows[rows["outcome"] != "excluded"]
        flags = rows.assign(
            correct=rows["outcome"] != "misclassified", survivor=rows["outcome"] == "survivor"
        )
        counts = flags.groupby("label").agg(
            examples=("row", "size"), correct=("correct", "sum"), survivors=("survivor", "sum")
        )
        found = [
            ClassResult(class_name(self.evidence, label), *map(int, values))
            for label, *values in counts.itertuples()
        ]
        if len(found) > MOST_CLASSES:
            found.sort(key=lambda result: (result.survivors / result.examples, -result.examples))
        return found[:MOST_CLASSES]

    @property
    def class_count(self) -> int:
        rows = self._bundle.rows
        return rows.loc[rows["outcome"] != "excluded", "label"].nunique()

    @cached_property
    def nearest(self) -> list[dict[Any, Any]]:
        """The broken rows that took the smallest change. Nothing of the inputs themselves."""
        rows = self._bundle.rows
        return rows[rows["outcome"] == "broken"].nsmallest(MOST_LISTED, "distance").to_dict("records")
