"""Enforces the settings. Every request passes `Policy.check`, and every answer `Policy.filter_answer`."""

import itertools
import re
from dataclasses import dataclass
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import FULL_NAME
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import belongs_to_a_tool, interpretations, toolset_of
from gitea_mcp_py.output.words import quote_name

IDENTITY_PARAMETERS = frozenset({"sudo", "token", "access_token"})
OWNING_KEYS = ("repository", "ref_issue", "dependent_issue")

# With a list of allowed repositories, a path outside any repository may be read only if it is named here:
# its answer either mentions no repository, or names the repository of each item, so that it can be filtered.
READS_ACROSS_REPOSITORIES = (
    "version|nodeinfo|settings|licenses|gitignore|label|signing-key.gpg|signing-key.pub/**",
    "user|orgs|notifications|token",
    "users|orgs|teams/*",
    "user/orgs|teams|followers|following|emails|settings|keys|gpg_keys/**",
    "users/*/orgs|followers|following|keys|gpg_keys/**",
    "orgs/*/labels|members|public_members|teams/**",
    "teams/*/members/**",
    "repos/search",
    "repos/issues/search",
    "user/repos|starred|subscriptions",
    "users|orgs|teams/*/repos|starred|subscriptions",
)
WITHIN_ONE_OWNER = ("orgs/*/labels|repos|actions/**", "packages/*/**")
REACH_A_SECOND_REPOSITORY = ("R/forks|generate|transfer|merge-upstream|sync_fork/**", "R/pulls/*/update")
COMMIT_LINK = re.compile(r'href="[^"]*?([^/"]+/[^/"]+)/commit/')


class UseToolInstead(Failure):
    def __init__(self, request: Request, tool: str = "") -> None:
        advice = f"Use the tool {tool}, which checks it." if tool else "Only its own tool may do it."
        super().__init__(Code.BLOCKED, f"{request} can fail without an error. {advice}")


@dataclass(frozen=True)
class Policy:
    read_only: bool = False
    toolsets: frozenset[str] | None = None
    tools: frozenset[str] = frozenset()
    allowed_repos: tuple[str, ...] = ()

    def hiding_setting(self, tool: str, toolset: str | None, *, writes: bool) -> str:
        """Return the name of the setting that hides a tool, or "". A tool without a toolset belongs to all of them."""
        if writes and self.read_only:
            return "GITEA_READONLY"
        if tool in self.tools or (self.toolsets is not None and (toolset is None or toolset in self.toolsets)):
            return ""
        if self.toolsets is not None:
            return "GITEA_SCOPES"
        return "GITEA_TOOLS" if self.tools else ""

    def has_toolset_for(self, route: Route) -> bool:
        return self.toolsets is None or all(toolset_of(reading) in self.toolsets for reading in interpretations(route))

    def allows(self, repository: str) -> bool:
        if not self.allowed_repos:
            return True
        name = repository.lower()
        return bool(FULL_NAME.fullmatch(repository)) and (
            self._is_listed(name) or self._is_listed(name.split("/")[0] + "/*")
        )

    def require(self, repository: str) -> None:
        if not self.allows(repository):
            raise self._outside_error(f"The repository {quote_name(repository)}")

    def check(self, request: Request) -> None:
        """Raise if the settings do not allow this request."""
        if request.is_write and self.read_only:
            raise Failure(Code.BLOCKED, "The server is read-only (GITEA_READONLY). Nothing was sent.")
        for name, _ in request.route.query:
            if name.strip().casefold() in IDENTITY_PARAMETERS:
                raise Failure(Code.BLOCKED, f"The parameter {name} changes who is acting, and is never sent.")
        for reading in interpretations(request.route):
            if reading.repository:
                self.require(reading.repository)
        if request.route.is_free_form:
            self._check_operation(request)
            if self.allowed_repos and not self._stays_inside(request):
                raise self._outside_error(f"{request} can reach a repository that")

    def filter_answer(self, data: Any) -> Any:
        """Return an answer without the items that belong to repositories that are not allowed."""
        if not self.allowed_repos:
            return data
        if isinstance(data, list):
            return [self.filter_answer(item) for item in data if not self._is_foreign(item)]
        if isinstance(data, dict):
            return {key: None if self._is_foreign(value) else self.filter_answer(value) for key, value in data.items()}
        return data

    def _check_operation(self, request: Request) -> None:
        if not self.has_toolset_for(request.route):
            toolset = toolset_of(request.route) or "unknown"
            raise Failure(Code.BLOCKED, f"{request} is in the toolset {toolset}, which GITEA_SCOPES omits.")
        if belongs_to_a_tool(request.method, request.route):
            raise UseToolInstead(request)

    def _stays_inside(self, request: Request) -> bool:
        """Return whether a free-form request can reach only allowed repositories."""
        route = request.route
        if not route.repository:
            if any(map(route.matches, WITHIN_ONE_OWNER)) and self._is_listed(f"{route.segments[1].lower()}/*"):
                return True
            return not request.is_write and any(map(route.matches, READS_ACROSS_REPOSITORIES))
        if request.is_write and any(map(route.matches, REACH_A_SECOND_REPOSITORY)):
            return False
        if route.matches("R/compare/**"):
            return ":" not in "".join(route.segments)
        return self._body_stays_inside(request, *route.repository.split("/", 1))

    def _body_stays_inside(self, request: Request, owner: str, name: str) -> bool:
        """Return whether each repository that the body names is allowed."""
        if request.route.matches("R"):
            return all(self.allows(f"{owner}/{new_name}") for new_name in _body_values(request, "name"))
        if request.route.matches("R/issues/*/blocks|dependencies"):
            owners, names = _body_values(request, "owner") or [owner], _body_values(request, "repo") or [name]
            return all(self.allows("/".join(pair)) for pair in itertools.product(owners, names))
        return not any(":" in head for head in _body_values(request, "head"))

    def _is_foreign(self, value: Any) -> bool:
        """Return whether an item of an answer belongs to a repository that is not allowed."""
        if not isinstance(value, dict):
            return False
        if "owner" in value and isinstance(name := value.get("full_name"), str):
            return not self.allows(name)
        if value.get("type") == "commit_ref":  # only its text tells whose commit mentioned the issue
            return not all(map(self.allows, COMMIT_LINK.findall(value.get("body") or "")))
        return any(self._is_foreign(value.get(key)) for key in OWNING_KEYS)

    def _is_listed(self, pattern: str) -> bool:
        return pattern in map(str.lower, self.allowed_repos)

    def _outside_error(self, subject: str) -> Failure:
        allowed = ", ".join(self.allowed_repos)
        return Failure(Code.BLOCKED, f"{subject} is outside GITEA_ALLOWED_REPOS. Allowed: {allowed}.")


def _body_values(request: Request, key: str) -> list[str]:
    """Return the values of a key in the body. Go reads JSON keys in any letter case, so every spelling counts."""
    fields = request.body.items() if isinstance(request.body, dict) else ()
    return [str(value) for name, value in fields if name.casefold() == key]


TOKEN_AREAS = ("issue", "notification", "organization", "package", "repository", "user")
"""The scopes that a token needs for all the tools. create_repo needs to write in "user" or "organization"."""
