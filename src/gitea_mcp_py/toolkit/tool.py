"""The @tool decorator, and the checks that a tool's declaration must pass."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, get_args, get_origin

from pydantic import Field

from gitea_mcp_py.gitea.addresses import ARGUMENTS_BY_LINK_KIND, LinkKind
from gitea_mcp_py.gitea.policy.operations import ANY, TOOLSETS, Rule
from gitea_mcp_py.output.report import Picture, Report
from gitea_mcp_py.toolkit.schema import MAY_BE_LINK, object_schema, without_marks

Result = str | Report | Picture
CursorText = Annotated[str, Field(description="From Next:")]
Function = Callable[..., Awaitable[Result]]


class Effect(Enum):
    READS = auto()
    ADDS = auto()
    CHANGES = auto()
    """The tool can replace or remove something."""


class Takes:
    """The kinds of pasted link that a tool accepts. `number="pull_number"` puts a link's number into that argument."""

    def __init__(self, *kinds: LinkKind, **renamed: str) -> None:
        self.kinds = kinds
        self.renamed = renamed

    @property
    def arguments(self) -> set[str]:
        """Return the arguments that a link can fill in."""
        given = {name for kind in self.kinds for name in ARGUMENTS_BY_LINK_KIND.get(kind, ())}
        return {self.renamed.get(name, name) for name in given}


@dataclass(frozen=True)
class Tool:
    run: Function
    title: str
    toolset: str | None
    effect: Effect
    replaces: Sequence[Rule]
    links: Takes
    is_batch: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def description(self) -> str:
        return " ".join((self.run.__doc__ or "").split())

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Return the function's parameters after `call`, and `cursor` if a Next line may need one."""
        signature = inspect.signature(self.run, eval_str=True)
        parameters = dict(list(signature.parameters.items())[1:])
        if self.is_batch or Report in (signature.return_annotation, *get_args(signature.return_annotation)):
            parameters["cursor"] = inspect.Parameter(
                "cursor", inspect.Parameter.KEYWORD_ONLY, default="", annotation=CursorText
            )
        return parameters

    @cached_property
    def schema(self) -> dict[str, Any]:
        return object_schema(self.parameters.values(), self.name)

    @property
    def link_parameters(self) -> list[str]:
        """Return the parameters into which a link may be pasted, with `repo` first."""
        return sorted(self.marked(MAY_BE_LINK), key=lambda name: name != "repo")

    def marked(self, keyword: str) -> list[str]:
        """Return the parameters whose type has this mark."""
        return [name for name, schema in self.schema["properties"].items() if schema.get(keyword)]

    @property
    def listed_schema(self) -> dict[str, Any]:
        """Return the schema for the tool list. It does not require an argument that a link can give."""
        schema: dict[str, Any] = without_marks(self.schema)
        required = [name for name in schema.pop("required", ()) if name not in self.links.arguments]
        if required:
            schema["required"] = required
        return schema


def tool(
    *,
    title: str,
    toolset: str | None,
    effect: Effect = Effect.READS,
    replaces: Sequence[str] = (),
    links: Takes | None = None,
    is_batch: bool = False,
) -> Callable[[Function], Tool]:
    """Declare a tool. Its function takes a Call and then the arguments. The model sees its name, docstring and types.

    `toolset` is one of those in GITEA_SCOPES, or None for all. `replaces` lists the API operations for which search_api
    points to this tool, such as "POST PATCH R/labels/**".
    `is_batch` marks a tool that writes many things, and may leave some for another call.
    A declaration that cannot be offered raises TypeError at import.
    """

    def declare(function: Function) -> Tool:
        operations = [text.rpartition(" ") for text in replaces]
        rules = [Rule(methods=methods, paths=[path]) for methods, _, path in operations]
        declared = Tool(function, title, toolset, effect, rules, links or Takes(), is_batch)
        _ = declared.schema  # made now, so that a type without a schema fails at import
        for problem in _find_problems(declared):
            raise TypeError(f"{declared.name}: {problem}")
        return declared

    return declare


def _find_problems(declared: Tool) -> Iterator[str]:
    """Yield a message for each mistake in a tool's declaration."""
    own = inspect.signature(declared.run)
    if not inspect.iscoroutinefunction(declared.run) or next(iter(own.parameters), "") != "call":
        yield "a tool is an async function whose first parameter is `call: Call`."
    returned = inspect.signature(declared.run, eval_str=True).return_annotation
    if not set(get_args(returned) or [returned]) <= set(get_args(Result)) or get_origin(returned) is list:
        yield "say what it returns: str, Report, or Report | Picture."
    if "cursor" in own.parameters:
        yield "`cursor` is added for you. Read the position with call.resume."
    if not declared.description:
        yield "its docstring is the description that the model sees, so it needs one."
    if declared.toolset not in (None, *TOOLSETS):
        yield f"the toolset must be one of {', '.join(TOOLSETS)}."
    if not all(rule.methods and set(rule.methods.split()) <= set(ANY.split()) for rule in declared.replaces):
        yield 'each entry of `replaces` is methods and a path, such as "GET R/milestones".'
    yield from _find_link_problems(declared)


def _find_link_problems(declared: Tool) -> Iterator[str]:
    links = declared.links
    if not isinstance(links, Takes):
        yield "`links` is Takes(...), around the kinds of link."
    for name in declared.links.renamed.values():
        if name not in declared.schema["properties"]:
            yield f"`links` names the argument {name}, which it does not have."
    for kind in links.kinds if set(links.kinds) != set(LinkKind) else ():
        names = [links.renamed.get(name, name) for name in ARGUMENTS_BY_LINK_KIND.get(kind, ())]
        if names and not any(name in declared.parameters for name in names):
            yield f'a link to {kind.value[0]} gives `{names[0]}`, which it lacks. Add {names[0]}="yours" to Takes.'
    if declared.links.kinds and "repo" not in declared.schema["properties"]:
        yield "a link comes as `repo`, which it does not have."
