"""What a sentence mentions: its models, its figures, and any sign that they are not the authors' own results."""

import re
from functools import cached_property
from typing import Self

from claimforge.linter.language import voice
from claimforge.linter.language.figures import Figure, figures
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.numbers import DECIMAL
from claimforge.linter.results.result import (
    NOT_ASSERTED,
    Value,
)
from claimforge.linter.results.terms import Names, Term, blanked, name_key, read_terms
from claimforge.linter.sentences import Sentence

ROUGHLY = (
    r"(?:(?:about|around|nearly|almost|roughly|approximately|over|more than|only|just|up to|at least|a further|~"
    r"|≈) ?)"
)
DIFFERENCE = Lazy(
    rf"(?i)(?<![\w.])(?:(?P<points>{DECIMAL})[- ]?(?:(?:absolute |percentage[- ]|% )?(?:points?|pts?)|p\.?p)\b"
    rf"|(?P<ratio>{DECIMAL}) ?(?:×|x\b|times)(?= (?:higher|lower|more robust|as|the|that of|better))"
    r"|(?:\bby |\b(?:gain|improvement|drop|increase|decrease|reduction|margin|gap|loss|boost|difference"
    r"|cost)s? of |[+−])"
    rf"{ROUGHLY}?(?P<percent>{DECIMAL}) ?%(?! points?)"
    rf"|(?P<before>{DECIMAL}) ?%(?= (?:(?:absolute|relative|robust|clean|accuracy) )*(?:higher|lower|more|less"
    r"|better|worse"
    r"|above|below|gain|improvement|drop|increase|decrease|reduction|boost|gap|loss|degradation)\b))"
)
MAY_DIFFER = Lazy(r"\d[- ]?(?:[%×xpt]|abs)")
INTERVAL = Lazy(
    rf"(?i)(?:interval|\bCI\b)[^\d;]{{0,60}}(?P<low>{DECIMAL}) ?%? ?(?:to|and|[-–,]) ?[−+]?(?P<high>{DECIMAL})"
)
AS_RIVAL = Lazy(
    r"(?i)(?:\b|(?<=\d))(?:over|than|above|below|unlike|against|versus|vs\.?"
    r"|(?:compared|relative|contrast) (?:to|with)|(?:up)?on"
    r"|outperform\w*|beat\w*|surpass\w*|exceed\w*|trail\w*|behind"
    r"|(?:superior|inferior) to|ahead of|(?<=\d)(?:×|x| times))(?: (?:that|those) of)?"
    r"(?: the(?: \w+est| best| next[- ]best)?)? $"
)
OWNER_AFTER = Lazy(
    r"(?i)[ %)]*(?:(?:robust|clean|natural|accuracy|achieved|obtained|reached) )*(?:for|of|with|by|\() ?(?:the )?"
)
RIVAL_FIGURE = Lazy(
    r"(?i)\b(?:versus|vs\.?|compared (?:to|with)|against|from|than|over)(?: the| only| just)? $"
)
# What else a percentage may be of, just before it and just after.
OTHER_BEFORE = Lazy(
    r"(?i)\b(?:confidence|probability|threshold|sparsity|overhead|ratio|budget|fraction|dropout|not|level|chance|loss|time"
    r"|(?:poison\w*|learning|pruning|positive|negative|noise) rate|fpr|instead of|rather than|table|figure"
    r"|section|us(?:es?|ed|ing)|first|top|version|toolbox|library|python|\w*torch|tensorflow|cuda)"
    r"(?: (?:of|is|was|to|at|the|only))*[ :=(>]*$"
)
OTHER_AFTER = Lazy(
    r"(?i) ?(?:(?:m?s|sec\w*|min\w*|h|hours?|[kmg]b|db)\b"
    r"|of (?:the |its |our |all )?(?:\w+ )?(?:training|memory|param|weights|time|cost|pixels|features"
    r"|budget|original|clean acc|data\b)"
    r"|confiden|probabilit|sparsity|overhead|noise|poison|prun|fpr|false|faster|slower|fewer|chance|dropout"
    r"|adversarial (?:ex|sam|data)"
    r"|clean (?:ex|sam|data|im)|threshold|training|validation|label)"
)
NOT_OURS = Lazy(
    r"(?i)^\W*\[(?:cite|\d+)\]|\b(?:they|their|prior|previous(?:ly)?|published"
    r"|earlier (?:stud|work)\w+|literature|leaderboard)\b"
    r"|(?:\[cite\]|\d{4}\)) (?:report|achiev|obtain|reach|show|find|found)|reported (?:in|by)|\b(?:hope"
    r"|expect|aim|goal|would"
    r"|could|should|might|may|will|if|suppose|must|e\.g|for example|typical\w*|usually)\b|\?$"
)
# With `of`, the authors that it names are where a model comes from, and not who speaks.
ET_AL = Lazy(r"(?P<of>\b(?:of|by|from) [\w-]+ )?\bet al\b(?!\.?,? ?[(\d])")
QUALIFIED = Lazy(
    r"(?i)\b(?:without(?! (?:any |an )?attack)|w/o|ablat\w+|remov\w+|replac\w+|adding|variant|per-class"
    r"|class(?:es)?|subset|average[ds]?|mean"
    r"|epochs?|seeds?|black-box|transfer\w*|validation|training (?:set|data|acc\w+)|fine-?tun\w+"
    r"|retrain\w+|trained (?:with|on|for)"
    r"|extra|additional(?! \d)|when(?! (?:\w+ ){0,2}(?:attacked|evaluated|tested|budget|bound|radius|ε))|initial\w*"
    r"|at first|between"
    r"|rang(?:es?|ing)|of (?:its|the) (?:clean|original) (?:value|acc\w+|perf\w+))\b"
)
NAME = Lazy(
    r"\b(?:[A-Z][a-z]*[A-Z\d][\w+-]*|(?<=[a-z,] )[A-Z][a-z][\w-]+"
    r"|(?<![\w ])(?!It|Th|Acc|Rob|Clean|Attack)[A-Z][a-z]+(?= (?:reach|achiev|attain|obtain|keep|retain|has\b|get)))"
)
# A heading that runs into its sentence. Its capitals name nothing.
RUN_IN = Lazy(r"\W*[A-Z][\w-]+(?: [\w-]+){1,4}(?: \([^()]*\))?: (?=(?:\S+ ){5})")
TOP_K = Lazy(r"(?i)\btop[- ](\d+)\b")
NOT_NAMES = Lazy(
    r"(?:Tab|Fig|Sec|Eq|Appendix|Chapter|CI\b|ART\b|ASR|L\d|Clopper|Pearson|Wilson|Acc|Attack|Test|Top|Rate)\w*|TL|DR"
)


