"""Reads the effect of any writing request of the API. Gitea's own answer may show what it did not store."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import quote

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.access import grants_of
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Event, User
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.policy.operations import RUNNER_TOKENS, WRITES, Rule
from gitea_mcp_py.gitea.pulls import get_current_pull, requested_reviewers, reviews_of
from gitea_mcp_py.gitea.repository import is_ancestor, repo_of
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.toolkit.writes.change import Sent, Unreadable, describe_difference
from gitea_mcp_py.toolkit.writes.kept_fields import VARIABLES
from gitea_mcp_py.toolkit.writes.stored_values import identifiers_of, not_stored

# Where a new thing can be read, if that is not its id below the route that made it.
NEW_THINGS = {
    "R/issues|pulls": "{route}/{number}",
    "R/issues/*/comments": "{repo}/issues/comments/{id}",
    "R/branches|tags": "{route}/{name}",
    "admin/quota/rules|groups": "{route}/{name}",
    "R/keys/tokens": "{repo}/keys/{id}",
    "R/branch_protections": "{route}/{rule_name}",
    "R/push_mirrors": "{route}/{remote_name}",
    "R/forks|generate|transfer/**": "repositories/{id}",
    "user/repos": "repositories/{id}",
    "repos/migrate": "repositories/{id}",
    "org|orgs/*/repos": "repositories/{id}",
    "admin/users/*/repos": "repositories/{id}",
    "orgs": "orgs/{username}",
    "admin/users/*/orgs": "orgs/{username}",
    "admin/users": "users/{login}",
    "orgs/*/teams": "teams/{id}",
    "R/pulls/*/reviews/*": "{route}",
}
ISSUE, PARENT = 5, -1
"""How many segments of a route to keep."""


class Stored(NamedTuple):
    """What Gitea shows of the thing that a request is about, and what that lacks."""

    data: Any = None
    missing: Sequence[str] = ()
    sent: Sent | None = None
    """None before the request."""


@dataclass(frozen=True)
class Look:
    """One request that was sent, and what is known about it."""

    gitea: Gitea
    request: Request
    sent: Sent
    before: Mapping[str, Any] | None

    @property
    def route(self) -> Route:
        return readable_route(self.request.route)

    @property
    def asked(self) -> dict[str, Any]:
        return self.request.body if isinstance(self.request.body, dict) else {}

    @property
    def last(self) -> str:
        return self.route.segments[-1]

    @property
    def removes(self) -> bool:
        return self.request.method == "DELETE"

    def up_to(self, end: int) -> Route:
        return Route(self.route.segments[:end])

    async def fields(self, route: Route, wanted: Mapping[str, Any]) -> Stored:
        """Read an object, and compare its fields."""
        stored = await read_object(self.gitea, route)
        if stored is None:
            return Stored(None, [f"{route.path} is not there"])
        return Stored(stored, not_stored(wanted, stored, self.before))

    def members(self, name: str, items: Sequence[Any], wanted: Iterable[object]) -> Stored:
        """Check that a list has these members, or after a deletion that it lacks them."""
        present = {identifier for item in items for identifier in identifiers_of(item)}
        names = set(map(str, wanted))
        found = {one for one in names if one.strip().casefold() in present}
        if self.removes:
            return Stored(None, [f"removing {one} from {name}" for one in sorted(found)])
        return Stored(self.sent.answer, [] if found == names else [describe_difference(name, names, found)])


async def read_effect(look: Look) -> Stored | None:
    """Return what Gitea shows after a request, or None if a new thing cannot be found. Raise Unreadable."""
    method, route = look.request.method, look.route
    usual = {"POST": _read_new_thing, "DELETE": _read_presence}.get(method, _read_changed_thing)
    reader = next((reader for rule, reader in READERS if rule.covers(method, route)), usual)
    try:
        return await reader(look)
    except Failure as failure:
        is_unknown_route = isinstance(failure, ApiError) and failure.is_unknown_route
        if is_unknown_route or failure.code in (Code.FORBIDDEN, Code.SCOPE, Code.BLOCKED, Code.AUTH, Code.TOO_LARGE):
            raise Unreadable from None
        raise


def readable_route(route: Route) -> Route:
    """Return the route at which the thing that a request changes can be read."""
    route = replace(route, query=(), is_free_form=False)
    if route.matches("R/issues/*/comments/*"):  # an older address of the same comment
        return replace(route, segments=(*route.segments[:4], *route.segments[5:]))
    is_of_a_user = route.matches("admin/users/*") or route.matches("admin/users/*/keys/**")
    return Route(route.segments[1:]) if is_of_a_user else route


async def read_object(gitea: Gitea, route: Route) -> Any:
    """Return the thing at a route, or None. One that has no route of its own is looked up in the list above it."""
    try:
        found = await gitea.get(object, route)
    except ApiError as error:
        if error.is_not_found:
            return None
        if not error.is_unknown_route:
            raise
        items = await gitea.get_all(object, Route(route.segments[:PARENT]))
        found = next((item for item in items if route.segments[-1].casefold() in identifiers_of(item)), None)
        if found is None:
            return None
    return found if isinstance(found, dict) else {}


async def exists(gitea: Gitea, route: Route) -> bool:
    return await read_object(gitea, readable_route(route)) is not None


async def _read_presence(look: Look) -> Stored:
    is_there = await exists(look.gitea, look.route)
    if is_there != look.removes:
        return Stored()
    return Stored(None, [f"{look.route.path} is {'still' if is_there else 'not'} there"])


async def _read_changed_thing(look: Look) -> Stored:
    """Read a thing under its old name, or under its new one if the request has renamed it."""
    route, names = look.route, {str((look.before or {}).get(key)).casefold() for key in ("name", "title")}
    new_name = look.asked.get("name") or look.asked.get("title")
    if route.matches("R/branches/**") and new_name:
        route = look.up_to(4).below(str(new_name))
    elif new_name and look.last.casefold() in names and str((look.before or {}).get("id")) != look.last:
        route = look.up_to(PARENT) / str(new_name).strip()
    if route == look.route:
        return await look.fields(route, look.asked)
    old, new = await gather(look.fields(look.route, look.asked), look.fields(route, look.asked))
    return old if new.data is None or _still_has_name(old.data, look.last) else new


def _still_has_name(thing: Mapping[str, Any] | None, name: str) -> bool:
    """Return whether a thing has kept its old name. Whatever has the new name is then another thing."""
    return thing is not None and is_same_name(str(thing.get("name") or thing.get("title")).rpartition("/")[2], name)


async def _read_new_thing(look: Look) -> Stored | None:
    """Read what a POST has made. One that answers with no new thing is an action, unless its route is a list."""
    route, answer = look.route, look.sent.answer
    if look.sent.error:  # only the answer would tell the new thing from an older one like it
        raise Unreadable
    template = next((template for pattern, template in NEW_THINGS.items() if route.matches(pattern)), "")
    if not template and not look.sent.get("id"):
        if not isinstance(await look.gitea.get_or_none(object, route.where(page=1, limit=1)), list):
            raise Unreadable
        return None
    if not isinstance(answer, dict):
        return None
    values = defaultdict(str, {key: quote(str(value), safe="") for key, value in answer.items()})
    path = (template or "{route}/{id}").format_map(values | {"route": route.path, "repo": look.up_to(3).path})
    if path.endswith("/"):
        return None
    found = await look.fields(Route.parse(path), look.asked)
    return found if found.data is not None else None


async def _read_issue_state(look: Look) -> Stored:
    """Read a lock, a pin or a due date, which only the issue itself shows."""
    kind = look.route.segments[ISSUE]
    due_date = look.asked.get("due_date")
    wanted: dict[str, object] = {"due_date": due_date, "unset_due_date": not due_date}
    if kind == "lock":
        wanted = {"is_locked": not look.removes}
    elif kind == "pin":
        wanted = {"pin_order": int(look.last) if look.last.isdecimal() else not look.removes}
    return (await look.fields(look.up_to(ISSUE), wanted))._replace(data=look.sent.answer)


async def _read_list(look: Look) -> Stored:
    """Read a list of an issue to which the body adds members, or from which it removes some or all."""
    name, asked = look.last, look.asked
    if name == "assignees":
        items = (await look.gitea.get(dict[str, Any], look.up_to(ISSUE)))["assignees"] or []
    else:
        items = await look.gitea.get_all(dict[str, Any], look.route)
    if name in ("reactions", "times"):  # others may have the same
        me = await my_login(look.gitea)
        items = [item for item in items if me in (item.get("user_name"), (item.get("user") or {}).get("login"))]
    if name in ("dependencies", "blocks"):
        other = f"{asked.get('owner')}/{asked.get('repo')}#{asked.get('index')}"
        return look.members(name, [f"{item['repository']['full_name']}#{item['number']}" for item in items], [other])
    if name == "reactions":
        return look.members(name, items, [asked.get("content")])
    return look.members(name, items, asked.get(name, [item["id"] for item in items] if look.removes else ()))


async def _read_emails(look: Look) -> Stored:
    return look.members("emails", await look.gitea.get_list(object, look.route), look.asked.get("emails") or ())


async def _read_flags(look: Look) -> Stored:
    """Read the flags of a repository, which only Forgejo has. The request replaces them all."""
    stored = {"flags": await look.gitea.get_list(str, look.route)}
    return Stored(stored, not_stored({"flags": look.asked.get("flags") or []}, stored, before=stored))


async def _read_block(look: Look) -> Stored:
    """Read whether Forgejo has blocked a user. It lists them only by their ids."""
    user, blocked = await gather(
        look.gitea.get(User, API / "users" / look.last),
        look.gitea.get_all(dict[str, Any], look.up_to(-2) / "list_blocked"),
    )
    is_blocked = any(one["block_id"] == user.id for one in blocked)
    return Stored(None, not_stored({"blocked": look.route.segments[-2] == "block"}, {"blocked": is_blocked}))


async def _read_quota_rules(look: Look) -> Stored:
    group = await look.gitea.get(dict[str, Any], look.up_to(-2))
    return look.members("rules", group.get("rules") or [], [look.last])


async def _read_review_requests(look: Look) -> Stored:
    repo = repo_of(look.gitea, look.route)
    requested = requested_reviewers(repo, await reviews_of(repo, int(look.route.segments[4])))
    teams = [f"{repo.owner}/{team}" for team in look.asked.get("team_reviewers") or ()]
    return look.members("reviewers", sorted(requested), [*(look.asked.get("reviewers") or ()), *teams])


async def _read_collaborator(look: Look) -> Stored:
    """Read a collaborator's right. Gitea shows only the highest that they have, so one through a team hides it."""
    found = await _read_presence(look)
    if found.missing or not look.asked.get("permission"):
        return found
    stored = await look.fields(look.route / "permission", look.asked)
    grants = await grants_of(repo_of(look.gitea, look.route), look.last) if stored.missing else ""
    if "team" in grants or (stored.data or {}).get("permission") == "owner":
        raise Unreadable
    return stored._replace(data=None)


