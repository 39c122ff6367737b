"""Whether Gitea could parse a workflow file. If not, it starts no run and tells nobody."""

from collections.abc import Iterator
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import one_line, quoted
from gitea_mcp_py.tools.ci.workflow_files import WORKFLOW_FOLDERS

DEEPEST = 100
Problem = tuple[int, str]
"""A line, counted from 0, and what is wrong there."""


def check_workflow(path: str, source: bytes) -> None:
    """Any other file passes."""
    if not (path.endswith((".yml", ".yaml")) and path.startswith(tuple(f"{folder}/" for folder in WORKFLOW_FOLDERS))):
        return
    for line, problem in _problems(source):
        raise Failure(
            Code.INVALID,
            f"Gitea could not parse {one_line(path)}, so nothing was committed. Line {line + 1}: {problem}.",
        )


def _problems(source: bytes) -> Iterator[Problem]:
    import yaml  # slow to load, and few calls need it

    # Gitea's parser is a port of this one, libyaml. Its composer recurses, so the depth is checked first.
    try:
        depth = 0
        for event in yaml.parse(source, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST:
                yield event.start_mark.line if event.start_mark else 0, "it is nested too deeply"
        top = next(yaml.compose_all(source, yaml.CBaseLoader), None)
    except yaml.YAMLError as error:
        mark, context = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
        within = f", in what starts at line {context.line + 1}" if context and mark and context.line < mark.line else ""
        yield mark.line if mark else 0, f"{getattr(error, 'problem', None) or 'it is not valid text'}{within}"
        return
    if top:
        yield from _in_workflow(top)


def _in_workflow(top: Any) -> Iterator[Problem]:
    yield from _as_mapping(top, "the file")
    jobs = _value(top, "jobs")
    yield from _as_mapping(jobs, "jobs")
    for name, job in jobs.value if _is(jobs, "mapping") else ():
        yield from _as_mapping(job, f"the job {quoted(name.value)}")
        steps = _value(job, "steps")
        if steps and steps.value and not _is(steps, "sequence"):
            yield steps.start_mark.line, "steps must be a list, each step after a dash"
        for step in steps.value if _is(steps, "sequence") else ():
            yield from _as_mapping(step, "a step")


def _as_mapping(node: Any, name: str) -> Iterator[Problem]:
    if node is None or node.value in ("", "~", "null"):
        return
    if not _is(node, "mapping"):
        yield node.start_mark.line, f"{name} must hold keys and values"
        return
    seen = set()
    for key, _ in node.value:
        if not _is(key, "scalar"):
            yield key.start_mark.line, "a key must be plain text"
        if key.value in seen:
            yield key.start_mark.line, f"the key {quoted(key.value)} is there twice"
        seen.add(key.value)


def _value(mapping: Any, key: str) -> Any:
    return (
        next((value for name, value in mapping.value if name.value == key), None) if _is(mapping, "mapping") else None
    )


def _is(node: Any, kind: str) -> bool:
    return type(node).__name__.lower() == f"{kind}node"
