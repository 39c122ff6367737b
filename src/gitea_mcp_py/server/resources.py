"""Resources and their completion. Each resource is a tool's result under an address."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError
from mcp.types import Completion, CompletionArgument, CompletionContext, PromptReference, ResourceTemplateReference

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.server.adapter import GiteaServer
from gitea_mcp_py.server.completions import choices
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.content import Picture

REPOSITORY = "gitea://{owner}/{repo}"
COMPLETION_SECONDS = 10


def register_resources(server: GiteaServer) -> None:
    async def read(tool: str, **arguments: object) -> str:
        try:
            result = await server.run_tool(tool, arguments)
        except Failure as failure:
            error = ResourceNotFoundError if failure.code is Code.NOT_FOUND else ResourceError
            raise error(server.error_text(failure)) from None
        return f"{result.caption}. get_file_contents shows it." if isinstance(result, Picture) else result

    async def me() -> str:
        """The user, the server and the limits in force."""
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

    async def complete(
        reference: PromptReference | ResourceTemplateReference,
        argument: CompletionArgument,
        context: CompletionContext | None,
    ) -> Completion | None:
        if not isinstance(reference, ResourceTemplateReference) or reference.uri not in offered:
            return None
        if not re.search(rf"\W{re.escape(argument.name)}\}}", reference.uri):
            return None
        known: Mapping[str, Any] = (context and context.arguments) or {}
        name = "pull" if "/pulls/" in reference.uri and argument.name == "number" else argument.name
        with suppress(Failure, TimeoutError):  # there is nobody to tell: the user just sees no suggestions
            async with asyncio.timeout(COMPLETION_SECONDS):
                call = Call(server.runner.app, server.runner.app.client(server.token()))
                return Completion.model_construct(values=await choices(call, name, argument.value, known))
        return None

    server.completion()(complete)  # type: ignore[no-untyped-call]