async def _read_subscription(look: Look) -> Stored:
    if not is_same_name(look.last, await my_login(look.gitea)):  # the list leaves out those who get mail anyway
        raise Unreadable
    return (await look.fields(look.up_to(PARENT) / "check", {"subscribed": not look.removes}))._replace(data=None)


async def _read_git_hook(look: Look) -> Stored:
    return (await look.fields(look.route, {"is_active": False}))._replace(data=None)


async def _read_stopwatch(look: Look) -> Stored:
    watches = await look.gitea.get_all(dict[str, Any], API / "user" / "stopwatches")
    running = {f"{one['repo_owner_name']}/{one['repo_name']}#{one['issue_index']}".casefold() for one in watches}
    is_running = f"{look.route.repository}#{look.route.segments[4]}".casefold() in running
    return Stored(None, not_stored({"running": look.last == "start"}, {"running": is_running}))


async def _read_workflow_state(look: Look) -> Stored:
    state = "active" if look.last == "enable" else "disabled_manually"
    return (await look.fields(look.up_to(PARENT), {"state": state}))._replace(data=None)


async def _read_thread(look: Look) -> Stored:
    status = dict(look.request.route.query).get("to-status") or "read"
    return await look.fields(look.route, {"unread": status == "unread", "pinned": status == "pinned"})


