"""What makes a function a tool."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, get_args, get_origin

from pydantic import Field

from gitea_mcp_py.gitea.links import GIVEN_BY, LinkKind
from gitea_mcp_py.gitea.policy.operations import ANY, SCOPES, Rule
from gitea_mcp_py.output.report import Picture, Report
from gitea_mcp_py.toolkit.schema import MAY_BE_LINK, object_schema, without_marks

Result = str | Report | Picture
CursorText = Annotated[str, Field(description="From Next:")]
Function = Callable[..., Awaitable[Result]]


class Effect(Enum):
    READS = auto()
    ADDS = auto()
    CHANGES = auto()
    """It can replace or remove what was there."""


class Takes:
    """The kinds of pasted link that a tool takes. `number="pull_number"` puts a link's number into that argument."""

    def __init__(self, *kinds: LinkKind, **renamed: str) -> None:
        self.kinds = kinds
        self.renamed = renamed

    @property
    def arguments(self) -> set[str]:
        """Those that a link may stand in for."""
        given = {name for kind in self.kinds for name in GIVEN_BY.get(kind, ())}
        return {self.renamed.get(name, name) for name in given}


@dataclass(frozen=True)
class Tool:
    run: Function
    title: str
    scope: str | None
    effect: Effect
    replaces: Sequence[Rule]
    links: Takes
    token_scopes: Sequence[str]

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def description(self) -> str:
        return " ".join((self.run.__doc__ or "").split())

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Its own, and `cursor` if it returns a Report."""
        signature = inspect.signature(self.run, eval_str=True)
        parameters = dict(list(signature.parameters.items())[1:])
        if Report in (signature.return_annotation, *get_args(signature.return_annotation)):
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
        names = [name for name, schema in self.schema["properties"].items() if schema.get(MAY_BE_LINK)]
        return sorted(names, key=lambda name: name != "repo")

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
    scope: str | None,
    effect: Effect = Effect.READS,
    replaces: Sequence[str] = (),
    links: Takes | None = None,
    token_scopes: Sequence[str] = (),
) -> Callable[[Function], Tool]:
    """Declares a tool. Its function takes a Call, then the arguments; the model sees its name, docstring and hints.

    `scope` is one of GITEA_SCOPES, or None for all. `replaces` lists the API operations for which search_api points
    here, such as "POST PATCH R/labels/**". Whatever could not be offered as it is written fails at import.
    """

    def declare(function: Function) -> Tool:
        operations = [text.rpartition(" ") for text in replaces]
        rules = [Rule(methods=methods, paths=[path]) for methods, _, path in operations]
        declared = Tool(function, title, scope, effect, rules, links or Takes(), token_scopes)
        _ = declared.schema  # made now, so that a type without a schema fails at import
        for problem in _problems(declared):
            raise TypeError(f"{declared.name}: {problem}")
        return declared

    return declare


def _problems(declared: Tool) -> Iterator[str]:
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
    if declared.scope not in (None, *SCOPES):
        yield f"the scope must be one of {', '.join(SCOPES)}."
    if not all(rule.methods and set(rule.methods.split()) <= set(ANY.split()) for rule in declared.replaces):
        yield 'each entry of `replaces` is methods and a path, such as "GET R/milestones".'
    yield from _problems_with_links(declared)


def _problems_with_links(declared: Tool) -> Iterator[str]:
    links = declared.links
    if not isinstance(links, Takes):
        yield "`links` is Takes(...), around the kinds of link."
    for name in declared.links.renamed.values():
        if name not in declared.schema["properties"]:
            yield f"`links` names the argument {name}, which it does not have."
    for kind in links.kinds if set(links.kinds) != set(LinkKind) else ():
        names = [links.renamed.get(name, name) for name in GIVEN_BY.get(kind, ())]
        if names and not any(name in declared.parameters for name in names):
            yield f'a link to {kind.value[0]} gives `{names[0]}`, which it lacks. Add {names[0]}="yours" to Takes.'
    if declared.links.kinds and "repo" not in declared.schema["properties"]:
        yield "a link comes as `repo`, which it does not have."
