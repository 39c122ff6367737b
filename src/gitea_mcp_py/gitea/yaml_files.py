"""The one YAML loader, for the files that configure Gitea: workflows, actions and templates."""

from typing import Any, NamedTuple

MAX_NESTING = 100
MERGE_KEY = "<<"


class Mistake(NamedTuple):
    line: int
    text: str

    def __str__(self) -> str:
        return f"Line {self.line}: {self.text}"


class Document(NamedTuple):
    content: Any
    """Dicts, lists and strings. Every scalar is kept as text, since YAML would read the key `on` as True."""
    node: Any = None
    """The same as a tree of PyYAML's nodes, which know their lines."""
    mistake: Mistake | None = None


def load_yaml(source: bytes) -> Document:
    """Load the first document of a file, as Gitea does. Its parser is a port of this one, libyaml."""
    import yaml  # slow to load, and few calls need it

    try:
        if too_deep := _check_depth(source):
            return Document(None, mistake=too_deep)
        top = next(yaml.compose_all(source, yaml.CBaseLoader), None)
        if top is None:
            return Document(None)
        return Document(yaml.constructor.BaseConstructor().construct_document(top), top)
    except yaml.YAMLError as error:
        mark, context = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
        problem = getattr(error, "problem", None) or "it is not valid text"
        if context and mark and context.line < mark.line:
            problem += f", in what starts at line {context.line + 1}"
        return Document(None, mistake=Mistake(mark.line + 1 if mark else 1, problem))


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


def _check_depth(source: bytes) -> Mistake | None:
    """Find nesting that would overflow the stack, since libyaml's composer recurses."""
    import yaml

    depth = 0
    for event in yaml.parse(source, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING:
            return Mistake(event.start_mark.line + 1 if event.start_mark else 1, "it is nested too deeply")
        if isinstance(event, yaml.DocumentEndEvent):
            break
    return None
