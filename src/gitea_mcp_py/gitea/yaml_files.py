"""The one YAML loader, for the files that configure Gitea: workflows, actions and templates."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

MAX_NESTING = 100
MERGE_KEY = "<<"
# What libyaml rejects although Gitea 1.25 or 1.27 may accept it: the start of its message, and a pattern for the line.
STRICTER_THAN_GITEA = [
    ("while parsing a quoted scalar found unknown escape", r"\\'"),
    ("while scanning a plain scalar found unexpected ':'", ""),  # {push:}
    ("while scanning an anchor", r"&[^\s&]"),  # &node.js
    ("while scanning a tag did not find expected whitespace", r"!\S*\["),  # !list[0]
    ("while scanning for the next token", r"^\s*(#|$)"),  # a tab near a comment
    ("", "\ufeff"),
]


class Mistake(NamedTuple):
    line: int
    text: str
    is_certain: bool = True
    """False if the file cannot be read here, but the server may read it."""

    def __str__(self) -> str:
        return f"Line {self.line}: {self.text}"


class Document(NamedTuple):
    content: Any
    """Dicts, lists and strings. Every scalar is kept as text, since YAML would read the key `on` as True."""
    node: Any = None
    """The same as a tree of PyYAML's nodes, which know their lines."""
    mistake: Mistake | None = None


def load_yaml(source: bytes) -> Document:
    """Load the first document of a file, as Gitea does. Its parser began as a port of this one, libyaml."""
    import yaml  # slow to load, and few calls need it

    try:
        return _compose(yaml.parse(source, yaml.CBaseLoader))
    except yaml.MarkedYAMLError as error:
        return Document(None, mistake=_syntax_mistake(error, source))
    except yaml.reader.ReaderError as error:
        may_be_in_later_document = re.search(rb"\n(---|\.\.\.)\s", source[: error.position])
        line = source.count(b"\n", 0, error.position) + 1
        return Document(None, mistake=Mistake(line, "it is not valid text", not may_be_in_later_document))


def as_mapping(value: object) -> dict[str, Any]:
    """Return a loaded value if it is a mapping, with the keys that `<<` merges into it. Anything else is empty."""
    if not isinstance(value, dict):
        return {}
    merged: dict[str, Any] = {}
    for other in reversed(as_list(value.get(MERGE_KEY))):
        merged |= other if isinstance(other, dict) else {}
    return {key: item for key, item in (merged | value).items() if key != MERGE_KEY}


def as_list(value: object) -> list[Any]:
    """Return a loaded value as a list. A file may give a single item without brackets."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _syntax_mistake(error: Any, source: bytes) -> Mistake:
    number, problem = error.problem_mark.line, error.problem
    line = "".join(source.decode("utf-8-sig", "replace").split("\n")[number : number + 1])
    message = f"{error.context} {problem}"
    may_pass = any(message.startswith(start) and re.search(pattern, line) for start, pattern in STRICTER_THAN_GITEA)
    if error.context_mark and error.context_mark.line < number:
        problem += f", in what starts at line {error.context_mark.line + 1}"
    return Mistake(number + 1, problem, not may_pass)


def _compose(events: Iterable[Any]) -> Document:
    """Build the first document from the parser's events.

    Unlike PyYAML, Gitea lets an anchor be defined again or be used within itself, and lets a key be a mapping.
    """
    import yaml

    anchors: dict[str | None, Document] = {}
    unfinished: list[tuple[Any, list[Document]]] = []
    for event in events:
        mark = event.start_mark
        if isinstance(event, yaml.CollectionStartEvent):
            if len(unfinished) == MAX_NESTING:
                is_list = isinstance(unfinished[0][0], yaml.SequenceStartEvent)  # which no file of Gitea's may be
                return Document(None, mistake=Mistake(mark.line + 1, "it is nested too deeply", is_list))
            unfinished.append((event, []))
            # Within itself, an anchor stands for an empty value, so that the result has no cycle.
            anchors[event.anchor] = Document("", yaml.ScalarNode("", "", mark))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            start, items = unfinished.pop()
            part = anchors[start.anchor] = _collection(start, items)
        elif isinstance(event, yaml.ScalarEvent):
            part = anchors[event.anchor] = Document(event.value, yaml.ScalarNode("", event.value, mark))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                return Document(None, mistake=Mistake(mark.line + 1, "found undefined alias"))
            part = anchors[event.anchor]
        else:
            continue
        if not unfinished:
            return part
        unfinished[-1][1].append(part)
    return Document(None)


def _collection(start: Any, items: list[Document]) -> Document:
    """Build a list, or a mapping from keys and values in turn."""
    import yaml

    mark = start.start_mark
    if isinstance(start, yaml.SequenceStartEvent):
        node = yaml.SequenceNode("", [item.node for item in items], mark)
        return Document([item.content for item in items], node)
    pairs = list(zip(items[::2], items[1::2], strict=True))
    content = {key.content: value.content for key, value in pairs if isinstance(key.content, str)}
    return Document(content, yaml.MappingNode("", [(key.node, value.node) for key, value in pairs], mark))
