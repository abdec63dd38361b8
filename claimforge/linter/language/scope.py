"""The parts of a scope, as prose gives them: attack, effort, bound, norm, sample and wrapper."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from claimforge.linter.language.attacks import ATTACK, family
from claimforge.linter.language.numbers import COUNT, VALUE, Number, parse

Part = Literal[
    "attack",
    "norm",
    "bound",
    "step size",
    "steps",
    "restarts",
    "queries",
    "sample",
    "range",
    "wrapper",
    "interval",
]


@dataclass(frozen=True)
class Mention:
    """`name` holds an attack's family or a norm, `numbers` any value. Both may be empty: "the test set"."""

    part: Part
    start: int
    end: int
    name: str = ""
    numbers: tuple[Number, ...] = ()
    implied: bool = False
    written: str = ""


THINGS = r"images|examples|samples|inputs?|rows|points|records|instances|digits|pictures|photos|cases|clips|sentences|emails|flows|files|prompts|utterances|scans|items|transactions|applications|signs|faces|frames|documents|reviews|urls|x-rays|recordings|binaries|messages"
LINK = r"(?:\s{0,3}(?:[=:≤<≈∈(\[{`]|<=|\b(?:of|is|was|to|at|set|fixed|equals?|up|most|an?|in|from|values?|size|ε|eps|epsilon)\b)){0,5}\s{0,3}"
VALUES = rf"(?P<values>{VALUE}(?:(?:, ?|,? (?:and|or|to) ){VALUE}){{0,9}})(?! ?(?:%|(?<=\d\d\d )(?<![./]\d\d\d )(?:[a-z0-9-]{{1,12}} ){{0,2}}(?:{THINGS})|percent|steps|iter|-step|epochs|images|test|restarts|quer))"
NORM = (
    r"(?<![^\W\d])(?:[lℓ𝓁]|ell)[-_^ {]{0,2}(?:∞|inf(?:ty|inity)?\b|oo\b|[012₀₁₂](?![\d.]\d|\w)|(?<=-)two|(?<=-)one)"
    r"|\b(?:max(?:imum)?|infinity|inf|sup(?:remum)?|two|one|[12])[- ]norm|∞[- ]norm|euclidean|manhattan|chebyshev|[‖|]_?[∞12](?!\d)"
    r"|\bnorm ?[=:] ?[\"']?(?:np\.)?(?:inf(?:inity)?|∞|[12]\b)"
)


def _compile(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in patterns]


