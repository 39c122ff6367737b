"""The Go servers: an adapter for each, and the routes that they take through the benchmark's jobs.

A route is a function that has the name of its job's check. The type of its first parameter says which peers can take
it. It is the cheapest route that we found for a well-informed model, which knows only what the request gives and what
it has read. Where there is doubt, the peer is favoured:

- Its model decodes base64, counts and compares without a mistake, and has room for any result.
- It knows how much of a log to ask for, and stops a search at the first hit.
- It never pays for polling. While Gitea or CI is at work, its time runs, but only the call that succeeds counts.
- A workaround counts if it passes the job's check, even if it leaves more commits or pull requests behind.
"""

from collections.abc import Callable
from typing import Any, get_type_hints

from bench.peers import harder, lead, maintainer, team, ten
from bench.peers.adapter import Adapter

Route = Callable[[Any, Any], object]

NO_ROUTE = {
    12: "Neither searches code or history, so finding the file means reading up to 1,500 of them.",
    16: "Neither can make a merge commit that holds a resolution.",
    20: "Neither searches code, so it means reading all 1,700 files.",
    36: "Neither can rebase a branch.",
    38: "Gitea's server has no dependencies, and forgejo-mcp cannot create the milestone.",
    44: "Neither lists a repository's collaborators or a team's members.",
    48: "Neither has tools for packages or artifacts.",
    49: "Neither creates a repository from a template.",
    50: "Neither lists or removes a repository's collaborators.",
    52: "Neither resolves a thread.",
    56: "Neither reads Woodpecker.",
    57: "Neither can rebase the upper pull requests, and without that the squashes lose a change or conflict.",
    67: "Neither has tools for boards.",
}
"""Why no peer finishes a job, by its number."""


def route_for(adapter: type[Adapter], name: str) -> Route | None:
    """Return a peer's route through the job whose check has this name, if it has one."""
    if adapter.only_for and name not in adapter.only_for:
        return None
    for module in (ten, harder, team, maintainer, lead):
        if route := getattr(module, name, None):
            return route if issubclass(adapter, get_type_hints(route)["peer"]) else None
    return None
