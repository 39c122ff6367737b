"""A package for each feature. Every function in them that is declared with @tool is a tool."""

import importlib
import pkgutil
from functools import cache

from gitea_mcp_py.toolkit.tool import Tool

# The order in which tools are listed. A feature that is not named comes before the last.
LISTING_ORDER = (
    "repos",
    "files",
    "search",
    "replace",
    "history",
    "issues",
    "comments",
    "pulls",
    "ci",
    "releases",
    "wiki",
    "attachments",
    "api",
)


@cache
def all_tools() -> tuple[Tool, ...]:
    """Import every feature, and return its tools in the order in which they are listed."""
    found: dict[str, Tool] = {}
    names = [module.name for module in pkgutil.walk_packages(__path__, f"{__name__}.")]
    for name in sorted(names, key=_listing_rank):
        for declared in vars(importlib.import_module(name)).values():
            if isinstance(declared, Tool) and found.setdefault(declared.name, declared) is not declared:
                raise TypeError(f"There are two tools named {declared.name}.")
    return tuple(found.values())


def _listing_rank(module: str) -> float:
    feature = module.removeprefix(f"{__name__}.").partition(".")[0]
    return LISTING_ORDER.index(feature) if feature in LISTING_ORDER else len(LISTING_ORDER) - 1.5
