from collections.abc import Iterator

from claimforge.linter.language.assertions import names_threat
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.rules.rule import Flag, Rule
from claimforge.linter.rules.verdicts import flag_verdicts

# These say what is guaranteed.
OF_SAFETY = Patterns(
    "PROVABLY ~2 SAFE|ABSOLUTE|SAFETY|RESIST|SHIELD",
    "GUARANTEE ~4 SAFE|ABSOLUTE|SAFETY",
    "SAFETY ~5 COPULA ~2 CERTIFIED|provable",
    "SAFETY|SAFE , CERTIFIED",
    "CONFER|COPULA|constitutes|constitute|amounts ~4 SAFETY CERTIFICATE",
    "CERTIFICATE of|for ~2 SAFETY",
    "certified|guaranteed|provable|verified ~1 accuracy|radius|bound ~3 #",
    "# ?% certified|guaranteed|provable ~1 accuracy",
    "CONCLUDE ~6 every|all|any ~3 within|in|inside ~3 ball|BUDGET",
    "lower bound ~6 any|every|all|worst|true",
    "CERTIFIED ?to ?be ?adversarially SAFE|ABSOLUTE|RESIST|COMPOUND",
    "CONFER|with|:|— ~2 CERTIFIED|provable ~1 SAFETY",
    "guaranteed ~1 SAFETY",
    "COPULA a|an certified|provable|verified ~1 MODEL|PRODUCT",
    "worst case ACCURACY ~1 at least",
    "CERTIFIED SAFE",
    "amount|amounts to ~3 CERTIFICATE",
)
# These need a threat in the sentence.
OF_ANYTHING = Patterns(
    "GUARANTEE that|no|NEG|the|your|a|correct|every|all",
    "SELF ~1 GUARANTEE",
    "COPULA ~2 guaranteed|certified",
    "PROVABLY ~1 CERTIFIED|NEG|CAN|FUTILE|FIZZLE|STEADY|COPE",
    "CONFER|COPULA|constitutes|constitute|amounts ~4 CERTIFICATE",
    "prove|proves|proved|proven ?PROVABLY that no",
    "guaranteed $",
    "PROVABLY FUTILE",
    "ensures|ensure|ensuring that ~6 always|never|NEG",
    "is certain that",
)


def guarantees(statement: Statement) -> Iterator[Match]:
    for match in OF_SAFETY.search(statement):
        if not statement.has("to|against", match.end, match.end + 1) or names_threat(statement, match.end):
            yield match
    if statement.has("THREAT|FOOL|SAFETY|BUDGET|ball") and not statement.has("MECHANICS"):
        yield from OF_ANYTHING.search(statement)


def check(reading: Reading) -> Iterator[Flag]:
    return flag_verdicts(reading, guarantees, "{} promises a proof, but no theorem or verifier is named")


RULE = Rule(
    code="CL104",
    name="guarantee",
    summary="Provable, certified or guaranteed, where only attacks were run.",
    why="""Attacks find counterexamples; they cannot show that there are none. These words pass when the document
    names a theorem, a verifier or a certification procedure.""",
    help="Name the proof, or report what the attacks found.",
    bad="Our PGD tests guarantee that no perturbation changes the prediction.",
    good="For this input, branch-and-bound proves that no L∞ perturbation up to 2/255 changes the prediction.",
    check=check,
)