# Matched against lower-cased text. An earlier part keeps its numbers from the later ones.
PATTERNS: dict[Part, list[re.Pattern[str]]] = {
    "interval": _compile(
        r"(?:interval|\bci)\W{1,3}(?:of |is |from )?(?P<values>[\d.]{1,8} ?%? ?(?:to|[-–,]) ?[\d.]{1,8})",
    ),
    "range": _compile(
        r"[\[(] ?(?P<values>[-−]?\d[\d.]{0,8} ?, ?[-−+]?\d[\d.]{0,8}) ?[\])]",
        r"\b(?P<values>(?<![\d./])(?:0|[-−]1)(?:\.0)?(?: to | and |[-–]|\.\.)(?:1|255)(?:\.0)?)(?![\d/%]|\.\d)",
    ),
    "step size": _compile(
        rf"(?:α|η|\balpha|\bstep[-_ ]?(?:size|length)s?|\beps(?:ilon)?[-_ ](?:step|iter)|\bsteps? (?=of|size)|\bstep(?= ?[=:]| [\d.]+/| 0\.)){LINK}(?:α ?= ?)?(?P<values>{VALUE})",
        rf"(?P<values>{VALUE}) (?:per (?:step|iteration)|step size)",
    ),
    "steps": _compile(
        rf"(?P<values>{COUNT})[- ](?:[a-z]{{3,9}} )?(?:steps?|iterations?|iters?)\b(?![- ]size)",
        rf"(?:\b(?:steps|iterations|iters?|[tk](?= ?=))|_(?:steps|iters?))\b{LINK}(?P<values>\d[\d,]{{0,8}}(?<!,))(?![./]\d|\d| ?%)",
        r"(?:pgd|bim|cw|mim|i-?fgsm)[-^_]?\(?(?P<values>\d{1,4})(?![./]\d|\d| ?%)",
    ),
    "restarts": _compile(
        rf"(?P<values>{COUNT})[- ](?:random )?(?:re)?starts?\b", rf"restarts ?[=:] ?(?P<values>{COUNT})"
    ),
    "queries": _compile(
        rf"(?P<values>{COUNT})[- ](?:[a-z]{{3,9}} )?(?:quer(?:y|ies)|evaluations|calls)\b",
        rf"\bquer(?:ies|y (?:budget|limit|cap)){LINK}(?P<values>{COUNT})",
    ),
    "bound": _compile(
        rf"(?:[εϵ𝜖𝜀]|\beps(?:ilons?)?\b|\bbudgets?\b|\bradi(?:us|i)\b|\bbound(?:ed by|s)?\b|\bperturbations? (?:size|magnitude|strength|level|limit)s?|\bperturbations? of|\bstrength|\b(?:by|of) (?:at most|up to|(?:no )?more than(?= \d{{1,2}} (?:gr[ae]y|lev|int|out of)))|\bby no more than|\b(?:limited|capped|restricted|constrained) (?:to|at))(?: ?(?:∞|test|eval|attack))?{LINK}{VALUES}",
        rf"(?<![\d.,])(?P<values>(?:\d[\d.]{{0,5}}(?:, ?| and | or )){{0,5}}\d[\d.]{{0,5}} ?/ ?25[56](?:\.0)?)(?!\d| (?:test )?(?:{THINGS}))",
        rf"(?:{NORM})(?:[- ](?:norm|ball|distance|bounded|constraint))?{LINK}(?:limited to |within )?{VALUES}(?![-\w]|\.\d)",
        rf"(?<=% at )(?P<values>{VALUE})(?= and |[,;]|\.?$)",
        rf"(?P<values>{VALUE})(?: (?:in|under)(?: the)? |[- ])(?:{NORM}|per[- ](?:pixel|feature)|gr[ae]y levels?|intensity levels?|budget|radius|ball)",
    ),
    "sample": _compile(
        rf"(?P<values>{COUNT})[- ](?:(?!of |steps?|iter|quer|restarts?|per |and |on |for |eot )[^\s%,;:()]{{1,30}} ){{0,4}}?(?:{THINGS}|(?<=-)(?:image|example|sample|row))\b(?! per| each)",
        rf"\b(?:n ?=|sample(?: size)?(?: ?[:=]| of| is| was)|(?:images|examples|samples|inputs|rows) ?[:=]) ?(?:first )?(?P<values>{COUNT})",
        r"\b(?:test|validation|evaluation|held-out|holdout)[- ](?:set|split|data)|\ball (?:\S{1,20} )?(?:test|validation) \w",
    ),
    "wrapper": _compile(
        r"wrapp|clip_?values|(?:torch|keras|flow(?:v2)?|sklearn|box)(?:classifier|model)|end[- ]to[- ]end|\braw (?:\S+ )?(?:pixel|input|image)"
        r"|normali[sz]ation|\b(?:input|pixel) (?:range|space)|pre-?processing|\bserved|sha256|deployed (?:api|pipeline|endpoint)"
    ),
}
NORMS = re.compile(rf"(?:{NORM})(?![- ]?(?:regulari|penalt|weight|loss|decay|cache))")
IMPLIES_LINF = re.compile(
    r"/ ?25[56]|fgsm|fast gradient sign|(?P<words>(?:per|each|every|any|no)[- ](?:pixel|feature))"
)
SYMBOLIC_BOUND = re.compile(r"ε ?= ?[a-z]{2,}")  # a macro that is defined in a file we were not given
MACRO_PARTS: dict[str, tuple[Part, ...]] = {
    "Claim": ("attack", "steps", "bound", "norm", "sample", "wrapper"),
    "Attack": ("attack",),
    "Effort": ("steps",),
    "Eps": ("bound",),
    "Norm": ("norm",),
    "Sample": ("sample",),
    "Examples": ("sample",),
    "Wrapper": ("wrapper",),
}
EXPORTED = re.compile(rf"\bcf[B-Z]?({'|'.join(MACRO_PARTS)})\b")
TRAINING = re.compile(
    r"\b(?:train(?:ed|ing|s)?|fine-?tuned)\b(?! (?:model|net|class|check|res|wide|cnn|vit|base))(?:(?!\b(?:evaluat|test|under\b|achiev|reach|attain|"
    r"obtain|keep|kept|retain|scor|get|yield|giv|accura|robust|attacked|improv|rais|ha[sd]\b))[^;%]){0,160}"
)
UNRELATED_EPSILON = re.compile(r"privacy|\badam|optimi[sz]er|greedy|batch ?norm|layer ?norm|label smoothing")


