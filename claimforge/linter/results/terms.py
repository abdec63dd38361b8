"""The words of a sentence or a label that say what was measured: each names one facet of a setting."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.scope import Mention, mentions
from claimforge.linter.results.result import ATTACKED, CLEAN, OWN, WORST, Facet, Setting, Value

# Matched against lower-case text. A word is taken by the first pattern of its facet that fits.
WORDS: dict[Facet, dict[str, str]] = {
    "metric": {
        "certified": (
            r"(?:certif\w+|provabl[ey]|prove[dns]?(?= (?:for|robust|safe|acc|that no|\d)|[.,;)]|$))"
            r"(?: robust)?(?: acc\w*)?"
        ),
        "verified": r"verified(?: robust)?(?: acc\w*)?",  # by a proof, or by a recount
        "detection": r"detection(?: rate| accuracy)?",
        "success": (
            r"(?:attack )?success(?:es| rates?)?|asr|fooling(?: rate)?|evasion(?: rate)?(?! attack)|succeed\w*"
            r"|broke|broken|breaks"
            r"|(?<!to )(?:flip|fool)(?:s|p?ed)?"
        ),
        "error": r"err(?:or)?s?(?: rates?)?|rerr|misclassif\w+",
        "accuracy": r"acc(?:urac(?:y|ies))?|accurate|correct(?:ly)?|surviv\w+|right on|withst(?:ood|ands?)"
        r"|not broken|unbroken|no (?:targeted |accepted )?counterexamples?"
        r"|failed to \w+|never (?:reached|driven)|robustness",
        **{
            name: name
            for name in (
                "f1",
                "auc",
                "auroc",
                "precision",
                "recall",
                "sensitivity",
                "specificity",
                "map",
                "miou",
                "dice",
            )
        },
    },
    "attack": {
        WORST: r"worst(?:[- ]case)?|(?:all|every|ensemble of|union of|combined|strongest)(?: \w+){0,2}? attacks?"
        r"|union|pooled|survivors|stronger search",
        CLEAN: (
            r"clean|natural|nat|benign|unperturbed|unattacked|(?:standard|std\.?|original|nominal)(?= acc| err"
            r"| test)"
            r"|(?:no|without(?: any| an)?|before(?: the| any)?|pre)[- ]attack"
        ),
        ATTACKED: r"robust(?:ness)?|rob|rerr|adv(?:ersarial)?(?![.a-z]* ?train)|attack(?:s|ed)?|perturbed|asr|surviv\w+"
        r"|counterexamples?",
    },
}
PATTERNS = {
    facet: Lazy(r"\b(?:" + "|".join(f"({pattern})" for pattern in words.values()) + r")\b")
    for facet, words in WORDS.items()
}
DATASET = Lazy(
    r"\b(?:cifar[- ]?100?(?:-c)?|(?:fashion[- ]?|[fke]-?)?mnist|svhn|(?:tiny[- ]?)?imagenet(?:te|-?100|-[acr])?|gtsrb"
    r"|stl-?10|celeba|coco|imdb|sst-?2|ag ?news|yelp|nsl-kdd|unsw-nb15|cic-?ids-?\d*|cora|citeseer|pubmed)\b"
)
# A training method that is named after an attack: PGD-AT, FGSM training.
TRAINED = Lazy(r"\b\w+[-+](?:AT|RS|GA|trained)\b|\b(?:PGD|FGSM)[- ](?:[Aa]dv\w*\.? )?[Tt]rain\w+")
SELF = Lazy(
    r"(?i)\b(?:ours|we(?= (?:\w+ly )?(?:achiev|reach|obtain|attain|get|keep|retain|improv|outperform|measur))"
    r"|(?:our|the proposed)(?! (?:\w+ )?(?:baseline|attack|experiment|result|evaluation|search|audit|own))"
    r"(?: (?:proposed |full )?(?:method|model|approach|defen[cs]e|network|classifier))?)\b"
)
BASELINE = Lazy(
    r"(?i)\b(?:baselines?(?! (?:acc|clean))|undefended|unprotected|vanilla|(?:standard|natural"
    r"|plain) (?:model|train|net)\w*)"
)
# How prose describes a model, and the key that it then has in a table. It counts if one model alone has such a key.
A_MODEL = r" (?:model|network|classifier|CNN)\b"
DESCRIBED = {
    Lazy(r"\b(?i:standard|vanilla|plain|conventional) (?:adversarial training|AT)\b"): (
        r"(?:pgd|s|standard|vanilla)?at|madry"
    ),
    Lazy(rf"(?i)\b(?:undefended|unprotected|standard|vanilla|(?:naturally|normally)[- ]trained){A_MODEL}"): (
        r"(?:undefended|unprotected|standard|vanilla|natural|normal|nodefen[cs]e)(?!at|adv).*"
    ),
    Lazy(rf"(?i)\bbaseline{A_MODEL}|\bthe baseline(?= [a-z]+s\b|['’]s)"): r".*baseline.*",
    Lazy(rf"(?i)\b(?:defended|hardened|adversarially[- ]trained|(?<=the )(?:robust)){A_MODEL}"): (
        r"(?:defended|hardened|robust|adv(?:ersarial(?:ly)?)?train).*"
    ),
}
STEPS_AFTER = Lazy(r"(?:[-^]| (?=\d+$))(\d{1,4})(?![\w%/]|[.,]\d)")
NOT_OF_A_NAME = Lazy(r"(?i)\[cite\]|\[[\d, ]+\]|\(?\b(?:ours?|proposed|full|the|model)\b\)?|^\([A-Z]\)")


class Term(NamedTuple):
    facet: Facet
    value: Value
    start: int
    end: int


def name_key(label: str) -> str:
    """The same for "MixAT (ours)" and "Mix-AT". A label with nothing else in it stands for the authors' model."""
    key = re.sub(r"[^\w+.]|_|\.(?!\d)", "", NOT_OF_A_NAME.compiled.sub("", label).lower())
    return key or (OWN if re.search(r"(?i)\bours?\b|proposed", label) else re.sub(r"\W", "", label.lower()))


