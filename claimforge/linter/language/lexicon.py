"""The vocabularies in `words/`, as one table from phrases to concepts.

A concept is a TOML key. Its phrases are separated by commas. In a phrase, `a/b` means either word, and
`word+` stands for its regular inflections too. A phrase under IDIOM hides the concepts of its own words.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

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


class Node:
    """The phrases that start with some words. Most are never met, so a node is unfolded when it first is."""

    def __init__(self) -> None:
        self.pending: list[tuple[list[str], list[str]]] = []  # concepts, and the rest of their phrase
        self.concepts: set[str] = set()

    @cached_property
    def following(self) -> dict[str, "Node"]:
        nodes: dict[str, Node] = defaultdict(Node)
        for concepts, (slot, *rest) in self.pending:
            for form in (form for word in slot.split("/") for form in _inflections(word)):
                if rest:
                    nodes[form].pending.append((concepts, rest))
                else:
                    nodes[form].concepts.update(concepts)
        return nodes


@cache
def _tree() -> Node:
    root = Node()
    for path in (Path(__file__).parent / "words").glob("*.toml"):
        for key, entries in tomllib.loads(path.read_text(encoding="utf-8")).items():
            root.pending += [(key.split("-"), entry.split()) for entry in entries.split(",")]
    return root


def tag(words: list[str]) -> dict[str, list[Range]]:
    """Where each concept occurs, in order. Every word is also a concept of its own."""
    first_words, count = _tree().following, len(words)
    found: dict[str, list[Range]] = {}
    hidden_until = 0
    for start, word in enumerate(words):
        if start < hidden_until:
            continue
        node, end = first_words.get(word), start + 1
        here: list[tuple[Iterable[str], Range]] = [((word,), (start, end))]
        while node:
            if "IDIOM" in node.concepts:
                here, hidden_until = [], end
            here.append((node.concepts, (start, end)))
            node = node.following.get(words[end]) if node.pending and end < count else None
            end += 1
        for names, place in here:
            for name in names:
                found.setdefault(name, []).append(place)
    return found
