"""What makes a function a tool."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, get_args

from gitea_mcp_py.gitea.links import GIVEN_BY, LinkKind
from gitea_mcp_py.output.budget import Report
from gitea_mcp_py.toolkit.content import Picture
from gitea_mcp_py.toolkit.schema import object_schema

Result = str | Report | Picture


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
    """`run` takes a Call, then the tool's arguments. Its name, docstring and hints are what the model sees."""

    run: Callable[..., Awaitable[Result]]
    title: str
    scope: str | None
    effect: Effect = Effect.READS
    links: Takes = field(default_factory=Takes)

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
                "cursor", inspect.Parameter.KEYWORD_ONLY, default="", annotation=str
            )
        return parameters

    @cached_property
    def schema(self) -> dict[str, Any]:
        return object_schema(self.parameters.values(), self.name)

    @property
    def listed_schema(self) -> dict[str, Any]:
        """It does not require what a link can give."""
        schema = dict(self.schema)
        required = [name for name in schema.pop("required", ()) if name not in self.links.arguments]
        return {**schema, "required": required} if required else schema
