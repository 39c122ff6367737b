"""The MCP resources, and completion for their addresses. Each resource is a tool's result under an address."""

from collections.abc import Awaitable, Callable
from functools import partial

from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.report import Picture
from gitea_mcp_py.server.adapter import GiteaServer
from gitea_mcp_py.server.completions import complete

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
