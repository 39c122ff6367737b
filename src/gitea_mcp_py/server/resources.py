"""The MCP resources, and completion for their addresses. Each resource is a tool's result under an address."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError
from mcp.types import Completion, CompletionArgument, CompletionContext, PromptReference, ResourceTemplateReference

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Branch, Issue, Repository, Tag
from gitea_mcp_py.gitea.trees import clean_path, list_folder
from gitea_mcp_py.output.report import Picture
from gitea_mcp_py.server.adapter import GiteaServer
from gitea_mcp_py.toolkit.call import Call, Caller
from gitea_mcp_py.tools.wiki.pages import wiki_pages

COMPLETION_SECONDS = 10
MAX_READ = 200
MAX_OFFERED = 100

REPOSITORY = "gitea://{owner}/{repo}"


def register_resources(server: GiteaServer) -> None:
    async def read(tool: str, **arguments: object) -> str:
        try:
            result = await server.run_tool(tool, arguments)
        except Failure as failure:
            error = ResourceNotFoundError if failure.code is Code.NOT_FOUND else ResourceError
            raise error(server.error_text(failure)) from None
        text = f"{result.caption}. get_file_contents shows it." if isinstance(result, Picture) else result
        return server.sanitise(text)

    async def me() -> str:
        """The user, the server and the current limits."""
        return await read("get_me")

    async def repository(owner: str, repo: str) -> str:
        """A repository at a glance."""
        return await read("get_repo", repo=f"{owner}/{repo}")

    async def file(owner: str, repo: str, path: str, ref: str = "") -> str:
        """A file as numbered lines, or a folder."""
        return await read("get_file_contents", repo=f"{owner}/{repo}", path=path, ref=ref)

    async def issue(owner: str, repo: str, number: str) -> str:
        """An issue with its discussion."""
        return await read("get_issue", repo=f"{owner}/{repo}", number=number)

    async def pull_request(owner: str, repo: str, number: str) -> str:
        """A pull request with its checks and reviews."""
        return await read("get_pull_request", repo=f"{owner}/{repo}", number=number)

    async def wiki_page(owner: str, repo: str, title: str) -> str:
        """A wiki page."""
        return await read("get_wiki_page", repo=f"{owner}/{repo}", title=title)

    resources: dict[str, tuple[str, Callable[..., Awaitable[str]]]] = {
        "gitea://me": ("get_me", me),
        REPOSITORY: ("get_repo", repository),
        REPOSITORY + "/file/{+path}{?ref}": ("get_file_contents", file),
        REPOSITORY + "/issues/{number}": ("get_issue", issue),
        REPOSITORY + "/pulls/{number}": ("get_pull_request", pull_request),
        REPOSITORY + "/wiki/{title}": ("get_wiki_page", wiki_page),
    }
    offered = {address: function for address, (tool, function) in resources.items() if server.offers(tool)}
    for address, function in offered.items():
        server.resource(address, mime_type="text/plain")(function)

    server.completion()(partial(complete, server, offered))  # type: ignore[no-untyped-call]


async def complete(
    server: GiteaServer,
    addresses: Collection[str],
    reference: PromptReference | ResourceTemplateReference,
    argument: CompletionArgument,
    context: CompletionContext | None,
) -> Completion | None:
    """Suggest values for one part of a resource's address."""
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