def attack_key(mention: Mention) -> str:
    """The family, or the attack's own name where the family is a mixed one."""
    mixed = mention.name in ("other", "normless")
    return name_key(re.sub("(?i) (?:attack|search)$", "", mention.written)) if mixed else mention.name


def attack_keys(name: str) -> set[str]:
    return {attack_key(mention) for mention in mentions(name.replace("_", " ")) if mention.part == "attack"}


def dataset_key(name: str) -> str:
    found = DATASET.search(name.lower())
    return re.sub(r"[- ]", "", found[0]).replace("fashion", "f") if found else ""


class Names:
    """The names that a document's tables and its bundles give to models and their variants."""

    def __init__(
        self, names: Iterable[tuple[Facet, str]], own: str, captions: str, top_k: Collection[int]
    ) -> None:
        self.own, self.top_k = own, top_k
        self.captions = set(
            re.findall(r"[\w+-]+", captions)
        )  # an architecture named there is no other experiment
        self._facets: dict[str, Facet] = {}
        for facet, name in names:
            if len(name) > 1 and not name[0].isdigit():
                self._facets.setdefault(name, facet)
        models = [name for name, facet in self._facets.items() if facet == "model"]
        fitting = {
            words: [name for name in models if re.fullmatch(key, name)] for words, key in DESCRIBED.items()
        }
        self._described = [(words, keys[0]) for words, keys in fitting.items() if len(keys) == 1]
        self._beginnings = {name[:end] for name in self._facets for end in range(1, len(name) + 1)}

    def model(self, key: str) -> str:
        return self.own if key == OWN else key

    def find(self, string: str) -> Iterator[Term]:
        described = [
            Term("model", key, *found.span()) for words, key in self._described for found in words.all(string)
        ]
        spelled = list(self._spelled(string))
        described = [
            term
            for term in described
            if not any(each.start <= term.start and term.end <= each.end for each in spelled)
        ]
        yield from described
        yield from (
            term
            for term in spelled
            if not any(term.start < each.end and each.start < term.end for each in described)
        )

    def _spelled(self, string: str) -> Iterator[Term]:
        """The longest runs of words that spell a name."""
        words = list(re.finditer(r"(?:[^\W_]|\+|\.(?=\d))+", string)) if self._facets else []
        index = 0
        while index < len(words):
            longest = 5 if words[index][0].lower() in self._beginnings else 0
            for last in reversed(range(index, min(index + longest, len(words)))):
                written = "".join(word[0] for word in words[index : last + 1] if word[0].lower() != "full")
                start, end = words[index].start(), words[last].end()
                facet = self._facets.get(written.lower())
                joined = string[start - 1 : start] == "-" or re.match(r"-[A-Z\d]", string[end : end + 2])
                if facet and not joined and _may_be_name(string[start:end]):
                    yield Term(facet, written.lower(), start, end)
                    index = last
                    break
            index += 1


