"""Finds the rows of the table of results that a setting may speak of: in the evidence, or in the draft's tables."""

from collections import defaultdict
from collections.abc import Iterator

from claimforge.linter.language.attacks import FAMILIES
from claimforge.linter.results.audits import Audit, Outcome
from claimforge.linter.results.result import ATTACKED, CLEAN, WORST, Facet, Result, Setting, Value, differing

NONE: frozenset[Value] = frozenset()


class Lookup:
    def __init__(self, audits: list[Audit], results: list[Result], own: str) -> None:
        self.audits = audits
        self.cells = [result for result in results if result.cell]
        self._cells: dict[Value | None, list[Result]] = defaultdict(list)
        self.by_value: dict[float, list[Result]] = defaultdict(list)
        for cell in self.cells:
            self.by_value[round(cell.value, 6)].append(cell)
            self._cells[cell.only("model")].append(cell)
        self._audits: dict[Value, list[Audit]] = defaultdict(list)
        for audit in audits:
            self._audits[min(audit.setting["model"])].append(audit)
        self.audited = set(self._audits)
        self.unaudited = {model for model in self._cells if model and model not in self._audits}
        if own not in self._audits:  # the authors' model is then any that has no row of its own beside it
            named = set(self._cells) if own in self._cells else set()
            self._audits[own] = [audit for audit in audits if audit.setting["model"].isdisjoint(named)]
            self.unaudited -= {own} if self._audits[own] else set()

    def audits_of(self, setting: Setting) -> list[Audit]:
        models = sorted(setting.get("model", NONE), key=str)
        return [audit for model in models for audit in self._audits.get(model, ())] if models else self.audits

    def outcomes(self, setting: Setting) -> list[Outcome]:
        """Those of the audits that have this model, bound, norm and data set, under this attack."""
        audits = (audit for audit in self.audits_of(setting) if not outside(setting, audit))
        return [outcome for audit in audits for outcome in under_attack(setting, audit)]

    def cells_of(self, setting: Setting) -> list[Result]:
        models = sorted(setting.get("model", NONE), key=str)
        cells = (
            [cell for model in (*models, None) for cell in self._cells.get(model, ())]
            if models
            else self.cells
        )
        rest: Setting = {facet: values for facet, values in setting.items() if facet != "variant"}
        found = [cell for cell in cells if not differing(rest, cell.setting)]
        return [cell for cell in found if setting.get("variant", NONE) <= cell.get("variant")] or found

    def known(self, setting: Setting) -> list[Result]:
        """What a difference or a ranking is computed from: the evidence where there is some, and else the tables."""
        metrics = setting.get("metric") or {"accuracy"}
        outcomes = (
            o for o in self.outcomes(setting) if o.kind in ("clean", "worst", "audited") and o.audit.claim
        )
        if setting.get("attack") and setting["attack"].isdisjoint((ATTACKED, WORST, CLEAN)):
            outcomes = (o for o in outcomes if o.kind == "audited" or not o.audit.has_audited)
        firsts = (next((r for r in o.results if r.only("metric") in metrics), None) for o in outcomes)
        found = list({(result.key(), result.value): result for result in firsts if result}.values())
        covered = {result.only("model") for result in found}
        return found + [
            cell for cell in self.cells_of(setting) if cell.only("model") not in covered and cell.get("model")
        ]


def outside(setting: Setting, audit: Audit) -> list[Facet]:
    """The facets, the model apart, on which an audit is of something else."""
    return [facet for facet in differing(setting, audit.setting) if facet != "model"]


def under_attack(setting: Setting, audit: Audit) -> Iterator[Outcome]:
    """The outcomes that a figure under these attacks could fairly be."""
    attacks, steps = setting.get("attack") or {CLEAN, ATTACKED}, setting.get("steps", NONE)
    named = attacks - {CLEAN, ATTACKED, WORST}
    fitting = []
    for outcome in audit.outcomes:
        first = outcome.results[0]
        if outcome.kind in ("audited", "search"):
            by_name = not named.isdisjoint(first.get("attack")) or (
                named and not audit.knows_attacks and (not first.get("attack") or named & FAMILIES.keys())
            )
            by_steps = not (steps and first.get("steps")) or not steps.isdisjoint(first.get("steps"))
            if ATTACKED in attacks or (by_name and by_steps):
                fitting.append(outcome)
        elif outcome.kind == "clean" and CLEAN in attacks:
            fitting.append(outcome)
    # The worst case goes by the name of claimforge's own attacks too, but not by that of the audited one alone.
    searched = any(outcome.kind == "search" for outcome in fitting) or not (
        audit.knows_attacks or audit.labels
    )
    pooled = named <= audit.attacks and (len(named) > 1 or audit.is_export)
    if audit.worst and (ATTACKED in attacks or WORST in attacks or (named and (searched or pooled))):
        yield audit.worst
    yield from fitting
