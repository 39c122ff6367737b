"""What api_read and api_write share: checking a path that the model wrote before it is sent."""

import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_name, split_api_path
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import CONSEQUENCES, gives_credential, interpretations, risk_of
from gitea_mcp_py.gitea.policy.rules import UseToolInstead
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import description_of, site_of
from gitea_mcp_py.gitea.swagger import Operation
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.tools import all_tools
from gitea_mcp_py.tools.api.compact import without_credentials

ApiPath = Annotated[str, Field(description="Below /api/v1, with its query")]

DEFAULT_REPO = "repos/{owner}/{repo}"


async def parse_api_route(call: Call, written: str) -> Route:
    """Turn the path or URL that the model wrote into a route. {owner}/{repo} means the default repository."""
    if DEFAULT_REPO in written:
        written = written.replace(DEFAULT_REPO, f"repos/{await call.repo('')}")
    site = await site_of(call.gitea, written.strip()) if "://" in written.partition("?")[0] else call.gitea.site
    path, query = split_api_path(written, site)
    if placeholder := re.search(r"\{[\w-]+\}", path):
        raise Failure(Code.INVALID, f"The path still contains {placeholder[0]}. Put its value there.")
    route = replace(Route.parse(path, query), is_free_form=True)
    if not route.segments:
        raise Failure(Code.INVALID, "The path is empty. search_api finds one.")
    if route.segments[0].lower().partition("/")[0] == "api":
        raise Failure(Code.INVALID, "Only paths below /api/v1 can be reached. search_api finds one.")
    return route


async def check_operation(call: Call, request: Request) -> Operation | None:
    """Check a request against the policy and the API description. Return its operation, if the description has it."""
    try:
        call.gitea.policy.check(request)  # a refusal comes before any request, even for the description
    except UseToolInstead:
        raise UseToolInstead(request, tool_for(call, request.method, request.route)) from None
    description = await description_of(call.gitea)
    operation = description.find(request) if description else None
    if operation:
        operation.check(request)
    return operation


def tool_for(call: Call, method: str, route: Route) -> str:
    """Return the name of the offered tool that replaces an operation, or ""."""
    for offered in (tool for tool in all_tools() if tool.name in call.app.offered):
        if any(rule.covers(method, reading) for rule in offered.replaces for reading in interpretations(route)):
            return offered.name
    return ""


def repo_of(gitea: Gitea, route: Route) -> Repo:
    return Repo(gitea, repository_name(route.repository or "", gitea.site))


def redact_answer(route: Route, data: Any) -> Any:
    """Remove the credentials from an answer, unless the operation exists to return one and the user has allowed it."""
    return without_credentials(data, keep=("token", "client_secret") if gives_credential(route) else ())


def note_risk(call: Call, request: Request) -> None:
    """Note the permission that the table of operations demands for a request."""
    if risk := risk_of(request.method, request.route, request.body):
        call.permissions.need(risk, f"{request} {CONSEQUENCES[risk]}.", request)
