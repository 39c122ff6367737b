"""api_write: any writing operation of the API, with checks before it and a read-back after it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Reply, Request
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Issue, Label, Milestone, Protection, Tag, WikiPage
from gitea_mcp_py.gitea.names import labels_of, milestones_of
from gitea_mcp_py.gitea.policy.operations import gives_credential
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.words import clip, compact_json, decode, fence, join_parts, quote_name
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.text.patterns import gitea_glob
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.tool import Effect, tool
from gitea_mcp_py.toolkit.writes import differences, result_or_raise
from gitea_mcp_py.tools.api.compact import compact, without_credentials
from gitea_mcp_py.tools.api.paths import ApiPath, check_operation, parse_api_route, redact_answer, repo_of
from gitea_mcp_py.tools.history.refs import branches_in_use

PERMANENT = "permanently destroys {}"
# A GET on the same path returns everything that a DELETE removes.
READABLE = (
    "R/releases|labels|milestones/*",
    "R/releases/tags/**",
    "R/issues/comments/*",
    "R/issues/*/labels|times",
    "R/pulls/*/reviews/*",
    "R/pulls/*/reviews/*/comments/*",
    "R/actions/variables/*",
    "orgs/*/actions/variables/*",
    "user/actions/variables/*",
)

UNITS_BY_PATH = {"R/issues": "issues", "R/tags": "tags", "R/branches": "branches"}

# Gitea normalises the values of these fields.
NORMALISED_FIELD = re.compile(r"color|key|interval|content")
NAMED_LISTS = ("labels", "assignees", "projects")
TIME = re.compile(r"\d{4}-\d\d-\d\dT")


@tool(title="Write through the API", toolset=None, effect=Effect.CHANGES)
async def api_write(
    call: Call,
    method: Literal["POST", "PUT", "PATCH", "DELETE"],
    path: ApiPath,
    body: Annotated[LongText, Field(description="JSON text")] = "",
) -> str:
    """Call any writing API operation (search_api finds it). Those that permanently destroy data or change access are
    refused unless the user has allowed them."""
    route, sent = await parse_api_route(call, path), _parse_body(body)
    request = Request(method, route, sent.encode() if isinstance(sent, str) and route.matches("markdown/raw") else sent)
    await check_operation(call, request)
    if path.partition("?")[0].rstrip().endswith("/"):  # without its id, DELETE labels/ would remove them all
        raise Failure(Code.INVALID, "The path ends in a slash, as if a value were missing. Add it, or drop the slash.")
    budget = call.settings.max_output_bytes // 3
    await check_write(call.gitea, request)
    restoring = await prepare_deletion(call.gitea, request, budget) if method == "DELETE" else ""

    status, stored = await _send(call.gitea, request)
    stored, asked = (
        redact_answer(route, call.gitea.policy.filter_answer(stored)),
        sent if isinstance(sent, dict) else {},
    )
    done = join_parts(f"{request}: {status}", _format_answer(stored, asked, budget), restoring, by="\n")
    compare = _not_removed if method == "DELETE" else _not_stored
    return result_or_raise(done, compare(without_credentials(asked), stored))


async def _send(gitea: Gitea, request: Request) -> tuple[int, Any]:
    """Send the request, and return the status and what Gitea then holds. If that cannot be read, return its answer."""

    async def answer(reply: Reply) -> tuple[int, Any]:
        is_json = "json" in reply.media_type and reply.headers.get("content-length") != "0"
        return reply.status, (await gitea.read_json(reply)).data if is_json else decode(await reply.read())

    status, echo = await gitea.transport.send(request, answer)
    if not isinstance(echo, dict) or "id" not in echo:
        return status, echo
    route = replace(request.route, query=())
    if request.method == "POST":
        route /= str(echo.get("number", echo["id"]))
    with suppress(Failure):
        stored = await gitea.get(object, route)
        if isinstance(stored, dict) and stored.get("id") == echo["id"] and not gives_credential(route):
            return status, stored
    return status, echo


def _parse_body(body: str) -> object:
    try:
        sent = json.loads(body) if body.strip() else None
        json.dumps(sent, allow_nan=False, ensure_ascii=False).encode()  # Python reads more than JSON allows
    except (ValueError, RecursionError) as error:
        raise Failure(Code.INVALID, f"body is not JSON ({clip(str(error), 100)}), so nothing was sent.") from None
    return sent


def _format_answer(stored: Any, asked: dict[str, Any], budget: int) -> str:
    """Format what Gitea stored, without the empty fields that the request did not set."""
    if not stored:
        return ""
    if isinstance(stored, dict):
        stored = {name: value for name, value in stored.items() if value or name in asked}
    whole = stored if isinstance(stored, str) else compact_json(compact(stored))
    text = clip(whole, budget)
    return join_parts(
        fence(text) if isinstance(stored, str) else text,
        "(cut: api_read gives it all)" if text != whole else "",
        by="\n",
    )


def _not_stored(asked: dict[str, Any], stored: Any) -> list[str]:
    """Describe each field of the request that has another value in the answer."""
    if isinstance(stored, list):  # the labels of an issue come back as a bare list
        stored = {"labels": stored}
    if not isinstance(stored, dict):
        return []
    fields: dict[str, tuple[object, object]] = {}
    for name, value in asked.items():
        if name in NAMED_LISTS and isinstance(value, list) and name in stored:
            fields[name] = (set(map(str, value)), _found_in(stored[name], value))
        elif type(value) is type(stored.get(name)) and _differs(name, value, stored.get(name)):
            fields[name] = (value, stored[name])
    return differences(**fields)


def _not_removed(asked: dict[str, Any], stored: Any) -> list[str]:
    """Return what a DELETE's body named and the answer still lists. That body is not the wanted state."""
    if not isinstance(stored, dict):
        return []
    lists = [name for name in NAMED_LISTS if isinstance(asked.get(name), list)]
    return [
        f"removing {item} from {name}" for name in lists for item in sorted(_found_in(stored.get(name), asked[name]))
    ]


