"""Words a request of the API for the person who must allow it: with names instead of ids, and with what is lost."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.access import team_at
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.compact import without_credentials
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import CONSEQUENCES, Risk, Rule, gives_credential
from gitea_mcp_py.gitea.repository import repo_of
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.words import clip, compact_json, join_parts, list_some, one_line, plural, quote_name
from gitea_mcp_py.session.permissions import Need
from gitea_mcp_py.toolkit.writes.departures import describe_threatened_assignments

NAMING_FIELDS = ("title", "name", "name_pattern", "display_title", "remote_address", "tag_name")
# Every server can read these, so a 404 means that the thing is not there.
SURELY_READABLE = (
    "R",
    "R/issues|hooks|keys|tag_protections/*",
    "R/issues|releases/*/assets/*",
    "orgs/*/labels|hooks/*",
)


class Wording(NamedTuple):
    methods: str
    paths: str
    """Patterns, separated by spaces. `O` stands for a repository, an organisation or the user's own account."""
    action: str
    """It can name {where}, {last} (of the path), {it} (the thing's name), {team}, and each field of the body."""
    rule: str = ""
    """What a yes for an hour covers. Without it, that is not offered."""

    def covers(self, request: Request) -> bool:
        owners = ("R", "orgs/*", "user")
        paths = [owner + path[1:] if path[0] == "O" else path for path in self.paths.split() for owner in owners]
        return Rule(self.methods, paths).covers(request.method, request.route)


