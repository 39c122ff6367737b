"""Every other operation of the API, by its path."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NoReturn

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Answer, as_list
from gitea_mcp_py.gitea.description import PAGING, Operation
from gitea_mcp_py.gitea.messages import Reply, Request
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.operations import gives_credential
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.route import Route
from gitea_mcp_py.text.budget import Report, lines
from gitea_mcp_py.text.compact import check_fields, compact, without_credentials
from gitea_mcp_py.text.remotes import api_path, repository_name
from gitea_mcp_py.text.words import clip, compact_json, decode, fence, joined
from gitea_mcp_py.views.content import Content, Picture, content_of, read_content
from gitea_mcp_py.views.listing import listing
from gitea_mcp_py.views.outcome import confirmed, differences

ApiPath = Annotated[str, Field(description="Below /api/v1, with its query")]

TYPICAL_ROW_BYTES = 300
LIST_WRAPPING = {"total_count", "ok", "page", "truncated", "url", "sha"}
DEFAULT_REPO = "/repos/{owner}/{repo}"


async def api_read(
    call: Call,
    path: ApiPath,
    fields: Annotated[Sequence[str], Field(description="Keys to keep, e.g. name, user.login")] = (),
) -> Report | Picture:
    """GET any API path (search_api finds it), as compact JSON. Lists are paged for you."""
    request = Request("GET", await _route(call, path))
    operation = await _checked(call, request)
    route, head = await _with_ref_resolved(call, request.route), str(request)
    if len(call.position) > 1:
        return (await read_content(call, route)).shown(head)

    def line(item: Any) -> str:
        return compact_json(compact(_safe(route, item), fields))

    async def json_or_content(reply: Reply) -> Answer | Content:
        is_json = "json" in reply.media_type or reply.status == 204
        return await (call.gitea.read_json(reply) if is_json else content_of(call, reply))

    if not call.position:
        answer = await call.gitea.download(route, json_or_content)
        if isinstance(answer, Content):
            return answer.shown(head)
        if not _is_list(answer.data):
            data = call.gitea.policy.visible(answer.data)
            check_fields(data, fields)
            return Report(
                f"{head}: yes, with no content" if data is None else head, lines(data is not None and line(data))
            )
        sent, total = as_list(answer)
        check_fields(sent[0] if sent else None, fields)
        if not _has_more_pages(route, operation, len(sent), total):
            items = call.gitea.policy.visible(sent)
            of_total = total and total > len(sent) and not call.gitea.policy.allowed_repos and f"of {total}"
            return Report(joined(f"{head}: {len(items)}", of_total, by=" "), lines(*map(line, items)))
    return await listing(call, object, route, line, head=head, row_bytes=TYPICAL_ROW_BYTES)


async def api_write(
    call: Call,
    method: Literal["POST", "PUT", "PATCH", "DELETE"],
    path: ApiPath,
    body: Annotated[str, Field(description="JSON text")] = "",
) -> str:
    """Call any writing API operation (search_api finds it). Those that destroy data or change access are refused
    unless the user has allowed them."""
    route, sent = await _route(call, path), _parsed(body)
    request = Request(method, route, sent.encode() if isinstance(sent, str) and route.matches("markdown/raw") else sent)
    await _checked(call, request)
    if path.partition("?")[0].rstrip().endswith("/"):  # without its id, DELETE labels/ would remove them all
        raise Failure(Code.INVALID, "The path ends in a slash, as if a value were missing. Add it, or drop the slash.")

    if method == "DELETE" and route.matches("R/branches/**"):
        await _require_no_open_pull(_repo_of(call, route), "/".join(route.segments[4:]))

    async def answer(reply: Reply) -> tuple[int, Any]:
        data = await reply.read()
        return reply.status, json.loads(data) if data and "json" in reply.media_type else decode(data)

    status, stored = await call.gitea.transport.exchange(request, answer)
    asked = sent if isinstance(sent, dict) else {}
    not_done = []
    if isinstance(stored, dict):
        not_done = _not_stored(asked, stored)
        stored = {name: value for name, value in stored.items() if value or name in asked}
    shown = (
        stored if isinstance(stored, str) else compact_json(compact(_safe(route, call.gitea.policy.visible(stored))))
    )
    room = call.settings.max_output_bytes // 3
    is_cut = len(shown.encode()) > room and "Its answer is cut here; api_read gives the whole."
    shown = fence(clip(shown, room)) if stored and isinstance(stored, str) else stored and clip(shown, room)
    return confirmed(joined(f"{request}: {status}", shown, is_cut, by="\n"), not_done)


async def _route(call: Call, written: str) -> Route:
    path, query = api_path(written, call.gitea.site)
    if DEFAULT_REPO in path:
        name = str(await call.repo(""))
        path = path.replace(DEFAULT_REPO, f"/repos/{name}")
        call.pinned = {"path": written.replace(DEFAULT_REPO[1:], f"repos/{name}")}
    if placeholder := re.search(r"\{[\w-]+\}", path):
        raise Failure(Code.INVALID, f"The path still holds {placeholder[0]}. Put its value there.")
    route = replace(Route.parse(path, query), is_free_form=True)
    if not route.segments:
        raise Failure(Code.INVALID, "The path is empty. search_api finds one.")
    return route


async def _checked(call: Call, request: Request) -> Operation | None:
    call.gitea.policy.check(request)  # a refusal comes before any request, even for the description
    description = await call.app.descriptions.current(call.gitea)
    if operation := description.find(request) if description else None:
        operation.check(request)
    return operation


async def _with_ref_resolved(call: Call, route: Route) -> Route:
    """For a ref that it does not know, Gitea would serve the default branch's file."""
    if not route.matches("R/raw|media/**"):
        return route
    route = route.where(ref=(await _repo_of(call, route).resolve(dict(route.query).get("ref", ""))).sha)
    call.pinned = {"path": route.address.removeprefix(route.root)}
    return route


