"""What a free-form write would do beyond what it says. Each check reads the present state, so no table can make it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.patterns import gitea_glob
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Label, Milestone, Protection
from gitea_mcp_py.gitea.names import labels_of, milestones_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.tools.api.paths import repo_of
from gitea_mcp_py.tools.history.branches import branches_in_use

UNITS_BY_PATH = {"R/issues": "issues", "R/tags": "tags", "R/branches": "branches"}


async def check_write(gitea: Gitea, request: Request) -> None:
    """Refuse a write that would do more than it says. These checks need the current state, so no table can do them."""
    route, method = request.route, request.method
    body = request.body if isinstance(request.body, dict) else {}
    if method != "DELETE" and route.matches("orgs/*/labels/**"):
        _require_unused_name(
            request, body.get("name"), await gitea.get_all(Label, API.below("/".join(route.segments[:3])))
        )
    if not route.matches("R/*/**"):
        return
    repo = repo_of(gitea, route)
    if route.matches("R/branches/*/**"):
        await _check_branch_change(repo, request, "/".join(route.segments[4:]))
    elif method != "DELETE" and route.matches("R/labels/**"):
        _require_unused_name(request, body.get("name"), (await labels_of(repo)).all)
    elif method != "DELETE" and route.matches("R/milestones/**"):
        _require_unused_name(request, body.get("title"), [m for m in await milestones_of(repo) if m.state == "open"])
    elif method == "POST":
        await _check_creation(repo, request, body)


async def _check_creation(repo: Repo, request: Request, body: Mapping[str, Any]) -> None:
    route = request.route
    for pattern, unit in UNITS_BY_PATH.items():
        if route.matches(pattern):
            await repo.require_writable(unit)
    if route.matches("R/releases") and not await repo.find_commit(f"refs/tags/{body.get('tag_name')}"):
        await repo.require_writable("tags")
    if route.matches("R/branch_protections") and not await can(repo.gitea, Ability.PROTECTION_PRIORITY):
        # Without priorities, a rule for a plain name beats every pattern.
        name = str(body.get("rule_name") or body.get("branch_name"))
        for rule in await repo.gitea.get_list(Protection, route):
            if not re.search(r"[*?\[{]", name) and gitea_glob(rule.rule_name.lower(), "/")(name.lower()):
                repo.gitea.policy.require_dangerous(
                    request, f"would overrule the protection {quote_name(rule.rule_name)}"
                )


def _require_unused_name(request: Request, name: object, existing: Sequence[Label | Milestone]) -> None:
    """Refuse a second label or milestone of one name. Gitea would accept it, and then find neither by that name."""
    for found in existing:
        title = found.name if isinstance(found, Label) else found.title
        is_itself = request.method == "PATCH" and request.route.segments[-1] in (str(found.id), title)
        if not is_itself and isinstance(name, str) and is_same_name(title, name):
            raise Failure(
                Code.CONFLICT, f"{quote_name(title)} already exists (id {found.id}), so nothing was sent. Use it."
            )


async def _check_branch_change(repo: Repo, request: Request, name: str) -> None:
    if request.method == "PATCH" and (await repo.get_branch(name)).protected:
        repo.gitea.policy.require_dangerous(request, f"would also move the protection of {name}")
    if request.method == "DELETE" and (number := (await branches_in_use(repo)).get(name)):
        raise Failure(Code.CONFLICT, f"The open #{number} uses that branch. Merge or close it first.")