def _may_be_name(written: str) -> bool:
    """A short name needs its capitals: AT is not "at", and PGD-AT is not "PGD at"."""
    if len(written) < 3:
        return written.isupper()
    return not re.search(r" [a-z]{1,2}$", written) and (
        len(written) > 7 or not written.isalpha() or not written.islower()
    )


def blanked(string: str, spans: Iterable[tuple[int, int]]) -> str:
    letters = list(string)
    for start, end in spans:
        letters[start:end] = "…" * (end - start)
    return "".join(letters)


def read_terms(string: str, names: Names | None = None) -> tuple[list[Term], list[Mention]]:
    """With `names`, models are looked for too. The mentions also hold the sample, the step size and the like."""
    terms = list(names.find(string)) if names else []
    for pattern in (TRAINED, SELF, BASELINE) if names else ():
        for found in pattern.all(blanked(string, (term[2:] for term in terms))):
            named_next = pattern is SELF and any(0 <= term.start - found.end() <= 1 for term in terms)
            if names and not named_next:
                key = (
                    names.own
                    if pattern is SELF
                    else "baseline"
                    if pattern is BASELINE
                    else name_key(found[0])
                )
                terms.append(Term("model", key, *found.span()))
    rest = blanked(string, (term[2:] for term in terms))
    scope, lower = mentions(rest), rest.replace("İ", "I").lower()
    for mention in scope:
        if mention.name == "normless" and "patch" in mention.written.lower():  # a threat, not one attack
            terms += [Term("attack", ATTACKED, *mention[1:3]), Term("norm", "patch", *mention[1:3])]
        elif mention.part in ("attack", "norm") and mention.name and not mention.implied:
            name = attack_key(mention)
            terms.append(
                Term("attack" if mention.part == "attack" else "norm", name, mention.start, mention.end)
            )
            if mention.part == "attack" and (steps := STEPS_AFTER.match(rest, mention.end)):
                terms.append(Term("steps", float(steps[1]), *steps.span(1)))
        elif mention.part in ("bound", "steps"):
            facet: Facet = "bound" if mention.part == "bound" else "steps"
            terms += [Term(facet, number.value, number.start, number.end) for number in mention.numbers]
    terms += [Term("dataset", dataset_key(found[0]), *found.span()) for found in DATASET.all(lower)]
    for facet, pattern in PATTERNS.items():
        values = list(WORDS[facet])
        terms += [
            Term(facet, values[(found.lastindex or 1) - 1], *found.span()) for found in pattern.all(lower)
        ]
    return sorted(dict.fromkeys(terms), key=lambda term: term.start), scope


def setting_of(terms: Iterable[Term]) -> Setting:
    found: dict[Facet, frozenset[Value]] = {}
    for term in terms:
        found[term.facet] = found.get(term.facet, frozenset()) | {term.value}
    attacks = found.get("attack", frozenset())
    if found.get("bound", frozenset()) == {0}:
        found["attack"] = frozenset([CLEAN])
    elif WORST in attacks:
        found["attack"] = attacks & {WORST, CLEAN}
    elif attacks - {ATTACKED, CLEAN}:  # in "robust accuracy under PGD", the name is the attack
        found["attack"] = attacks - {ATTACKED}
    return found
