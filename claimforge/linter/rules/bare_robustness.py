from collections.abc import Iterator

from claimforge.linter.language.assertions import safety_claims
from claimforge.linter.language.reading import Reading
from claimforge.linter.rules.rule import SCOPED, Flag, Rule
from claimforge.linter.rules.verdicts import flag_verdicts


def check(reading: Reading) -> Iterator[Flag]:
    return flag_verdicts(reading, safety_claims, "{} states robustness as a property of the model")


RULE = Rule(
    code="CL101",
    name="bare-robustness",
    summary="Robust, resistant, secure, or a paraphrase, is stated as a property of the model.",
    why="""An evaluation shows what one attack found, with some effort, on one sample. A stronger attack may find
    more, so no result makes the model robust, and a setup section does not excuse the verdict. A softened
    verdict ("appears robust") is a warning.""",
    help="Say what was measured: attack, effort, bound, norm, sample and wrapper.",
    bad="Our classifier is robust to adversarial examples.",
    good=SCOPED,
    check=check,
)
