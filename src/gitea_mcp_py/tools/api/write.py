"""api_write: any writing operation of the API."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from gitea_mcp_py.gitea.compact import compact
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import gives_credential
from gitea_mcp_py.output.words import clip, compact_json, fence, join_parts, list_some
from gitea_mcp_py.session.permissions import texts_in
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.locks import things_of
from gitea_mcp_py.toolkit.origins import note_answer
from gitea_mcp_py.toolkit.repo_argument import require_repositories
from gitea_mcp_py.toolkit.writes import Task, Writer, write_each
from gitea_mcp_py.toolkit.writes.plain import plan_request
from gitea_mcp_py.toolkit.writes.read_back import Stored
from gitea_mcp_py.tools.api.effects import remarks_on_effect
from gitea_mcp_py.tools.api.paths import ApiPath, in_repository, parse_api_route, redact_answer, wildcard_in

IDENTIFYING_FIELDS = ("id", "number", "name")
NAMING_FIELDS = ("name", "username", "title", "repo_name", "new_name", "new_branch_name", "tag_name", "rule_name")
MAX_REQUESTS = 100
NO_SINGLE_REQUEST: dict[str, object] = {"method": None, "path": None, "body": None}
Method = Literal["POST", "PUT", "PATCH", "DELETE"]


@dataclass(frozen=True)
class ApiRequest:
    method: Method
    path: str
    body: LongText = ""


@tool(title="Write through the API", toolset=None, effect=Effect.CHANGES, is_batch=True)
async def api_write(
    call: Call,
    method: Method | None = None,
    path: ApiPath = "",
    body: Annotated[LongText, Field(description="JSON text")] = "",
    requests: Annotated[Sequence[ApiRequest], Field(description="Up to 100 instead, in order")] = (),
) -> str:
    """Call any writing API operation (search_api finds it). Those that destroy data or change access ask
    for the user's permission, once for all requests."""
    if bool(method and path) == bool(requests) or (requests and (method or path or body)):
        raise Failure(Code.INVALID, "Give method and path, or requests.")
    given = [ApiRequest(method, path, body)] if method else requests
    check_batch_size(given, MAX_REQUESTS, "requests")
    written = [each for one in given for each in await _for_each_repository(call, one)]
    check_batch_size(written, MAX_REQUESTS, "requests")
    is_batch = bool(requests) or written != given
    budget = call.settings.max_output_bytes // (2 * len(written) + 1)

    parsed = [await _parse_request(call, one) for one in written]
    succeeded: set[int] = set()

    async def send(position: int, writer: Writer) -> str:
        request = parsed[position]
        change = await plan_request(call, request, budget)
        await writer.check(change)
        await writer.wait_for_turn()
        _require_no_failed_start(request, [parsed[earlier] for earlier in range(position) if earlier not in succeeded])
        stored = await writer.make(change)
        if not writer.not_done:
            succeeded.add(position)
        call.reads.note_own_texts(texts_in(request.body))
        note_answer(call, request.route, stored.data)
        return await _describe(call, request, stored, budget, is_brief=is_batch)

    return await write_each(
        call,
        [Task(str(request), things_of(request.route), partial(send, at)) for at, request in enumerate(parsed)],
        head="Done: {}" if is_batch else "",
        rest=lambda left: NO_SINGLE_REQUEST | {"requests": [_as_argument(written[position]) for position in left]},
        refusing=(Code.BLOCKED, Code.INVALID),  # an earlier request may cure any other failure
        in_order=True,
    )


async def _for_each_repository(call: Call, given: ApiRequest) -> list[ApiRequest]:
    """Turn a request to /repos/owner/* into one for each of the owner's repositories."""
    route = (await _parse_request(call, given)).route
    if not (where := await wildcard_in(call, route)):
        return [given]
    if not where.owner:
        raise Failure(Code.INVALID, "A write needs the owner of the repositories, as in /repos/owner/*.")
    if given.method == "DELETE" and route.matches("R"):
        raise Failure(Code.INVALID, "Name each repository that is to be deleted.")
    repositories = await require_repositories(call.gitea, where)
    adds_content = given.method != "DELETE" and not route.matches("R")  # access must end in an archived repository too
    if left_out := [info.full_name for info in repositories if info.archived and adds_content]:
        call.journal.remark(f"Left out as archived: {list_some(left_out, 10)}.")
    names = [info.full_name for info in repositories if info.full_name not in left_out]
    return [replace(given, path=in_repository(route, name).address.removeprefix(route.root)) for name in names]


def _as_argument(request: ApiRequest) -> dict[str, str]:
    return {name: value for name, value in asdict(request).items() if value}


def _require_no_failed_start(request: Request, failed: Sequence[Request]) -> None:
    """Refuse a request to a thing that an earlier one has failed to create or rename. It would hit an older one."""
    path = f"{'/'.join(request.route.segments)}/".casefold()
    for earlier in failed:
        body = earlier.body if isinstance(earlier.body, dict) else {}
        is_elsewhere = earlier.route.matches("R/*/**") and not earlier.route.matches("R/forks|generate")
        if is_elsewhere and not request.route.is_below(Route(earlier.route.segments[:4])):
            continue
        if any(f"/{body[key]}/".casefold() in path for key in NAMING_FIELDS if body.get(key)):
            raise Failure(Code.CONFLICT, f"It was not sent, since it depends on {earlier}, which has failed.")


async def _parse_request(call: Call, written: ApiRequest) -> Request:
    route, body = await parse_api_route(call, written.path), _parse_body(written.body)
    if written.path.partition("?")[0].rstrip().endswith("/"):  # without its id, DELETE labels/ would remove them all
        raise Failure(Code.INVALID, "The path ends in a slash, as if a value were missing. Add it, or drop the slash.")
    is_raw = isinstance(body, str) and route.matches("markdown/raw")
    return Request(written.method, route, str(body).encode() if is_raw else body)


async def _describe(call: Call, request: Request, stored: Stored, budget: int, *, is_brief: bool) -> str:
    """Describe what Gitea holds after a request. If brief, name only what identifies it."""
    route, sent = request.route, stored.sent
    data = sent.answer if sent and gives_credential(route) else stored.data
    shown = data = redact_answer(route, call.gitea.policy.filter_answer(data))
    if is_brief and isinstance(data, dict | list) and not gives_credential(route):
        shown = {name: data[name] for name in IDENTIFYING_FIELDS if isinstance(data, dict) and name in data}
    return join_parts(
        f"{request}: {sent.status or 'stored'}" if sent else f"No change: {request} asks for what is there already.",
        _format_answer(shown, request.body if isinstance(request.body, dict) else {}, budget),
        *await remarks_on_effect(call, request, data),
        by=" " if is_brief else "\n",
    )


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
