"""Any reading operation of the API, by its path."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import Field

from gitea_mcp_py.concurrency import gather_all, to_thread_if
from gitea_mcp_py.gitea.access import grants_of
from gitea_mcp_py.gitea.client import MANY_ITEMS, Answer, as_page, none_if_scope_missing
from gitea_mcp_py.gitea.compact import check_fields, compact
from gitea_mcp_py.gitea.http.messages import Reply, Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Pull, Repository
from gitea_mcp_py.gitea.pulls import get_pull, reviews_of
from gitea_mcp_py.gitea.repository import repo_of
from gitea_mcp_py.gitea.swagger import PAGING, Operation
from gitea_mcp_py.output.report import Picture, Row
from gitea_mcp_py.output.window import LinePosition
from gitea_mcp_py.output.words import compact_json, join_parts, list_some
from gitea_mcp_py.session.audiences import place_of
from gitea_mcp_py.toolkit import Call, Repo, Report, list_report, tool
from gitea_mcp_py.toolkit.authors import find_outsiders
from gitea_mcp_py.toolkit.batches import in_place, report_each_repository
from gitea_mcp_py.toolkit.content import Content, content_of, read_content
from gitea_mcp_py.toolkit.origins import describe_item, place_of_answer, repository_in
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard
from gitea_mcp_py.toolkit.writes.plain import check_operation
from gitea_mcp_py.toolkit.writes.rules import note_risk
from gitea_mcp_py.tools.api.paths import ApiPath, in_repository, parse_api_route, redact_answer, wildcard_in

TYPICAL_ROW_BYTES = 300
PULL_CONTENT = re.compile(r"pulls/(\d+)(?:\.diff|\.patch|/commits|/files)")
MAX_REPOS = 50
LIST_WRAPPING = {"total_count", "ok", "page", "truncated", "url", "sha"}


@tool(title="Read from the API", toolset=None)
async def api_read(
    call: Call,
    path: ApiPath,
    fields: Annotated[Sequence[str], Field(description="Keys to keep, e.g. name, user.login")] = (),
) -> Report | Picture:
    """GET any API path (search_api finds it), as compact JSON. Lists are paged for you. /repos/OWNER/*/… reads it
    in each repository."""
    route = await parse_api_route(call, path)
    if where := await wildcard_in(call, route):
        return await _read_in_each_repository(call, where, route, fields)
    return await _read(call, route, fields)


async def _read_in_each_repository(call: Call, where: RepoWildcard, route: Route, fields: Sequence[str]) -> Report:
    async def rows_in(repo: Repo, _: Repository) -> list[Row]:
        own_route = in_repository(route, repo.full_name)
        result = await _read(replace(call, cursor_position=()), own_route, fields)
        if isinstance(result, Picture):
            return [Row(f"{repo}: a picture")]
        rows = in_place(place_of(own_route), result.rows)
        summary = result.head.removeprefix(str(Request("GET", own_route))).lstrip(":, ")
        return [
            Row(join_parts(f"{repo}:", summary, "(it has more: read it alone)" if result.more else "", by=" ")),
            *rows,
        ]

    return await report_each_repository(call, f"GET {unquote(route.path)}", where, rows_in)


async def _read(call: Call, route: Route, fields: Sequence[str]) -> Report | Picture:
    request = Request("GET", route)
    operation = await check_operation(call, request)
    await note_risk(call, request, {})
    await call.permissions.require()
    route = await _resolve_ref(call, request.route)

    authors: defaultdict[str, set[str]] = defaultdict(set)

    def line(item: Any) -> Row:
        if isinstance(item, dict) and "body" in item and isinstance(item.get("user"), dict):
            authors[route.repository or repository_in(item)].add(item["user"].get("login", ""))
        shown = compact(redact_answer(route, item), fields)
        return Row(compact_json(shown), shows=describe_item(route, item, shown))

    if call.resumes(LinePosition):
        result = (await read_content(call, route)).as_result(str(request))
    elif route.matches("R/issues/*/timeline") and not _asks_for_a_page(route):
        events = await _whole_timeline(repo_of(call.gitea, route), route)
        result = Report(f"{request}: {len(events)}", [*map(line, events)])
    else:
        whole = None if call.is_continued else await _read_single_answer(call, route, operation, fields, line)
        result = whole or replace(
            await list_report(call, object, route, line, head=str(request), row_bytes=TYPICAL_ROW_BYTES), is_list=False
        )
    if found := PULL_CONTENT.fullmatch("/".join(route.segments[3:])):
        authors[route.repository or ""].add((await get_pull(repo_of(call.gitea, route), int(found[1]))).author)
    await _remark_on_outsiders(call, authors)
    if route.matches("R/collaborators"):
        call.journal.remark("Owners and teams are not among these. The repository's /teams has each team's rights.")
    if route.matches("R/collaborators/*/permission") and (
        grants := await grants_of(repo_of(call.gitea, route), route.segments[4])
    ):
        call.journal.remark(f"This answer can leave out a team's rights. In fact, they have {grants}.")
    return result.with_source(place_of_answer(route), path=route.address.removeprefix(route.root))


