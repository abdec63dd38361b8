"""Results in a sentence. Each figure takes the terms of its own stretch of words, and inherits the rest."""

import re
from functools import cached_property
from itertools import pairwise

from claimforge.linter.language import voice
from claimforge.linter.language.figures import Figure, figures
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.numbers import DECIMAL, parse
from claimforge.linter.results.result import (
    ATTACKED,
    CLEAN,
    NOT_ASSERTED,
    OF_THE_ATTACK,
    WORST,
    Facet,
    Result,
    Setting,
    Value,
)
from claimforge.linter.results.terms import Names, Term, blanked, name_key, read_terms, setting_of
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
# Where one figure's words end and the next one's begin: the first of these that is there.
SEPARATORS = [
    Lazy(r";|,? \b(?:while|whereas|but|versus|vs|compared|against(?= \W*$)|(?:up|down) from)\b"),
    Lazy(r", and\b|\band(?= [^,]*$)"),
    Lazy(r"\bto (?:\w+ )?$|\($"),
    Lazy(r",|\band\b|\)"),
]
# Where a sentence turns to something else.
NEW_CLAUSE = Lazy(
    r";|, (?:and|but|which|so)\b|\b(?:while|whereas|despite|with (?:no|little|only)"
    r"|at (?:the|a|no) (?:\w+ )?(?:cost|expense))\b"
    r"|, [a-z]{3,12}ing\b"
)
ON_CLEAN = Lazy(
    r"(?i) (?:(?:test |top-1 )?accuracy on (?:the )?)?(?:clean|natural|benign|standard) (?!and|or)"
)
FROM, TO = Lazy(r"(?i)\bfrom (?:ε ?= ?)?$"), Lazy(r"(?:-\d+)? ?(?:(?:down|up) )?to (?:only |just |ε ?= ?)?")
LISTED = Lazy(r"[ %]*(?:,|/|,? ?and|vs\.?|versus) *(?:the )?")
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
FALLS = Lazy(r"(?i)\b(?:drop|fall|fell|collaps|plummet)\w* (?:\w+ )?from")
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