def _found_in(stored: Any, names: list[Any]) -> set[str]:
    """Return those of the names or ids that a stored list of labels, users or projects contains."""
    items = [item for item in stored or () if isinstance(item, dict)]
    present = {str(item.get(key)).casefold() for item in items for key in ("id", "name", "login")}
    return {str(name) for name in names if str(name).casefold() in present}


def _differs(name: str, asked: object, stored: object) -> bool:
    if isinstance(asked, str):
        is_normalised = NORMALISED_FIELD.search(name) or TIME.match(asked)
        return not is_normalised and not is_same_name(asked, str(stored))
    # A 0 asks Gitea to choose.
    return isinstance(asked, int) and asked != stored and (isinstance(asked, bool) or asked != 0)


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
    """Refuse to create something that would be invisible or undone, or that would overrule a protection."""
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


async def prepare_deletion(gitea: Gitea, request: Request, budget: int) -> str:
    """Read what is about to be deleted, and return how to restore it. Refuse if it could not be restored."""
    route = _readable_route(request.route)
    if route.matches("R/branches|tags/*/**") or route.matches("R/wiki/page/**"):
        return await _how_to_restore_from_git(repo_of(gitea, route), route)
    deleted = await _read_before_deletion(gitea, route)
    if isinstance(deleted, dict):
        if deleted.get("assets") or (
            route.matches("R/issues/comments/*") and await gitea.get(object, route / "assets")
        ):
            gitea.policy.require_dangerous(request, PERMANENT.format("its attached files"))
        if deleted.get("comments_count") and route.matches("R/pulls/**"):
            gitea.policy.require_dangerous(request, PERMANENT.format("its line comments"))
        if route.matches("R/labels|milestones/*"):
            deleted["was_on_issues"] = await _issues_using(repo_of(gitea, route), deleted)
    text = compact_json(compact(without_credentials(deleted)))
    if len(text.encode()) > budget:
        gitea.policy.require_dangerous(request, PERMANENT.format("more text than a result can keep"))
    return f"To restore it, create it again with these values: {clip(text, budget)}" if deleted else ""


async def _read_before_deletion(gitea: Gitea, route: Route) -> Any:
    """Return what is about to be deleted, or None if deleting it loses nothing."""
    if route.matches("R/issues/*/times/*"):
        times = await gitea.get_all(dict[str, Any], replace(route, segments=route.segments[:-1]))
        return [entry for entry in times if str(entry["id"]) == route.segments[-1]]
    if route.matches("R/issues/*/times"):
        return await gitea.get_all(object, route)
    return await gitea.get_or_none(object, route) if any(map(route.matches, READABLE)) else None


def _readable_route(route: Route) -> Route:
    """Return the route at which the thing that is being deleted can be read."""
    route = replace(route, query=(), is_free_form=False)
    if route.matches("R/issues/*/comments/*"):  # an older address of the same comment
        return replace(route, segments=(*route.segments[:4], *route.segments[5:]))
    return route


async def _how_to_restore_from_git(repo: Repo, route: Route) -> str:
    if route.matches("R/wiki/**"):
        page = await repo.gitea.get(WikiPage, route)
        return f"Its text stays in the wiki's git history, at the revision {page.revision}."
    if route.matches("R/branches/**"):
        branch = await repo.get_branch("/".join(route.segments[4:]))
        return f"To restore it: create_branch {compact_json({'branch': branch.name, 'from_ref': branch.sha})}"
    tag = await repo.gitea.get(Tag, route)
    body = {"tag_name": tag.name, "target": tag.sha, "message": clip(tag.message, 2000)}
    return f"To restore it: api_write POST {repo.api.path}/tags {compact_json(body)}"


async def _issues_using(repo: Repo, thing: Mapping[str, Any]) -> list[int]:
    """Return the numbers of the issues that have this label or milestone."""
    route = (repo.api / "issues").where(state="all")
    if "title" in thing:
        issues = await repo.gitea.get_all(Issue, route.where(milestones=thing["id"]))
        return [issue.number for issue in issues if issue.milestone and issue.milestone.id == thing["id"]]
    issues = await repo.gitea.get_all(Issue, route.where(labels=thing["name"]))
    return [issue.number for issue in issues if thing["id"] in map(attrgetter("id"), issue.labels)]
