"""Fits the linter's classifier, and writes its weights into the package.

    python benchmarks/lint_train.py

Run it after changing the vocabularies or lint_sentences/. A model wrote and labelled those sentences.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from lint_passages import PASSING, read_passages
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from claimforge.linter.document import Source
from claimforge.linter.language.draft import Draft
from claimforge.linter.language.hunch import WEIGHTS, features
from claimforge.linter.readers import read_source
from claimforge.linter.rules import VERDICTS

# Topic, proof and quotation are settled by rules, from more than the one sentence.
NOT_VERDICTS = PASSING - {"unrelated-sense", "certified-with-proof", "code-or-quote"}
SMALLEST_WEIGHT = 0.02


def examples() -> Iterator[tuple[set[str], bool]]:
    for path in sorted(Path(__file__).with_name("lint_sentences").glob("*.txt")):
        for passage in read_passages(path):
            statements = Draft(read_source(Source("", passage["text"]), passage["format"])).statements
            if passage["category"] in (rule.name for rule in VERDICTS):
                yield features(statements[-1]), True  # in a longer passage, the verdict comes last
            elif passage["category"] in NOT_VERDICTS:
                yield from ((features(statement), False) for statement in statements)


def train() -> dict[str, int]:
    rows, labels = zip(*examples(), strict=True)
    seen = Counter(feature for row in rows for feature in row)
    vectorizer = DictVectorizer()
    table = vectorizer.fit_transform([{feature: 1 for feature in row if seen[feature] > 1} for row in rows])
    model = LogisticRegression(C=0.4, fit_intercept=False, class_weight="balanced", max_iter=1000).fit(
        table, labels
    )
    print(f"{len(rows)} sentences, {sum(labels)} of them verdicts")
    pairs = zip(vectorizer.feature_names_, model.coef_[0], strict=True)
    return {name: round(1000 * weight) for name, weight in pairs if abs(weight) >= SMALLEST_WEIGHT}


if __name__ == "__main__":
    WEIGHTS.write_text(
        json.dumps(train(), ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8"
    )
