"""The vocabularies in `words/`, as one table from phrases to concepts.

A concept is a TOML key. Its phrases are separated by commas. In a phrase, `a/b` means either word, and
`word+` stands for its regular inflections too. A phrase under IDIOM hides the concepts of its own words.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

Phrase = tuple[str, ...]
Range = tuple[int, int]  # of words, the end excluded

SHORT_VOWEL = re.compile(r"[^aeiou][aeiou][bdglmnprt]$")


def _inflections(word: str) -> list[str]:
    """More forms than English has: the spare ones are never met."""
    if word == "+" or not word.endswith("+"):
        return [word]
    word = word[:-1]
    stems = [word.removesuffix("e"), *([word + word[-1]] if SHORT_VOWEL.search(word) else [])]
    forms = [word, word + "s", *(stem + ending for stem in stems for ending in ("ed", "ing"))]
    if word.endswith(("s", "sh", "ch", "x", "o")):
        forms.append(word + "es")
    if word.endswith("y"):
        forms += [word[:-1] + "ies", word[:-1] + "ied"]
    return forms


def _phrases(entry: str) -> Iterator[Phrase]:
    return product(
        *([form for word in slot.split("/") for form in _inflections(word)] for slot in entry.split())
    )


@cache
def _table() -> tuple[dict[Phrase, set[str]], set[Phrase]]:
    concepts: dict[Phrase, set[str]] = defaultdict(set)
    for path in (Path(__file__).parent / "words").glob("*.toml"):
        for concept, entries in tomllib.loads(path.read_text(encoding="utf-8")).items():
            for entry in filter(str.strip, entries.split(",")):
                for phrase in _phrases(entry):
                    concepts[phrase].update(concept.split("-"))
    return dict(concepts), {phrase[:length] for phrase in concepts for length in range(1, len(phrase))}


def tag(words: list[str]) -> dict[str, list[Range]]:
    """Where each concept occurs, in order. Every word is also a concept of its own."""
    concepts, prefixes = _table()
    found: dict[str, list[Range]] = {}
    hidden_until = 0
    for start, word in enumerate(words):
        if start < hidden_until:
            continue
        here, phrase = [({word}, start + 1)], tuple(words[start : start + 1])
        while True:
            if names := concepts.get(phrase):
                if "IDIOM" in names:
                    here, hidden_until = [], start + len(phrase)
                here.append((names, start + len(phrase)))
            if phrase not in prefixes or start + len(phrase) == len(words):
                break
            phrase = (*phrase, words[start + len(phrase)])
        for names, end in here:
            for name in names:
                found.setdefault(name, []).append((start, end))
    return found