class Mentions:
    """`before` is the sentence before it in its paragraph."""

    def __init__(self, sentence: Sentence, names: Names, before: Self | None) -> None:
        self.sentence, self.string, self.before = sentence, sentence.string, before
        self._names = names
        self.differences = DIFFERENCE.all(self.string) if MAY_DIFFER.search(self.string) else []
        self.terms, self.scope = read_terms(
            blanked(self.string, (each.span() for each in self.differences)), names
        )

    @cached_property
    def is_own(self) -> bool:
        named = any(term.facet == "model" and term.value != "baseline" for term in self.terms)
        cited = any(not (found["of"] and named) for found in ET_AL.all(self.string))
        return voice.may_be_own(self.sentence) and not (cited or NOT_OURS.search(self.string))

    @cached_property
    def _unknown(self) -> list[Term]:
        """Capitalised words that nothing explains. They are taken for the names of other models."""
        known = [*(term[2:] for term in self.terms), *((each.start, each.end) for each in self.scope)]
        known += [found.span() for found in ET_AL.all(self.string) if found["of"]]
        rest = blanked(
            self.string, [*known, *(found.span() for found in re.finditer(r"\(sha256[^)]*\)", self.string))]
        )
        title = run_in.end() if (run_in := RUN_IN.match(self.string)) else 0
        found = (
            match
            for match in NAME.all(rest)
            if not NOT_NAMES.fullmatch(match[0]) and match[0] not in self._names.captions
            if not (match.end() < title and match[0].isalpha() and match[0].istitle())
        )
        return [Term("model", name_key(match[0]), *match.span()) for match in found]

    @cached_property
    def models(self) -> list[Term]:
        return sorted(
            [term for term in self.terms if term.facet == "model"] + self._unknown, key=lambda t: t.start
        )

    def is_rival(self, term: Term) -> bool:
        return bool(AS_RIVAL.search(self.string, max(0, term.start - 30), term.start))

    def _owns_rival_figure(self, term: Term) -> bool:
        """As in "against 31% for MixAT"."""
        return any(
            end <= term.start
            and OWNER_AFTER.fullmatch(self.string[end : term.start])
            and RIVAL_FIGURE.search(self.string, max(0, start - 25), start)
            for start, end in (figure.percent[2:] for figure in self._figures)
        )

    @cached_property
    def subject(self) -> frozenset[Value]:
        """The first model that is no rival; after "it" or "this", that of the sentence before."""
        named = [
            term.value for term in self.models if not (self.is_rival(term) or self._owns_rival_figure(term))
        ]
        if not named and self.before and re.search(r"\b(?:[Ii]ts?|This)\b", self.string):
            return self.before.subject
        return frozenset(named[:1])

    @cached_property
    def doubt(self) -> str:
        if not self.is_own:
            return NOT_ASSERTED
        other_k = (found for found in TOP_K.all(self.string) if int(found[1]) not in self._names.top_k)
        qualifier = QUALIFIED.search(self.string) or next(other_k, None)
        return f'"{qualifier[0]}" may point to another experiment' if qualifier else ""

    @cached_property
    def _figures(self) -> list[Figure]:
        taken = [found.span() for found in (*self.differences, *INTERVAL.all(self.string))]
        taken += [term[2:] for term in self.terms if term.facet in ("model", "variant", "dataset")]
        earlier = self.before.scope if self.before else []
        has_sample = any(mention.part == "sample" for mention in self.scope)
        metrics = [term for term in self.terms if term.facet == "metric"]
        found = []
        for figure in figures(self.string, self.scope, [] if has_sample else earlier):
            start, end = figure.percent.start, figure.percent.end
            if any(left <= start < right for left, right in taken) or (
                figure.form != "percent" and not metrics
            ):
                continue
            if figure.form in ("share", "bare") and not any(-15 < start - term.end < 45 for term in metrics):
                continue
            if not (
                OTHER_BEFORE.search(self.string, max(0, start - 30), start)
                or (
                    OTHER_AFTER.match(self.string, end)
                    and not (figure.tally and self.string.startswith(" clean", end))
                )
            ):
                found.append(figure)
        return found

    @cached_property
    def groups(self) -> list[list[Figure]]:
        """A count and the percentage that restates it are one group."""
        groups: list[list[Figure]] = []
        for figure in self._figures:
            last = groups[-1][0] if groups and len(groups[-1]) == 1 else None
            between = self.string[last.percent.end : figure.percent.start] if last else ""
            if (
                last
                and bool(last.tally) != bool(figure.tally)
                and re.fullmatch(r"[^,;%]{0,60}\(| ?(?:, (?:or|i\.e\.,?) |= )", between)
            ):
                groups[-1].append(figure)
            else:
                groups.append([figure])
        return groups
