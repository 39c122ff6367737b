"""api_write: any writing operation of the API, with checks before it and a read-back after it."""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Reply, Request
from gitea_mcp_py.gitea.policy.operations import gives_credential
from gitea_mcp_py.gitea.swagger import Operation
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.words import clip, compact_json, decode, fence, join_parts, one_line
from gitea_mcp_py.session.permissions import texts_in
from gitea_mcp_py.session.results import note_own_words
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.batches import Done, Finish, Outcome, check_batch_size, run_each, write_each
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.tool import Effect, tool
from gitea_mcp_py.toolkit.writes import differences, note_created, result_or_raise
from gitea_mcp_py.tools.api.checks import prepare_write
from gitea_mcp_py.tools.api.compact import compact, without_credentials
from gitea_mcp_py.tools.api.effects import remarks_on_effect
from gitea_mcp_py.tools.api.paths import ApiPath, check_operation, parse_api_route, redact_answer

# If this process made one of these, deleting it cannot destroy anyone else's work.
UNDOABLE = ("R/hooks|keys", "orgs/*/hooks", "user/hooks|keys|gpg_keys")
# Gitea normalises the values of these fields.
NORMALISED_FIELD = re.compile(r"color|key|interval|content")
IDENTIFYING_FIELDS = ("id", "number", "name")
NAMED_LISTS = ("labels", "assignees", "projects")
REACTIONS = {"👍": "+1", "👎": "-1", "😄": "laugh", "🎉": "hooray", "😕": "confused", "❤": "heart", "🚀": "rocket"}
REACTIONS |= {"👀": "eyes", "thumbsup": "+1", "thumbsdown": "-1", "tada": "hooray", "smile": "laugh"}
TIME = re.compile(r"\d{4}-\d\d-\d\dT")


MAX_REQUESTS = 100
Method = Literal["POST", "PUT", "PATCH", "DELETE"]


@dataclass(frozen=True)
class ApiRequest:
    method: Method
    path: str
    body: LongText = ""

    def __str__(self) -> str:
        return f"{self.method} {one_line(clip(self.path, 200))}"


class Prepared(NamedTuple):
    given: Request
    to_send: Request | None
    """None if it would change nothing."""
    restoring: str


class Sent(NamedTuple):
    request: Request
    status: int
    echo: Any
    """Gitea's answer."""
    restoring: str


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
    is_single = bool(method and path)
    if is_single == bool(requests) or (requests and (method or path or body)):
        raise Failure(Code.INVALID, "Give method and path, or requests.")
    wanted = [ApiRequest(method, path, body)] if method else requests
    check_batch_size(wanted, MAX_REQUESTS, "requests")
    budget = call.settings.max_output_bytes // (3 if is_single else 2 * len(wanted) + 1)

    judged = await run_each(call, wanted, partial(_prepare, call, budget))
    if not is_single:
        _require_all_allowed(wanted, judged)

    # A request is checked while the one before it is read back, but it is sent only after that.
    all_read_back = asyncio.Event()
    all_read_back.set()

    async def send_one(place: int) -> Done | Finish:
        prepared = judged[place].result
        if place:  # an earlier request may have changed what this one needs or replaces
            call.gitea.forget_reads()
            prepared = await _prepare(call, budget, wanted[place])
        if isinstance(prepared, Failure):
            raise prepared
        given, request, restoring = prepared
        if not request:
            return Done(f"No change: {given.route.repository} already has these settings.")
        await all_read_back.wait()
        sent = await _send(call, request, restoring)
        note_own_words(call.reads, texts_in(given.body))
        all_read_back.clear()
        return partial(verify_one, sent)

    async def verify_one(sent: Sent) -> Done:
        try:
            return Done(await _verify(call, sent, budget, is_brief=not is_single))
        finally:
            all_read_back.set()

    return await write_each(
        call,
        range(len(wanted)),
        send_one,
        head="Done: {}",
        name=lambda place: str(wanted[place]),
        rest=lambda left: {"requests": [call.progress.arguments["requests"][place] for place in left]},
        is_single=is_single,
    )


def _require_all_allowed(wanted: Sequence[ApiRequest], judged: Sequence[Outcome[ApiRequest, Prepared]]) -> None:
    """Refuse a batch if one request is forbidden or malformed. An earlier request may cure any other failure."""
    for request, result in judged:
        if isinstance(result, Failure) and result.code in (Code.BLOCKED, Code.INVALID):
            raise Failure(result.code, f"Nothing was sent, because of {request}: {result.message}")
    if len(judged) < len(wanted):
        raise Failure(Code.TIMEOUT, "Nothing was sent, since there was no time to check every request. Split them.")


async def _prepare(call: Call, budget: int, written: ApiRequest) -> Prepared:
    """Check a request, and note the permissions that it needs."""
    route, sent = await parse_api_route(call, written.path), _parse_body(written.body)
    is_raw = isinstance(sent, str) and route.matches("markdown/raw")
    request = Request(written.method, route, str(sent).encode() if is_raw else sent)
    request = _with_api_spellings(request, await check_operation(call, request))
    if written.path.partition("?")[0].rstrip().endswith("/"):  # without its id, DELETE labels/ would remove them all
        raise Failure(Code.INVALID, "The path ends in a slash, as if a value were missing. Add it, or drop the slash.")
    to_send, restoring = await prepare_write(call, request, budget)
    if to_send:
        await call.guard.judge_request(to_send)
    return Prepared(request, to_send, restoring)


