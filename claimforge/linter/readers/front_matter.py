"""YAML at the top of a Markdown file: its title and abstract, and the results of a model card."""

from collections.abc import Iterator

import yaml

from claimforge.linter.document import Document, Kind, Source, Text

PROSE: dict[str, Kind] = {"title": "heading", "abstract": "prose", "description": "prose", "summary": "prose"}
MAX_ITEMS = 100  # of each list, since YAML's aliases can repeat one without end


def add_front_matter(document: Document, start: int, end: int) -> bool:
    """False if the text between these offsets is no YAML mapping."""
    source = document.sources[0]
    try:
        root = yaml.compose(source.text[start:end], yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return False

    def text(node: yaml.Node | None) -> Text:
        if not isinstance(node, yaml.ScalarNode):
            return Text(source)
        first = start + node.start_mark.index + bool(node.style)
        return Text(
            source, source.text[first : start + node.end_mark.index - (node.style in ("'", '"'))], first
        )

    for key, kind in PROSE.items():
        document.add(kind, text(_field(root, key)))
    rows = [
        [
            text(_field(model, "name")),
            text(_field(_field(result, "dataset"), "name")),
            text(label),
            text(_field(metric, "value")),
        ]
        for model in _items(root, "model-index")
        for result in _items(model, "results")
        for metric in _items(result, "metrics")
        if (label := _field(metric, "name") or _field(metric, "type"))
    ]
    if rows:
        header = [Text(Source("", word), word) for word in ("Model", "Data set", "Metric", "Value")]
        document.add_table([header, *rows], Text(source))
    return isinstance(root, yaml.MappingNode)


def _field(node: yaml.Node | None, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in pairs if key.value == name), None)


def _items(node: yaml.Node | None, name: str) -> Iterator[yaml.Node]:
    found = _field(node, name)
    yield from found.value[:MAX_ITEMS] if isinstance(found, yaml.SequenceNode) else ()