async def _read_dismissal(look: Look) -> Stored:
    return await look.fields(look.up_to(PARENT), {"dismissed": look.last == "dismissals"})


async def _read_status(look: Look) -> Stored | None:
    statuses = await look.gitea.get_all(dict[str, Any], look.route)
    stored = next((status for status in statuses if status["id"] == look.sent.get("id")), None)
    return Stored(stored, not_stored({**look.asked, "status": look.asked.get("state")}, stored)) if stored else None


async def _read_branch_update(look: Look) -> Stored:
    repo = repo_of(look.gitea, look.route)
    pull = await get_current_pull(repo, int(look.route.segments[4]))
    has_base = await is_ancestor(repo, (await repo.get_branch(pull.base.ref)).sha, pull.head.sha)
    return Stored(None, [] if has_base else [f"bringing {pull.base.ref} into its branch"])


async def _read_scheduled_merge(look: Look) -> Stored:
    events = await look.gitea.get_sparse_pages(Event, look.up_to(3) / "issues" / look.route.segments[4] / "timeline", 1)
    kinds = [event.type for event in events if "scheduled_merge" in event.type]
    return Stored(None, ["cancelling the merge"] if kinds[-1:] == ["pull_scheduled_merge"] else [])


async def _read_renamed_owner(look: Look) -> Stored:
    name = str(look.asked.get("new_name") or look.asked.get("new_username"))
    old_name = look.route.segments[-2]
    old, new = await gather(*(look.fields(API / "users" / one, {"login": name}) for one in (old_name, name)))
    return (new if old.data is None else old)._replace(data=None)  # the old name leads to the same account