# The first row that matches decides.
WORDINGS = (
    Wording("DELETE", "R", "delete the repository {where} for good"),
    Wording("DELETE", "orgs/*", "delete the organisation {where} for good"),
    Wording("DELETE", "orgs/*/repos", "delete every repository of {where} for good"),
    Wording("DELETE", "R/issues/*", "delete {where}#{last}, {it}, with all its comments"),
    Wording("PUT", "R/branches/**", "move the branch {last} of {where} to the commit {new_commit_id}"),
    Wording("POST", "R/transfer", "give the repository {where} to {new_owner}"),
    Wording("POST", "R/forks", "copy the private repository {where} into the organisation {organization}"),
    Wording("POST", "R/transfer/*", "{last} the transfer of {where}"),
    Wording("POST", "orgs/*/rename", "rename the organisation {where} to {new_name}"),
    Wording("GET POST", "O/actions/runners/registration-token", "see the token that registers runners for {where}"),
    Wording("PUT", "O/actions/secrets/*", "set the secret {last} of {where}", "setting secrets"),
    Wording("DELETE", "O/actions/secrets/*", "delete the secret {last} of {where}", "deleting secrets"),
    Wording(
        "DELETE", "packages/*/*/*/*", "delete version {last} of the package {package}", "deleting package versions"
    ),
    Wording("DELETE", "packages/*/*/*", "delete every version of the package {package}", "deleting packages"),
    Wording("DELETE", "R/actions/artifacts/*", "delete the artifact {it} of {where}", "deleting artifacts"),
    Wording("DELETE", "R/actions/runs/*", "delete the run {it} of {where}, with its logs", "deleting runs"),
    Wording(
        "DELETE",
        "R/issues|releases/*/assets/* R/issues/comments/*/assets/*",
        "delete the attachment {it} in {where}",
        "deleting attachments",
    ),
    Wording("DELETE", "O/labels/*", "delete the label {it} from every issue of {where}", "deleting labels"),
    Wording("DELETE", "O/projects/*", "delete the project {it} of {where}", "deleting projects"),
    Wording("DELETE", "R/milestones/*", "delete the milestone {it} of {where}", "deleting milestones"),
    Wording("DELETE", "R/releases/**", "delete the release {it} of {where}", "deleting releases"),
    Wording(
        "DELETE",
        "R/issues/comments/* R/issues/*/comments/*",
        "delete the comment {last} in {where}",
        "deleting comments",
    ),
    Wording("DELETE", "R/pulls/*/reviews/*", "delete a review by {it} in {where}", "deleting reviews"),
    Wording("POST", "R/branch_protections", "add a protection for {rule_name} to {where}", "adding protections"),
    Wording(
        "POST", "R/tag_protections", "add a protection for the tags {name_pattern} to {where}", "adding protections"
    ),
    Wording("POST", "R/branch_protections/priority", "reorder the protections of {where}", "changing protections"),
    Wording("PATCH", "R/branch_protections/**", "change the protection of {rest} in {where}", "changing protections"),
    Wording("DELETE", "R/branch_protections/**", "remove the protection of {rest} in {where}", "removing protections"),
    Wording(
        "PATCH", "R/tag_protections/*", "change the protection of the tags {it} in {where}", "changing protections"
    ),
    Wording(
        "DELETE", "R/tag_protections/*", "remove the protection of the tags {it} in {where}", "removing protections"
    ),
    Wording(
        "PATCH",
        "R/branches/**",
        "rename the protected branch {rest} of {where} to {name}",
        "renaming protected branches",
    ),
    Wording("POST", "R/actions/runs/*/approve", "let the run {it} of a fork start in {where}", "approving runs"),
    Wording("POST", "R/pulls/*/reviews/*/dismissals", "dismiss a review by {it} in {where}", "dismissing reviews"),
    Wording("POST", "O/hooks", "send the events of {where} to {url}", "adding webhooks"),
    Wording("PATCH", "O/hooks/*", "change the webhook of {where} that sends to {it}", "changing webhooks"),
    Wording("DELETE", "O/hooks/*", "delete the webhook of {where} that sends to {it}", "deleting webhooks"),
    Wording("POST", "R/hooks/*/tests", "send a test event of {where} to {it}", "testing webhooks"),
    Wording("POST", "R/push_mirrors", "copy {where} with its whole history to {remote_address}, from now on"),
    Wording("DELETE", "R/push_mirrors/*", "stop copying {where} to {it}", "deleting mirrors"),
    Wording("POST", "R/push_mirrors-sync", "push {where} to its mirrors now", "pushing to mirrors"),
    Wording("POST", "repos/migrate", "import {clone_addr} as the repository {repo_name}"),
    Wording("DELETE", "O/actions/runners/*", "remove the runner {it} from {where}", "removing runners"),
    Wording("PUT", "R/collaborators/*", "give @{last} {permission} access to {where}", "adding collaborators"),
    Wording(
        "DELETE", "R/collaborators/*", "remove @{last} from the collaborators of {where}", "removing collaborators"
    ),
    Wording("POST", "O/keys", "give the SSH key {title} access to {where}", "adding keys"),
    Wording("POST", "R/keys/tokens", "give the deploy token {title} access to {where}", "adding keys"),
    Wording("DELETE", "O/keys/*", "remove the SSH key {it} from {where}", "removing keys"),
    Wording("PUT", "R/teams/*", "give the team {last} access to {where}", "giving teams access"),
    Wording("DELETE", "R/teams/*", "take the access to {where} from the team {last}", "taking access from teams"),
    Wording("DELETE", "orgs/*/members/*", "remove @{last} from the organisation {where}", "removing members"),
    Wording("PUT", "O/blocks/*", "block @{last} from {where}", "blocking users"),
    Wording("DELETE", "O/blocks/*", "unblock @{last} in {where}", "unblocking users"),
    Wording("POST", "orgs/*/teams", "create the team {name} in {where}", "creating teams"),
    Wording("PUT", "teams/*/members/*", "add @{last} to {team}", "adding members to teams"),
    Wording("DELETE", "teams/*/members/*", "remove @{last} from {team}", "removing members from teams"),
    Wording("PUT", "teams/*/repos/*/*", "give {team} access to {last}", "giving teams access"),
    Wording("DELETE", "teams/*/repos/*/*", "take the access to {last} from {team}", "taking access from teams"),
    Wording("PATCH", "teams/*", "change {team}", "changing teams"),
    Wording("DELETE", "teams/*", "delete {team}", "deleting teams"),
    Wording("PATCH", "R orgs/*", "change the settings of {where}", "changing settings"),
    Wording("POST", "admin/users", "create the account @{username}"),
    Wording("PATCH", "admin/users/*", "change the account @{last}"),
    Wording("POST", "admin/users/*/rename", "rename the account @{account} to @{new_username}"),
    Wording("DELETE", "admin/users/*", "delete the account @{last} for good"),
)
UNLISTED = Wording("", "", "send {request}")


