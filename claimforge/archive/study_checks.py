"""Whether a study's audits agree with its list of them, and with each other."""

from collections.abc import Iterator
from itertools import pairwise, product

from claimforge.archive.problems import Problem, faulty_rows
from claimforge.claims.table import ResultsTable
from claimforge.evidence import layout
from claimforge.evidence.study import WORST_CASE, StudyBundle, worst_verdict


def check_table(study: StudyBundle) -> Iterator[Problem]:
    record, table, first = study.record, ResultsTable(study), study.cells[0].evidence
    if record.verdict != (due := worst_verdict(study.cells)):
        yield Problem(layout.STUDY, f'verdict is "{record.verdict}", but the audits give "{due}"')
    if len({(c.model, c.norm, c.eps, c.attack, c.seed) for c in record.cells}) < len(record.cells):
        yield Problem(layout.STUDY, "lists a cell twice")
    lacking = [
        (model, bound) for model in table.models for bound in table.bounds if not table.at(model, bound)
    ]
    for model, bound in lacking:
        yield Problem(layout.STUDY, f"has no worst case for {model} at {bound}")
    for name in record.reported_clean.keys() - set(table.models):
        yield Problem(layout.STUDY, f"gives a clean accuracy for {name}, which is none of its models")
    if lacking:
        return
    numbers = {id(cell.bundle): number for number, cell in enumerate(study.cells)}
    for entry in table.entries.values():
        worst = table.worst(entry.model, entry.bound).cells[0]
        for cell in entry.cells:
            evidence, audited = cell.evidence, cell.evidence.audited
            faults = {
                "is not of the model and bound": (
                    evidence.model.name,
                    evidence.threat.norm,
                    evidence.threat.eps,
                )
                != (entry.model, *entry.bound),
                "is not of the attack": (audited is None) != (entry.attack == WORST_CASE)
                or bool(audited and audited.form != "number" and audited.name != entry.attack),
                "is not of the sample": evidence.data.sha256 != first.data.sha256,
                "does not count the worst case": not cell.bundle.rows["outcome"].equals(
                    worst.bundle.rows["outcome"]
                ),
            }
            for fault in (fault for fault, holds in faults.items() if holds):
                yield Problem(
                    layout.cell_evidence(numbers[id(cell.bundle)]),
                    f"{fault} that {layout.STUDY} lists it under",
                )
    for model, series in product(table.models, table.series()):
        for smaller, larger in pairwise(table.worst(model, bound).cells[0].bundle for bound in series):
            rose = (smaller.rows["outcome"] != "survivor") & (larger.rows["outcome"] == "survivor")
            yield from faulty_rows(
                layout.cell_rows(numbers[id(larger)]),
                larger.rows["row"],
                {"a row that falls at a smaller bound is listed as a survivor": rose[larger.rows.index]},
            )
