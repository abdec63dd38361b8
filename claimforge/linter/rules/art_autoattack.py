from collections.abc import Iterator

from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.reading import Reading
from claimforge.linter.rules.rule import Flag, Rule

ART = Lazy(r"\bART\b|(?i:adversarial[- ]robustness[- ]toolbox)|\bart\.attacks")
IMPORTED = Lazy(
    r"art\.attacks\.evasion(?:\.auto_attack)?(?:\.| import [^\n]{0,200})AutoAttack", "art.attacks"
)
DISTINGUISHED = Lazy(
    r"(?i)deepfool|fra31|\bdiffer|not the (?:same|standard|original|reference|official)|\bunlike|not comparable"
    r"|(?:official|original|reference) (?:implementation|package|code)|\bno FAB|without FAB"
)


def check(reading: Reading) -> Iterator[Flag]:
    imported = any(IMPORTED.all(block.text.string) for block in reading.document.blocks)
    for statement in reading.on_topic:
        for start, end in statement.find("autoattack")[:1]:
            from_art = imported or ART.compiled.search(statement.string)
            if from_art and not any(DISTINGUISHED.compiled.search(near.string) for near in statement.nearby):
                standard = statement.has("standard|official|robustbench|leaderboard|[cite]|croce|comparable")
                message = "ART's AutoAttack is not the standard ensemble of that name"
                yield Flag(
                    statement.word_span(start, end),
                    message,
                    "error" if standard else "warning",
                    statement=statement,
                )
                return


RULE = Rule(
    code="CL204",
    name="art-autoattack",
    summary='"AutoAttack" means the different ensemble that ART ships under that name.',
    why="""Standard AutoAttack runs APGD-CE, targeted APGD-DLR, targeted FAB and Square. ART's default runs two
    untargeted APGD attacks, DeepFool and Square, so its numbers do not compare with published ones. This is a
    warning, and an error when the sentence calls it standard or sets it beside a leaderboard.""",
    help="List the attacks that ran, or run the reference implementation.",
    bad="We evaluate with the standard AutoAttack, as implemented in ART.",
    good="We evaluate with ART's AutoAttack (APGD-CE, APGD-DLR, DeepFool and Square), which differs from the standard.",
    check=check,
)
