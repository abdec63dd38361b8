"""Two rules on the scope of a number: the parts that it cannot do without, and the rest of the six."""

from collections.abc import Iterator

from claimforge.claims.wording import listed
from claimforge.linter.draft import NEED_NO_NORM, Draft
from claimforge.linter.language.attacks import MINIMUM_NORM
from claimforge.linter.results.result import ATTACKED, Result
from claimforge.linter.rules.rule import SCOPED, Flag, Rule


def check(draft: Draft) -> Iterator[Flag]:
    normless = {
        each.sentence.block for each in draft.statements if any(m.name == "normless" for m in each.scope)
    }
    own = (
        result
        for result in draft.results
        if result.is_attacked and result.is_own and _is_of_an_attack(result)
    )
    if not (first := next(own, None)):
        return
    parts = draft.parts | (NEED_NO_NORM if first.block in normless else set())
    implied = {"norm"} if "implied norm" in parts else set()
    if lacking := [part for part in ("attack", "bound", "norm") if part not in parts | implied]:
        disputable = (
            lacking == ["norm"]
            or first.get("attack") <= MINIMUM_NORM
            or first.place.source.unit == "page"
            or draft.has_paper
        )
        message = f"this result has no {listed(lacking).replace(' and ', ' or ')} anywhere in the document"
        yield Flag(MISSING, first.place, message, "warning" if disputable else "error")
    elif lacking := [part for part in ("effort", "norm", "sample", "wrapper") if part not in parts]:
        names = listed(lacking).replace("wrapper", "wrapper (or input range)")
        yield Flag(PARTIAL, first.place, f"the document never states the {names} of its results", "warning")


def _is_of_an_attack(result: Result) -> bool:
    return result.only("metric") not in ("certified", "verified") and bool(
        result.get("metric") or result.get("attack") != {ATTACKED}
    )


MISSING = Rule(
    code="CL201",
    name="missing-scope",
    summary="An attack result has no attack, no bound or no norm.",
    why="""Without these three the number cannot be read or repeated. They may stand anywhere in the document: a
    setup section, a caption, a column header, a macro or a command line. Settings for training do not count.
    Attacks on text, patches and poisoning need no norm. It is reported once for a document. It is a warning when
    only the norm is missing, when the attack seeks the smallest change, in a README that refers to its
    paper, and in a PDF, whose maths is read poorly.""",
    help="State the attack, the bound and the norm, here or in a setup section.",
    bad="The model reaches 71.5% robust accuracy.",
    good=SCOPED,
)
PARTIAL = Rule(
    code="CL202",
    name="partial-scope",
    summary="The results have no effort, no sample or no wrapper, or their norm is only implied. A warning.",
    why="""Ten steps and a thousand give different numbers, and so does the same ε on inputs in [0, 1] and in
    [0, 255]. Reviewers accept this shortfall; `--strict` does not. It is reported once for a document.""",
    help="Add the steps or queries, the number of inputs, and the wrapper or input range.",
    bad="PGD at L∞ ε = 8/255 leaves 71.5% accuracy.",
    good=SCOPED,
)