class Statement:
    """A sentence, read for its numbers. `before` is the one before it in its paragraph."""

    def __init__(self, sentence: Sentence, names: Names, before: "Statement | None") -> None:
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
    def results(self) -> list[Result]:
        if not (groups := self.groups):
            return self._intervals([])
        turn = NEW_CLAUSE.search(self.string, groups[-1][-1].percent.end)
        last = turn.start() if turn else len(self.string)
        edges = [0, *(self._boundary(a[-1], b[0]) for a, b in pairwise(groups)), last]
        tail = dict(setting_of(t for t in self.terms if t.start >= last and t.facet != "model"))
        own = [
            dict(setting_of(t for t in self.terms if a <= t.start < b and t.facet != "model"))
            for a, b in pairwise(edges)
        ]
        models = [self._model(group, *edge) for group, edge in zip(groups, pairwise(edges), strict=True)]
        for stated, model in zip(own, models, strict=True):
            stated |= {"model": model} if model else {}
        for stated, group in zip(own, groups, strict=True):
            if len(stated.get("metric", ())) > 1:
                stated["metric"] = self._metric(stated["metric"], group[0])
            if CLEAN in stated.get("attack", ()) and ON_CLEAN.match(self.string, group[-1].percent.end):
                stated["attack"] = frozenset([CLEAN])
        self._distribute(groups, own)
        changed = self._from_and_to(groups, own)
        found = []
        for index, group in enumerate(groups):
            contrast = SEPARATORS[0].search(self.string, group[-1].percent.end)
            reach = sum(not contrast or edge < contrast.start() for edge in edges[:-1])
            near = own[: max(reach, index + 1)]
            setting = self._inherited([*near, tail] if len(near) == len(own) else near, index)
            if (free := () if changed else self._free(groups, own, index)) and len(self.models) > 1:
                setting = {**setting, "model": frozenset(term.value for term in self.models)}
            for figure in group if setting.get("metric") or setting.get("attack") else ():
                span = self.sentence.span(figure.percent.start, figure.percent.end)
                doubt = self.doubt or self._stranger(setting, edges[index], edges[index + 1])
                found.append(Result(figure, setting, span, self.sentence, doubt=doubt, free=free))
        return [*found, *self._intervals(found)]

    def _metric(self, named: frozenset[Value], figure: Figure) -> frozenset[Value]:
        """Of several near a figure: a proof of anything is a proof, and else the one that follows at once is meant."""
        if "certified" in named:
            return frozenset(["certified"])
        after = (t for t in self.terms if t.facet == "metric" and 0 <= t.start - figure.percent.end <= 1)
        return frozenset(term.value for term in after) or named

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

    def _boundary(self, first: Figure, second: Figure) -> int:
        start, end = first.percent.end, second.percent.start
        closing = re.match(r" ?\)", self.string[start:end])
        if closing:  # "MixAT (53%) beats PGD-AT (45%)"
            return start + closing.end()
        found = (pattern.search(self.string, start, end) for pattern in SEPARATORS)
        return next((match.start() for match in found if match), start)

    def _model(self, group: list[Figure], left: int, right: int) -> frozenset[Value]:
        start, end = group[0].percent.start, group[-1].percent.end
        for term in self.models:
            if (end <= term.start and OWNER_AFTER.fullmatch(self.string[end : term.start])) or (
                term.end <= start
                and re.fullmatch(r"(?: ?\[cite\])?(?: ?\(|['’]s |: )", self.string[term.end : start])
            ):
                return frozenset([term.value])
        near = [term for term in self.models if left <= term.start < right and not self.is_rival(term)]
        known = [term for term in near if term not in self._unknown] or near
        known = [term for term in known if term.value != "baseline"] or known
        clause = max((found.end() for found in NEW_CLAUSE.all(self.string[:start])), default=0)
        earlier = [term for term in known if term.start < start]
        return frozenset(term.value for term in [t for t in earlier if t.start >= clause] or earlier or known)

    def is_change(self, first: tuple[int, int], second: tuple[int, int]) -> bool:
        """Whether these two spans stand as "from A to B"."""
        return bool(
            FROM.search(self.string, max(0, first[0] - 10), first[0])
            and TO.fullmatch(self.string[first[1] : second[0]])
        )

    def _from_and_to(self, groups: list[list[Figure]], own: list[dict[Facet, frozenset[Value]]]) -> bool:
        """ "From FGSM to PGD it falls from 40% to 31%": the two ends pair off."""
        if len(groups) != 2 or not self.is_change(groups[0][0].percent[2:], groups[1][0].percent[2:]):
            return False
        for facet in ("attack", "bound"):
            for ends in pairwise(term for term in self.terms if term.facet == facet):
                if self.is_change(ends[0][2:], ends[1][2:]):
                    for stated, term in zip(own, ends, strict=True):
                        stated[term.facet] = frozenset([term.value])
                    if facet == "attack":
                        own[0].pop("steps", None)  # they may be those of either
                    return True
        return False

    def _distribute(self, groups: list[list[Figure]], own: list[dict[Facet, frozenset[Value]]]) -> None:
        """ "A and B reach 1% and 2%": a list of figures pairs off, in order, with a list of terms as long."""
        spans = [(group[0].percent.start, group[-1].percent.end) for group in groups]
        for run in (run for run in self._lists(spans) if len(run) > 1):
            shared: dict[Facet, frozenset[Value]] = {}
            for index in run:
                shared |= {
                    facet: values | shared.get(facet, frozenset()) for facet, values in own[index].items()
                }
            for index in run:
                own[index] = dict(shared)
            paired = False
            for facet in ("model", "attack", "steps", "bound", "norm", "dataset", "metric"):
                terms = [t for t in (self.models if facet == "model" else self.terms) if t.facet == facet]
                lists = [
                    found for found in self._lists([t[2:] for t in terms], gap=True) if len(found) == len(run)
                ]
                for index, at in zip(run, lists[0], strict=True) if len(lists) == 1 else ():
                    own[index][terms[at].facet], paired = frozenset([terms[at].value]), True
            if not paired:  # "(53% vs. 45%)"
                for index in run:
                    own[index]["model"] = (
                        frozenset(term.value for term in self.models) if len(self.models) > 1 else frozenset()
                    )

    def _lists(self, spans: list[tuple[int, int]], *, gap: bool = False) -> list[list[int]]:
        """The indices, grouped where only commas, "and" or slashes stand between. With `gap`, a word or two may."""
        runs: list[list[int]] = []
        for index, (start, _) in enumerate(spans):
            between = self.string[spans[index - 1][1] : start] if index else ""
            if gap:
                between = re.sub(r"^(?:-\d+| ?\[cite\]| accuracy)|(?:ε ?= ?|under |on |at )$", "", between)
            if index and LISTED.fullmatch(between):
                runs[-1].append(index)
            else:
                runs.append([index])
        return runs

    def _inherited(self, own: list[dict[Facet, frozenset[Value]]], index: int) -> Setting:
        """What a figure's own words leave open is as for the figure before it, or else the one after."""
        setting: dict[Facet, frozenset[Value]] = {}
        for other in (*reversed(own[index + 1 :]), *own[:index]):
            setting |= other
        setting.pop("model", None)
        earlier = [other["model"] for other in own[:index] if other.get("model")]
        if own[index].get("attack", frozenset()) - {ATTACKED}:
            setting.pop("steps", None)  # those of another attack
        elif (
            own[index].get("attack")
            and setting.get("attack", frozenset([CLEAN])) != {CLEAN}
            and own[index].get("metric", frozenset()) != {"accuracy"}
        ):
            own[index]["attack"] = setting["attack"]
        setting = {"model": earlier[0] if earlier else self.subject, **setting, **own[index]}
        if (
            own[index].get("bound")
            and not own[index].get("attack")
            and setting.get("attack", frozenset()) == {CLEAN}
        ):
            del setting["attack"]  # "from 90% on clean images to 5% at ε = 8/255"
        if not setting.get("attack") and (
            setting.get("bound")
            or setting.get("norm")
            or setting.get("metric", frozenset()) in ({"success"}, {"certified"})
        ):
            setting["attack"] = frozenset([ATTACKED])
        attacks = setting.get("attack", frozenset()) - {CLEAN}
        if attacks in ({"fgsm"}, {WORST}) or (len(attacks) > 1 and "fgsm" in attacks):
            setting.pop("steps", None)  # those of another attack
        if setting.get("attack", frozenset()) == {CLEAN}:
            setting = {facet: values for facet, values in setting.items() if facet not in OF_THE_ATTACK}
        return setting

    def _free(
        self, groups: list[list[Figure]], own: list[dict[Facet, frozenset[Value]]], index: int
    ) -> tuple[Facet, ...]:
        """A figure that another is set against differs from it in something that the sentence need not say."""
        start, end = groups[index][0].percent.start, groups[index][-1].percent.end
        if len(groups) < 2 or not RIVAL_FIGURE.search(self.string, max(0, start - 25), start):
            return ()
        if any(end <= t.start and OWNER_AFTER.fullmatch(self.string[end : t.start]) for t in self.models):
            return ()
        bounds = {setting.get("bound") for setting in own} - {None}
        if len(bounds) > 1:
            return ()
        same_model = FALLS.search(self.string, 0, start) or len(self.models) > 1
        return ("attack", "bound") if same_model else ("model", "attack", "bound")

    def _stranger(self, setting: Setting, left: int, right: int) -> str:
        names = [
            t
            for t in self._unknown
            if t.start < right and not self.is_rival(t) and t.value not in setting["model"]
        ]
        names = [t for t in names if t.start >= left or not left or t.start < self._figures[0].percent.start]
        return (
            f'"{self.string[names[0].start : names[0].end]}" may point to another experiment' if names else ""
        )

    def _intervals(self, results: list[Result]) -> list[Result]:
        found = []
        for match in INTERVAL.all(self.string):
            if any(each.start() < match.end() <= each.end() for each in self.differences):
                continue  # the interval of a difference
            earlier = [result for result in results if result.figure.percent.start < match.start("low")]
            setting = earlier[-1].setting if earlier else {**setting_of(self.terms), "model": self.subject}
            scale = (
                100
                if parse(match["high"])[0].value <= 1 and "%" not in self.string[match.start("low") :][:20]
                else 1
            )
            for end in ("low", "high") if setting.get("metric", frozenset()) == {"accuracy"} else ():
                figure = Figure(parse(match[end], match.start(end))[0].scaled(scale))
                bounded: Setting = {**setting, "metric": frozenset([f"interval's {end} end"])}
                found.append(
                    Result(
                        figure, bounded, self.sentence.span(*match.span(end)), self.sentence, doubt=self.doubt
                    )
                )
        return found
