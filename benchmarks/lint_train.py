"""Fits the linter's classifier, and writes its weights into the package.

    python benchmarks/lint_train.py

Run it after changing the vocabularies or lint_sentences/. A model wrote and labelled those sentences.
"""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from lint_passages import PASSING, read_passages
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from claimforge.linter.document import Source
from claimforge.linter.language.draft import Draft
from claimforge.linter.language.hunch import WEIGHTS, features, scale
from claimforge.linter.readers import read_source
from claimforge.linter.rules import VERDICTS

# Topic, proof and quotation are settled by rules, from more than the one sentence.
NOT_VERDICTS = PASSING - {"unrelated-sense", "certified-with-proof", "code-or-quote"}
OPENINGS = (
    *(
        "We conclude that",
        "Our results show that",
        "We find that",
        "In this paper we demonstrate that",
        "Overall,",
    ),
    *(
        "The experiments confirm that",
        "In summary,",
        "As the table shows,",
        "Moreover,",
        "On both datasets,",
        "Finally,",
    ),
)
SMALLEST_WEIGHT = 0.03


def examples() -> Iterator[tuple[set[str], bool]]:
    """Each passage as written, and again behind an opening that must not change the answer."""
    openings = cycle(OPENINGS)
    for path in sorted(Path(__file__).with_name("lint_sentences").glob("*.txt")):
        for passage in read_passages(path):
            is_verdict = passage["category"] in (rule.name for rule in VERDICTS)
            if not is_verdict and passage["category"] not in NOT_VERDICTS:
                continue
            text = passage["text"]
            for variant in (text, f"{next(openings)} {text}")[: 1 + text.endswith(".")]:
                statements = Draft(read_source(Source("", variant), passage["format"])).statements
                # In a passage of several sentences, the verdict comes last.
                yield from ((features(each), is_verdict) for each in statements[-1 if is_verdict else 0 :])


def train() -> dict[str, int]:
    rows, labels = zip(*examples(), strict=True)
    seen = Counter(feature for row in rows for feature in row)
    vectorizer = DictVectorizer()
    table = vectorizer.fit_transform(
        [{feature: scale(row) for feature in row if seen[feature] > 2} for row in rows]
    )
    model = LogisticRegression(C=0.3, fit_intercept=False, class_weight="balanced", max_iter=1000).fit(
        table, labels
    )
    print(f"{len(rows)} sentences, {sum(labels)} of them verdicts")
    pairs = zip(vectorizer.feature_names_, model.coef_[0], strict=True)
    return {name: round(1000 * weight) for name, weight in pairs if abs(weight) >= SMALLEST_WEIGHT}


if __name__ == "__main__":
    WEIGHTS.write_text(
        json.dumps(train(), ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8"
    )
