"""Finds the mistakes for which Gitea ignores a workflow without telling anybody.

Only mistakes that are sure to be rejected belong here. For the others, `commit_files` checks whether a run starts.
"""

from collections.abc import Iterator
from typing import Any

from gitea_mcp_py.gitea.yaml_files import MERGE_KEY, Mistake
from gitea_mcp_py.output.words import quote_name

NULLS = ("", "~", "null", "Null", "NULL")

# The parts that Gitea decodes into typed fields. A dict is a mapping, in which "*" stands for any key, and a list is a
# sequence of its one item. Gitea passes the other parts on to the runner as they are.
TEXT = "text"
TEXTS = {"*": TEXT}
DEFAULTS = {"run": {"shell": TEXT, "working-directory": TEXT}}
STEP = {"with": TEXTS} | dict.fromkeys(("id", "name", "uses", "run", "shell", "working-directory"), TEXT)
JOB = {
    "name": TEXT,
    "uses": TEXT,
    "with": {},
    "steps": [STEP],
    "outputs": TEXTS,
    "strategy": {},
    "services": {},
    "defaults": DEFAULTS,
}
WORKFLOW = {"name": TEXT, "env": TEXTS, "defaults": DEFAULTS, "jobs": {"*": JOB}}


def find_wrong_shape(top: Any) -> Mistake | None:
    """Find a part that has the wrong type, such as `env` as a list, or a key that is there twice."""
    return next(_check_shape(top, WORKFLOW, "the file", set()), None)


def find_trigger_alias(top: Any) -> Mistake | None:
    for key, value in _key_value_nodes(top):
        if key.value == "on":
            return next(_find_aliases(key, value, depth=2), None)
    return None


def _check_shape(node: Any, shape: Any, name: str, seen: set[tuple[int, int]]) -> Iterator[Mistake]:
    """Check a node against its part of WORKFLOW. `seen` keeps aliases from multiplying the work."""
    if (id(node), id(shape)) in seen or (_node_kind(node) == "scalar" and node.value in NULLS):
        return
    seen.add((id(node), id(shape)))
    line = node.start_mark.line + 1
    if shape == TEXT:
        if _node_kind(node) != "scalar":
            yield Mistake(line, f"{name} must be text")
    elif isinstance(shape, list):
        if _node_kind(node) != "sequence":
            yield Mistake(line, f"{name} must be a list, each step after a dash")
            return
        for item in node.value:
            yield from _check_shape(item, shape[0], "a step", seen)
    elif _node_kind(node) != "mapping":
        yield Mistake(line, f"{name} must hold keys and values")
    else:
        yield from _check_mapping(node, shape, seen)


def _check_mapping(node: Any, shape: dict[str, Any], seen: set[tuple[int, int]]) -> Iterator[Mistake]:
    keys = set()
    for key, value in node.value:
        if key.value in keys:
            yield Mistake(key.start_mark.line + 1, f"the key {quote_name(key.value)} is there twice")
        keys.add(key.value)
        if key.value in shape:
            yield from _check_shape(value, shape[key.value], key.value, seen)
        elif "*" in shape and key.value != MERGE_KEY:
            yield from _check_shape(value, shape["*"], quote_name(key.value), seen)


def _find_aliases(key: Any, value: Any, depth: int) -> Iterator[Mistake]:
    """Find an alias as the value of `on`, of an event or of a filter. Its node starts before its own key does."""
    if value.start_mark.index < key.start_mark.index:
        yield Mistake(key.start_mark.line + 1, "an alias cannot be used under `on`. Repeat the value")
    elif depth:
        for inner_key, inner_value in _key_value_nodes(value):
            yield from _find_aliases(inner_key, inner_value, depth - 1)


def _key_value_nodes(node: Any) -> list[tuple[Any, Any]]:
    return list(node.value) if _node_kind(node) == "mapping" else []


def _node_kind(node: Any) -> str:
    return type(node).__name__.removesuffix("Node").lower()
