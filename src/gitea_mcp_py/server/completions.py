"""The values that a part of a resource's address can take."""

import asyncio
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from mcp.types import Completion, CompletionArgument, CompletionContext, PromptReference, ResourceTemplateReference

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.models import Branch, Issue, Repository, Tag
from gitea_mcp_py.gitea.trees import clean_path, list_folder
from gitea_mcp_py.server.adapter import GiteaServer
from gitea_mcp_py.toolkit.call import Call, Caller
from gitea_mcp_py.tools.wiki.pages import wiki_pages

COMPLETION_SECONDS = 10
MAX_READ = 200
MAX_OFFERED = 100


async def complete(
    server: GiteaServer,
    addresses: Collection[str],
    reference: PromptReference | ResourceTemplateReference,
    argument: CompletionArgument,
    context: CompletionContext | None,
) -> Completion | None:
    if not isinstance(reference, ResourceTemplateReference) or reference.uri not in addresses:
        return None
    if not re.search(rf"\W{re.escape(argument.name)}\}}", reference.uri):
        return None
    known = context.arguments if context and context.arguments else {}
    name = "pull" if "/pulls/" in reference.uri and argument.name == "number" else argument.name
    with suppress(Failure, TimeoutError):  # there is nobody to tell: the user just sees no suggestions
        async with asyncio.timeout(COMPLETION_SECONDS):
            call = Call.start(server.runner.app, Caller(server.token()))
            choices = await _matching_values(call, name, argument.value, known)
            return Completion.model_construct(values=[server.sanitise(choice) for choice in choices])
    return None


async def _matching_values(call: Call, name: str, typed: str, known: Mapping[str, str]) -> list[str]:
    values = dict.fromkeys(await _possible_values(call, name, typed, known))
    return [value for value in values if value.casefold().startswith(typed.casefold())][:MAX_OFFERED]


async def _possible_values(call: Call, name: str, typed: str, known: Mapping[str, str]) -> Iterable[str]:
    """Return the values that the part `name` of an address can take, given the parts that are `known`."""
    gitea, owner = call.gitea, known.get("owner", "")
    if name in ("owner", "repo"):
        return await _owners_or_repos(call, name, typed, owner)
    repo = await call.repo(f"{owner}/{known.get('repo', '')}")
    if name == "path":
        folder = clean_path(typed.rpartition("/")[0])
        entries = await list_folder(repo, (await repo.resolve(known.get("ref", ""))).sha, folder) or ()
        return (f"{folder}/{entry.marked_path}".lstrip("/") for entry in entries)
    if name == "ref":
        branches, tags = await gather(
            gitea.get_pages(Branch, repo.api / "branches", count=MAX_READ),
            gitea.get_pages(Tag, repo.api / "tags", count=MAX_READ),
        )
        return [branch.name for branch in branches.items] + [tag.name for tag in tags.items]
    if name == "title":
        return (page.title for page in await wiki_pages(call, repo))
    route = (repo.api / "issues").where(type="pulls" if name == "pull" else "issues")
    return (str(issue.number) for issue in (await gitea.get_pages(Issue, route, count=MAX_READ)).items)


async def _owners_or_repos(call: Call, name: str, typed: str, owner: str) -> Iterable[str]:
    route = (API / "repos" / "search").where(q=typed if name == "repo" else None, sort="updated", order="desc")
    batch = await call.gitea.get_pages(Repository, route, count=MAX_READ)
    names = [found.full_name.split("/") for found in batch.items]
    if name == "owner":
        return (found_owner for found_owner, _ in names)
    return (repo for found_owner, repo in names if owner.lower() in ("", found_owner.lower()))
