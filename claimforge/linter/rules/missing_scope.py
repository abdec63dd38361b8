"""Two rules on the scope of a number: the parts that it cannot do without, and the rest of the six."""

from collections.abc import Iterator

from claimforge.claims.wording import listed
from claimforge.linter.language.attacks import MINIMUM_NORM
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.results import Result
from claimforge.linter.rules.rule import SCOPED, Flag, Rule


def _is_certified(reading: Reading, result: Result) -> bool:
    promised = not result.paragraph.concepts.isdisjoint(("PROVABLY", "CERTIFIED")) and bool(reading.proofs)
    return (promised or result.paragraph in reading.proofs) and not result.given("attack")


def _first_results(reading: Reading) -> list[Result]:
    """One for each table and each section of prose: they all lack the same."""
    first: dict[object, Result] = {}
    for result in reading.results:
        certified = _is_certified(reading, result)
        disowned = result.statement is not None and result.statement.has("DISOWNED")
        if result.attacked and result.own and not certified and not disowned:
            paragraph = result.paragraph
            first.setdefault(paragraph if paragraph.block.rows else paragraph.section, result)
    return list(first.values())


def _lacking(reading: Reading, result: Result, wanted: tuple[str, ...]) -> list[str]:
    return [part for part in wanted if part not in reading.parts_for(result)]


def _essentials_lacking(reading: Reading, result: Result) -> list[str]:
    """In a full document FGSM or 8/255 implies the norm. Out of context, only words such as "per pixel" do."""
    lacking = _lacking(reading, result, ("attack", "bound", "norm"))
    implied = ("norm in words" if reading.is_fragment else "implied norm") in reading.parts
    return [part for part in lacking if not (part == "norm" and implied)]


def check_missing(reading: Reading) -> Iterator[Flag]:
    for result in _first_results(reading):
        if lacking := _essentials_lacking(reading, result):
            attacks = {mention.name for mention in result.given("attack")}
            needs_no_bound = bool(attacks) and attacks <= MINIMUM_NORM
            unnamed = result.statement is not None and result.metric is None and not attacks
            disputable = not reading.is_fragment and (lacking == ["norm"] or needs_no_bound or unnamed)
            disputable = disputable or reading.may_hide_scope(result.span)
            message = (
                f"this result has no {listed(lacking).replace(' and ', ' or ')} anywhere in the document"
            )
            yield Flag(result.span, message, "warning" if disputable else "error")
            if lacking == ["norm"]:
                return


def check_partial(reading: Reading) -> Iterator[Flag]:
    for result in _first_results(reading)[:1]:
        lacking = _lacking(reading, result, ("effort", "norm", "sample", "wrapper"))
        if lacking and not _essentials_lacking(reading, result):
            names = listed(lacking).replace("wrapper", "wrapper (or input range)")
            yield Flag(result.span, f"the document never states the {names} of its results", "warning")


MISSING = Rule(
    code="CL201",
    name="missing-scope",
    summary="An attack result has no attack, no bound or no norm.",
    why="""Without these three the number cannot be read or repeated. They may stand anywhere in the document: a
    setup section, a caption, a column header, a macro or a command line. Settings for training do not count.
    Attacks on text, patches and poisoning need no norm. A table is reported once. In a PDF of 150 words
    or more it is a warning.""",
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