async def _require_no_open_pull(repo: Repo, branch: str) -> None:
    """Gitea would close it, and say nothing."""
    if not (await repo.info()).has_pull_requests:
        return
    for pull in await repo.gitea.all(Pull, repo.api / "pulls"):
        if branch == pull.base.ref or (branch, pull.base.repository) == (pull.head.ref, pull.head.repository):
            raise Failure(
                Code.CONFLICT, f"The open pull request #{pull.number} uses that branch. Merge or close it first."
            )


def _repo_of(call: Call, route: Route) -> Repo:
    return Repo(call.gitea, repository_name(route.repository or "", call.gitea.site))


def _not_stored(asked: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    """Gitea rewrites text (colours, dates) and fills in a 0, so only switches, numbers and a state count."""
    comparable = {
        name: (value, stored[name])
        for name, value in asked.items()
        if type(value) is type(stored.get(name))
        and (isinstance(value, bool) or (value and (isinstance(value, int) or name == "state")))
    }
    return differences(**comparable)


def _parsed(body: str) -> object:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        return json.loads(body, parse_constant=refuse) if body.strip() else None
    except (ValueError, RecursionError) as error:
        raise Failure(Code.INVALID, f"body is not JSON ({clip(str(error), 100)}), so nothing was sent.") from None


def _is_list(data: object) -> bool:
    if isinstance(data, dict):
        rest = [value for key, value in data.items() if key not in LIST_WRAPPING]
        return len(rest) == 1 and isinstance(rest[0], list | None) and bool({"total_count", "ok"} & data.keys())
    return isinstance(data, list)


def _has_more_pages(route: Route, operation: Operation | None, sent: int, total: int | None) -> bool:
    if any(name in PAGING for name, _ in route.query):  # the caller wants just that page
        return False
    if total is not None:
        return total > sent
    return bool(sent) and (not operation or any(parameter.name == "page" for parameter in operation.query))


def _safe(route: Route, data: Any) -> Any:
    """An operation that exists to hand out a credential is guarded, so the user has chosen to let it be seen."""
    return without_credentials(data, keep=("token", "client_secret") if gives_credential(route) else ())