async def _send(call: Call, request: Request, restoring: str) -> Sent:
    """Send a request, and note anything that it made and that this process may delete again."""

    async def answer(reply: Reply) -> Sent:
        is_json = "json" in reply.media_type and reply.headers.get("content-length") != "0"
        echo = (await call.gitea.read_json(reply)).data if is_json else decode(await reply.read())
        return Sent(request, reply.status, echo, restoring)

    sent, route = await call.gitea.transport.send(request, answer), request.route
    has_id = isinstance(sent.echo, dict) and "id" in sent.echo
    if request.method == "POST" and has_id and any(map(route.matches, UNDOABLE)):
        note_created(call, replace(route, query=()) / sent.echo["id"])
    return sent


async def _verify(call: Call, sent: Sent, budget: int, *, is_brief: bool) -> str:
    """Describe what Gitea stored, or raise if that is not what was sent. If brief, name only what identifies it."""
    request, status, echo, restoring = sent
    route = request.route
    stored = redact_answer(route, call.gitea.policy.filter_answer(await _read_back(call.gitea, request, echo)))
    asked = request.body if isinstance(request.body, dict) else {}
    shown = stored
    if is_brief and isinstance(stored, dict | list) and not gives_credential(route):
        shown = {name: stored[name] for name in IDENTIFYING_FIELDS if isinstance(stored, dict) and name in stored}
    done = join_parts(
        f"{request}: {status}",
        _format_answer(shown, asked, budget),
        restoring,
        *await remarks_on_effect(call, request, stored),
        by=" " if is_brief else "\n",
    )
    compare = _not_removed if request.method == "DELETE" else _not_stored
    return result_or_raise(done, compare(without_credentials(asked), stored))


async def _read_back(gitea: Gitea, request: Request, echo: Any) -> Any:
    """Return what Gitea holds after a request. If that cannot be read, return its answer."""
    if not isinstance(echo, dict) or "id" not in echo:
        return echo
    route = replace(request.route, query=())
    if request.method == "POST":
        route /= str(echo.get("number", echo["id"]))
    with suppress(Failure):
        stored = await gitea.get(object, route)
        if isinstance(stored, dict) and stored.get("id") == echo["id"] and not gives_credential(route):
            return stored
    return echo


def _with_api_spellings(request: Request, operation: Operation | None) -> Request:
    """Spell a choice such as "Write" and an emoji such as 👍 in the only way that Gitea accepts."""
    if not isinstance(request.body, dict):
        return request
    body = dict(request.body)
    for parameter in operation.body or () if operation else ():
        choices = {choice.casefold(): choice for choice in parameter.kind.split("|")}
        if "|" in parameter.kind and isinstance(value := body.get(parameter.name), str):
            body[parameter.name] = choices.get(value.strip().casefold(), value)
    if request.route.segments[-1] == "reactions" and isinstance(content := body.get("content"), str):
        name = content.strip(": \ufe0f").lower()
        body["content"] = REACTIONS.get(name[:1], REACTIONS.get(name, name))
    return replace(request, body=body)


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
    stored = _with_teams_right(stored)
    fields: dict[str, tuple[object, object]] = {}
    for name, value in asked.items():
        if name in NAMED_LISTS and isinstance(value, list) and name in stored:
            fields[name] = (set(map(str, value)), _found_in(stored[name], value))
        elif name in stored and isinstance(value, list) and all(isinstance(item, str) for item in value):
            if dropped := [item for item in value if not _is_listed(item, stored[name])]:
                fields[name] = (set(value), set(value) - set(dropped))
        elif type(value) is type(stored.get(name)) and _differs(name, value, stored.get(name)):
            fields[name] = (value, stored[name])
    return differences(**fields)


def _with_teams_right(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in the permission of a team that has the same right in each unit, for which Gitea shows "none"."""
    rights = set((stored.get("units_map") or {}).values())
    return stored | {"permission": rights.pop()} if len(rights) == 1 and stored.get("permission") == "none" else stored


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


def _is_listed(item: str, stored: Any) -> bool:
    """Return whether a stored list has a value. A webhook's event may be stored as the several that it stands for."""
    wanted = item.strip().casefold().removesuffix("_only")
    names = [str(other).casefold() for other in stored or ()]
    return any(isinstance(other, dict) for other in stored or ()) or any(
        f"{name}_".startswith(f"{wanted}_") for name in names
    )


def _differs(name: str, asked: object, stored: object) -> bool:
    if isinstance(asked, str):
        is_normalised = NORMALISED_FIELD.search(name) or TIME.match(asked)
        return not is_normalised and not is_same_name(asked, str(stored))
    # A 0 asks Gitea to choose.
    return isinstance(asked, int) and asked != stored and (isinstance(asked, bool) or asked != 0)