async def describe_need(gitea: Gitea, risk: Risk, request: Request, reason: str = "") -> Need:
    """Describe the permission that a request needs. Without a `reason`, the request's own effects are given."""
    route = request.route
    wording = next((row for row in WORDINGS if row.covers(request)), UNLISTED)
    team, thing, assignments, repository = await gather(
        team_at(gitea, route),
        _read_thing(gitea, request) if "{it}" in wording.action or route.matches("R") else skip(),
        describe_threatened_assignments(gitea, request),
        none_if_unreadable(repo_of(gitea, route).info()) if route.matches("R/**") else skip(),
    )
    where = team.organisation if team else _owner_in(route)
    if repository and not is_same_name(repository.full_name, where):  # Gitea follows an old name to the new one
        where = repository.full_name
    names = _fields_of(request.body) | {
        "where": where or "your account",
        "last": one_line(route.segments[-1]),
        "account": one_line("".join(route.segments[2:3])),
        "rest": one_line("/".join(route.segments[4:])),
        "package": one_line("/".join(route.segments[1:4:2])),
        "it": _name_of(thing or {}) or one_line(route.segments[-1]),
        "team": str(team or f"the team with the id {route.segments[1]}") if route.matches("teams/*/**") else "",
        "request": one_line(f"{request.method} {clip(route.address.removeprefix(route.root), 300)}"),
    }
    effects = [assignments, _describe_destruction(request, thing or {}), team.describe_access() if team else ""]
    if wording is UNLISTED:
        effects.append(f"This {CONSEQUENCES[risk]}.")
    elif risk in (Risk.DESTROY, Risk.CLEANUP):
        effects.append("That cannot be undone.")
    return Need(
        risk,
        wording.action.format_map(defaultdict(lambda: "(not given)", names)),
        reason or join_parts(*effects, by=" "),
        where,
        (request, reason, (thing or {}).get("id")),  # another thing may get its name while the question is open
        "" if gives_credential(route) else wording.rule,
    )


def describe_new_values(body: object, before: Mapping[str, object]) -> str:
    """Say which values a request changes, and from what, or return ""."""
    sent = without_credentials(body) if isinstance(body, dict) else {}
    changes = [
        f"{name} from {clip(as_stable_json(before[name]), 200)} to {clip(as_stable_json(value), 200)}"
        for name, value in sent.items()
        if before.get(name) is not None and as_stable_json(before[name]) != as_stable_json(value)
    ]
    return f"It changes {list_some(changes, 20)}." if changes else ""


def as_stable_json(value: object) -> str:
    """Sort a list. Gitea gives some in a new order each time, and a yes holds only while the question is the same."""
    return compact_json(sorted(value, key=str) if isinstance(value, list) else value)


async def _read_thing(gitea: Gitea, request: Request) -> dict[str, Any] | None:
    """Read what a request is about. Raise if that is to be deleted and does not exist, so that nobody is asked."""
    route = replace(request.route, query=())
    if request.method == "POST":  # it ends in a verb
        route = replace(route, segments=route.segments[:-1])
    try:
        found = await gitea.get(object, route)
    except Failure as failure:
        is_absent = isinstance(failure, ApiError) and failure.is_not_found and any(map(route.matches, SURELY_READABLE))
        if (is_absent and request.method == "DELETE") or failure.code in (Code.UNREACHABLE, Code.TIMEOUT, Code.SERVER):
            raise
        return None
    return found if isinstance(found, dict) else None


def _name_of(thing: Mapping[str, Any]) -> str:
    shown = without_credentials(thing)
    if url := (shown.get("config") or {}).get("url"):
        return one_line(url)
    name = next((shown[field] for field in NAMING_FIELDS if shown.get(field)), "")
    author = (shown.get("user") or {}).get("login")
    return quote_name(clip(name, 80)) if name else f"@{author}" if author else ""


def _fields_of(body: object) -> dict[str, str]:
    """Return the fields of a body and of a webhook's config, with Gitea's default for a collaborator's access."""
    given = without_credentials(body) if isinstance(body, dict) else {}
    config = given["config"] if isinstance(given.get("config"), dict) else {}
    fields = {"permission": "write", "rule_name": given.get("branch_name")} | config | given
    return {name: one_line(clip(str(value), 200)) for name, value in fields.items() if value}


def _owner_in(route: Route) -> str:
    """Return the repository, or else the organisation, that a route is in."""
    if route.matches("R/**") and route.repository:
        return route.repository
    return route.segments[1] if route.matches("orgs|packages/*/**") else ""


def _describe_destruction(request: Request, thing: Mapping[str, Any]) -> str:
    if request.method != "DELETE":
        return ""
    if request.route.matches("admin/users/*") and dict(request.route.query).get("purge"):
        return "Their repositories, packages and comments go too, and so does each organisation that only they own."
    if not (request.route.matches("R") and thing):
        return ""
    counts = [
        ("open_issues_count", "open issue"),
        ("open_pr_counter", "open pull request"),
        ("release_counter", "release"),
    ]
    held = [plural(thing[field], noun) for field, noun in counts if thing.get(field)]
    return "Its code, history, issues and wiki go with it." + (f" It has {list_some(held, 3)}." if held else "")