def mentions(string: str) -> list[Mention]:
    """The scope that one sentence, cell or command gives to an evaluation. Settings for training give none."""
    lower = string.lower()
    lower = lower if len(lower) == len(string) else "".join(letter.lower()[0] for letter in string)
    found = [*_named(string, lower), *_valued(lower)]
    if UNRELATED_EPSILON.search(lower) and not any(mention.part == "attack" for mention in found):
        found = [mention for mention in found if mention.part != "bound"]
    training = (
        [match.span() for match in TRAINING.finditer(lower)] if "train" in lower or "tuned" in lower else []
    )
    kept = [
        m for m in found if not any(start <= m.start < end for start, end in training) or m.part == "range"
    ]
    return sorted(kept, key=lambda mention: mention.start)


def _named(string: str, lower: str) -> Iterator[Mention]:
    for match in ATTACK.finditer(string):
        yield Mention("attack", *match.span(), family(match), written=match[0])
    for match in NORMS.finditer(lower):
        yield Mention("norm", *match.span(), _norm_name(match[0]))
    for match in IMPLIES_LINF.finditer(lower):
        yield Mention("norm", *match.span(), "linf", implied=True, written=match["words"] or "")
    for match in SYMBOLIC_BOUND.finditer(lower):
        yield Mention("bound", *match.span())
    for match in EXPORTED.finditer(string):
        yield from (Mention(part, *match.span()) for part in MACRO_PARTS[match[1]])


def _norm_name(written: str) -> str:
    if re.search("∞|inf|oo|max|sup|cheb", written):
        return "linf"
    return "l2" if re.search("[2₂]|two|euclid", written) else "l0" if re.search("[0₀]", written) else "l1"


def _valued(lower: str) -> Iterator[Mention]:
    taken: set[int] = set()
    for part, patterns in PATTERNS.items():
        for match in (match for pattern in patterns for match in pattern.finditer(lower)):
            if "values" not in match.re.groupindex:
                yield Mention(part, *match.span())
            elif taken.isdisjoint(places := range(*match.span("values"))):
                numbers = parse(match["values"], match.start("values"), signed=part == "range")
                if part == "range" and not _is_input_range(lower, match, numbers):
                    continue
                taken.update(places)
                if part == "bound":
                    yield from (Mention(part, n.start, n.end, numbers=(n,)) for n in numbers)
                else:
                    yield Mention(part, *match.span(), numbers=numbers)


def _is_input_range(lower: str, match: re.Match[str], numbers: tuple[Number, ...]) -> bool:
    before = lower[max(0, match.start() - 30) : match.start()]
    if len(numbers) != 2 or re.search(r"(?:ε|eps\w*|interval|\bci)\W{0,4}(?:(?:in|from|of|is) )?$", before):
        return False
    return numbers[0].value <= 0 < numbers[1].value
