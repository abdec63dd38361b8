"""Two rules on the scope of a number: the parts that it cannot do without, and the rest of the six."""

from collections.abc import Iterator

from claimforge.claims.wording import listed
from claimforge.linter.language.attacks import MINIMUM_NORM
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.results import Result
from claimforge.linter.rules.rule import SCOPED, Flag, Rule


def _first_results(reading: Reading) -> list[Result]:
    """One for each table and each section of prose: they all lack the same."""
    first: dict[object, Result] = {}
    for result in reading.results:
        certified = result.paragraph in reading.proofs and not result.given("attack")
        disowned = result.statement is not None and result.statement.has("DISOWNED")
        if result.attacked and result.own and not certified and not disowned:
            paragraph = result.paragraph
            first.setdefault(paragraph if paragraph.block.rows else paragraph.section, result)
    return list(first.values())


def _essentials(reading: Reading) -> list[str]:
    given = reading.parts | ({"norm"} if "implied norm" in reading.parts else set())
    return [part for part in ("attack", "bound", "norm") if part not in given]


def check_missing(reading: Reading) -> Iterator[Flag]:
    results = _first_results(reading)
    if not results:
        return
    missing = _essentials(reading)
    if reading.is_fragment and "norm" not in reading.parts and not missing and "bound" in reading.parts:
        missing = [] if any(m.implied and m.written for m in reading.scope) else ["norm"]
    for result in results[: 1 if missing == ["norm"] else None] if missing else ():
        attacks = {mention.name for mention in result.given("attack")}
        disputable = not reading.is_fragment and (
            missing == ["norm"] or (bool(attacks) and attacks <= MINIMUM_NORM)
        )
        message = f"this result has no {listed(missing).replace(' and ', ' or ')} anywhere in the document"
        yield Flag(result.span, message, "warning" if disputable else "error")


def check_partial(reading: Reading) -> Iterator[Flag]:
    results = _first_results(reading)
    if results and not _essentials(reading):
        missing = [part for part in ("effort", "norm", "sample", "wrapper") if part not in reading.parts]
        if missing:
            names = listed(missing).replace("wrapper", "wrapper (or input range)")
            yield Flag(results[0].span, f"the document never states the {names} of its results", "warning")


MISSING = Rule(
    code="CL201",
    name="missing-scope",
    summary="An attack result has no attack, no bound or no norm.",
    why="""Without these three the number cannot be read or repeated. They may stand anywhere in the document: a
    setup section, a caption, a column header, a macro or a command line. Settings for training do not count.
    Attacks on text, patches and poisoning need no norm. A table is reported once.""",
    help="State the attack, the bound and the norm, here or in a setup section.",
    bad="The model reaches 71.5% robust accuracy.",
    good=SCOPED,
    check=check_missing,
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
    check=check_partial,
)