async def _cannot_be_read(_: Look) -> Stored:
    raise Unreadable


READERS: Sequence[tuple[Rule, Callable[[Look], Awaitable[Stored | None]]]] = (
    (Rule(WRITES, ["R/issues/*/lock|pin|deadline/**"]), _read_issue_state),
    (Rule("POST DELETE", ["R/issues/*/labels|assignees|reactions|dependencies|blocks"]), _read_list),
    (Rule("POST DELETE", ["R/issues/comments/*/reactions"]), _read_list),
    (Rule("DELETE", ["R/issues/*/times"]), _read_list),
    (Rule("POST DELETE", ["user/emails"]), _read_emails),
    (Rule("PUT DELETE", ["R/flags"]), _read_flags),
    (Rule("PUT", ["user/block|unblock/*", "orgs/*/block|unblock/*"]), _read_block),
    (Rule("PUT DELETE", ["admin/quota/groups/*/rules/*"]), _read_quota_rules),
    (Rule("POST DELETE", ["R/pulls/*/requested_reviewers"]), _read_review_requests),
    (Rule("PUT", ["R/collaborators/*"]), _read_collaborator),
    (Rule(WRITES, ["R/issues/*/subscriptions/*"]), _read_subscription),
    (Rule("DELETE", ["R/hooks/git/*"]), _read_git_hook),
    (Rule(WRITES, ["R/issues/*/stopwatch/*"]), _read_stopwatch),
    (Rule("PUT", ["R/actions/workflows/*/enable|disable"]), _read_workflow_state),
    (Rule("PATCH", ["notifications/threads/*"]), _read_thread),
    (Rule("POST", ["R/pulls/*/reviews/*/dismissals|undismissals"]), _read_dismissal),
    (Rule("POST", ["R/statuses/**"]), _read_status),
    (Rule("POST", ["R/pulls/*/update"]), _read_branch_update),
    (Rule("DELETE", ["R/pulls/*/merge"]), _read_scheduled_merge),
    (Rule("POST", ["orgs/*/rename", "admin/users/*/rename"]), _read_renamed_owner),
    (Rule("POST", VARIABLES), _read_changed_thing),
    (
        Rule(WRITES, ["R/avatar", "orgs/*/avatar", "user/avatar", "R/hooks/*/tests", *RUNNER_TOKENS]),
        _cannot_be_read,
    ),
)
