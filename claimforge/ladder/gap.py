"""How far the audited evaluation's count is from ours, and whether that matters."""

from torch import Tensor

from claimforge.claims.wording import counted
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Harm, Page
from claimforge.search.arsenal import SOURCES

MATERIAL_ROWS = 5
MATERIAL_SHARE = 0.05
SEES = {"labels": ("labels",), "scores": ("labels", "scores"), "gradients": ("labels", "scores", "gradients")}


def material(rows: int, total: int, successes: int | None = None) -> bool:
    beyond_its_own = successes is not None and rows > successes
    return rows >= MATERIAL_ROWS and (rows > MATERIAL_SHARE * total or beyond_its_own)


def missed_rows(bench: Bench) -> Tensor:
    """Broken by a search of ours that sees no more than the declared attacker, but not by the audited attack."""
    fair = [source for source, (_, access) in SOURCES.items() if access in SEES[bench.space.threat.access]]
    judged = bench.evaluation.judged if bench.evaluation else None
    return bench.everyone[bench.ledger.by(fair) & ~judged.valid if judged else bench.ledger.by(fair)]


def weigh(bench: Bench, page: Page) -> None:
    evaluation, notebook = bench.evaluation, bench.notebook
    if not evaluation or (evaluation.judged is None and evaluation.reported is None):
        return
    total, gap = len(bench.evaluated), len(missed_rows(bench))
    if evaluation.judged:
        successes = int(evaluation.judged.valid.sum())
        zero = not evaluation.judged.claimed.any()
        found = f"The attack validly broke {counted(successes, 'row')}"
    else:
        successes = max(len(bench.correct) - round((evaluation.reported or 0) * total), 0)
        gap -= successes
        zero = successes == 0
        found = f"The reported number leaves room for {counted(successes, 'broken row')}"
    found += f", and we verified counterexamples for {counted(gap, 'more row')} of {total:,}."
    found += " Its zero is refuted." * zero
    if bench.served.randomized and evaluation.judged:
        # A narrow majority goes the other way about half of the time when it is drawn again.
        narrow = int((bench.ledger.tie & ~bench.ledger.broken & ~evaluation.judged.valid).sum())
        found += f" On {narrow:,} more, our points won a narrow majority; half of those count." * (narrow > 1)
        gap += narrow // 2
    if gap > 0:
        notebook.note("weak-attack", "suspect", found, missed_rows=gap, valid_successes=successes)
    if successes >= max(3, gap):  # however the controls went, it plainly works on this model
        notebook.fired["audited"] = True
        notebook.symptoms.pop("attack-never-fires", None)
    idle = notebook.fired.get("audited") is False and notebook.has(
        "attack-never-fires", "attack-does-not-move"
    )
    if gap >= 2 or idle:
        notebook.harms.append(Harm("weak", idle or material(gap, total, successes), found if gap > 0 else ""))
    if repairs := notebook.symptoms.get("attacks-predictions"):
        repaired = repairs.measurements["rows_repaired"]
        if repaired >= gap and material(gap + repaired, total) and not repairs.cleared:
            repairs.weight = "error"
