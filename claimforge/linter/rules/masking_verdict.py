from collections.abc import Iterator

from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.rules.rule import Flag, Rule
from claimforge.linter.rules.verdicts import flag_verdicts

NO_MASKING = Patterns(
    "NEG ~7 MASKING",
    "ABSENT ~5 MASKING",
    "MASKING ~2 COPULA|can ?be|been ?therefore|thus|hence|thereby ~2 ABSENT",
    "MASKING ?is|was|can therefore|thus|hence ~2 ABSENT",
    "MASKING ~3 NEG ~3 AT_WORK",
    "MASKING ?check|test :|?|—|= none|no|absent|negative|ABSENT|not",
    "MASKING ABSENT",
    "MASKING ~3 and is ABSENT",
    "gradients|gradient ~3 NEG ~2 MASKED",
    "nothing|NEG ~2 COPULA ~1 MASKED",
    "MASKING ~2 NEG ~1 CONCERN",
)
GRADIENTS_CLEARED = Patterns("gradients ~1 COPULA ~2 GENUINE|trustworthy|trusted|sound|healthy|fine|reliable")
RESULT_CLEARED = Patterns("SAFETY|gains|gain|numbers|results|ACCURACY ~2 COPULA ~1 GENUINE", "there is none")


def verdicts(statement: Statement) -> Iterator[Match]:
    for match in NO_MASKING.search(statement):
        if statement.has("MASKING", match.start, match.start + 1) or not _is_modest(statement, match):
            yield match
    if statement.has("INFERENCE|CONCLUDE"):
        yield from GRADIENTS_CLEARED.search(statement)
        if any(near.has("MASKING") for near in statement.nearby):
            yield from RESULT_CLEARED.search(statement)


def _is_modest(statement: Statement, match: Match) -> bool:
    """As in "saw no sign of masking", "did not test for masking" and "cannot rule out masking"."""
    return statement.has("SYMPTOM|EXAMINE|WORTH|EPISTEMIC|ABSENT", match.start + 1, match.end - 1)


def check(reading: Reading) -> Iterator[Flag]:
    return flag_verdicts(
        reading, verdicts, "{} is a verdict on gradient masking, which no check can give", provable=False
    )


RULE = Rule(
    code="CL105",
    name="masking-verdict",
    summary='A lack of symptoms is turned into the verdict "no gradient masking".',
    why="""The usual checks can reveal masking but cannot exclude it: defences have passed all of them and then
    been broken. Saying that no symptom was seen passes.""",
    help="Give the checks and what they measured, without the verdict.",
    bad="Black-box attacks do worse than PGD, so there is no gradient masking.",
    good="Square broke no input that PGD had missed. We saw no symptom of gradient masking.",
    check=check,
)