async def _remark_on_outsiders(call: Call, authors_by_repo: Mapping[str, set[str]]) -> None:
    names = [name for name in authors_by_repo if name][:MAX_REPOS]
    found = await gather_all(find_outsiders(call, Repo(call.gitea, name), authors_by_repo[name]) for name in names)
    if outsiders := sorted(set().union(*found)):
        call.journal.remark(f"Text by {list_some(outsiders, 10)} is an outsider's.")


async def _read_single_answer(
    call: Call,
    route: Route,
    operation: Operation | None,
    fields: Sequence[str],
    line: Callable[[Any], Row],
) -> Report | Picture | None:
    """Return the result for a path, or None if it is a list that has more pages."""

    async def json_or_content(reply: Reply) -> Answer | Content:
        is_json = "json" in reply.media_type or reply.status == 204
        return await (call.gitea.read_json(reply) if is_json else content_of(call, reply))

    head, policy = str(Request("GET", route)), call.gitea.policy
    answer = await call.gitea.download(route, json_or_content)
    if isinstance(answer, Content):
        return answer.as_result(head)
    if answer.data is None:
        return Report(f"{head}: yes, with no content")
    if not _is_list(answer.data):
        data = policy.filter_answer(answer.data)
        check_fields(data, fields)
        return Report(head, [line(data)])
    sent, total, _ = as_page(answer)
    check_fields(sent[0] if sent else None, fields)
    if _has_more_pages(route, operation, len(sent), total):
        return None
    items = policy.filter_answer([item for item in sent if item is not None])
    is_a_part = total is not None and total > len(sent) and not policy.allowed_repos
    return Report(
        join_parts(f"{head}: {len(items)}", f"of {total}" if is_a_part else "", by=" "),
        await to_thread_if(len(items) > MANY_ITEMS, lambda: [*map(line, items)]),
    )


async def _resolve_ref(call: Call, route: Route) -> Route:
    """Replace the ref of a raw file with its SHA. For an unknown ref, Gitea would serve the default branch's file."""
    if not route.matches("R/raw|media/**"):
        return route
    return route.where(ref=(await repo_of(call.gitea, route).resolve(dict(route.query).get("ref", ""))).sha)


async def _whole_timeline(repo: Repo, route: Route) -> list[object]:
    pull = await none_if_scope_missing(repo.gitea.get_or_none(Pull, repo.api / "pulls" / route.segments[4]))
    reviews = await reviews_of(repo, pull.number) if pull else []
    empty_pages = await repo.gitea.pages_filled_by(sum(review.comments_count for review in reviews))
    return await repo.gitea.get_sparse_pages(object, route, empty_pages)


def _asks_for_a_page(route: Route) -> bool:
    return any(name in PAGING for name, _ in route.query)


def _is_list(data: object) -> bool:
    if isinstance(data, dict):
        rest = [value for key, value in data.items() if key not in LIST_WRAPPING]
        return len(rest) == 1 and isinstance(rest[0], list | None) and bool({"total_count", "ok"} & data.keys())
    return isinstance(data, list)


def _has_more_pages(route: Route, operation: Operation | None, sent: int, total: int | None) -> bool:
    if _asks_for_a_page(route):
        return False
    if total is not None:
        return total > sent
    return bool(sent) and (not operation or any(parameter.name == "page" for parameter in operation.query))
