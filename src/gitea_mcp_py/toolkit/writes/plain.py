"""Describes any writing request of the API as a change, with its checks and its read-back."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gitea_mcp_py.concurrency import gather, prefetch, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.access import team_at
from gitea_mcp_py.gitea.compact import REDACTED, compact, without_credentials
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import belongs_to_a_tool, interpretations
from gitea_mcp_py.gitea.policy.rules import UseToolInstead
from gitea_mcp_py.gitea.repository import repo_of
from gitea_mcp_py.gitea.site import description_of
from gitea_mcp_py.gitea.swagger import Operation
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.words import clip, compact_json, join_parts, list_some
from gitea_mcp_py.session.permissions import texts_in
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.origins import note_answer
from gitea_mcp_py.toolkit.writes.change import ANY_VALUE, Change, Sent, Unreadable, Waiver
from gitea_mcp_py.toolkit.writes.departures import assignments_at_stake, describe_lost_assignments, is_departure
from gitea_mcp_py.toolkit.writes.descriptions import as_stable_json
from gitea_mcp_py.toolkit.writes.hidden_losses import describe_hidden_losses
from gitea_mcp_py.toolkit.writes.hook_events import meant_events, without_implied
from gitea_mcp_py.toolkit.writes.kept_fields import HOOKS, is_reset_by, resets_fields, with_kept_fields
from gitea_mcp_py.toolkit.writes.notifications import plan_marking
from gitea_mcp_py.toolkit.writes.read_back import Look, Stored, exists, read_effect, read_object, readable_route
from gitea_mcp_py.toolkit.writes.rules import STORES_NOTHING, must_be_read, written_unit
from gitea_mcp_py.toolkit.writes.state_checks import check_state, describe_side_effect, is_harmless, prepare_deletion
from gitea_mcp_py.toolkit.writes.stored_values import DUE_DATES, is_shown, not_stored, shown_name

CREATES_REPOSITORY = ("user/repos", "org|orgs/*/repos", "admin/users/*/repos", "R/generate")
HAS_BODY = ("R/issues|pulls|releases/*", "R/issues/comments/*")
# A request that has one of these fields removes another on purpose.
REPLACES_ANOTHER = re.compile(r"(unset|internal|external|has)_.*|assignees?|units.*")
REACTIONS = {"👍": "+1", "👎": "-1", "😄": "laugh", "🎉": "hooray", "😕": "confused", "❤": "heart", "🚀": "rocket"}
REACTIONS |= {"👀": "eyes", "thumbsup": "+1", "thumbsdown": "-1", "tada": "hooray", "smile": "laugh"}
TEAM_UNITS = [
    f"repo.{unit}" for unit in ("code", "issues", "pulls", "releases", "wiki", "projects", "packages", "actions")
]
NOTE_BYTES = 2_000


async def check_operation(call: Call, request: Request) -> Operation | None:
    """Check a request against the policy and the API description. Return its operation, if the description has it."""
    _require_allowed(call, request)  # a refusal comes before any request, even for the description
    description = await description_of(call.gitea)
    operation = description.find(request) if description else None
    if operation:
        is_completed = request.method == "PATCH" and resets_fields(request.method, request.route)
        operation.check(request, may_lack_fields=is_completed)
    return operation


async def plan_request(call: Call, request: Request, note_bytes: int = NOTE_BYTES) -> Change[Stored]:
    """Check a request against the current state, and complete it. `note_bytes` limits the text on how to undo it."""
    route, method = request.route, request.method
    operation, current = await _check_and_read(call, request)
    request = await _with_resolved_commit(call, _with_safe_defaults(_with_api_spellings(request, operation)))
    if method == "PUT" and (route.matches("notifications") or route.matches("R/notifications")):
        return await plan_marking(call, request)
    asked = request.body if isinstance(request.body, dict) else {}
    if current and any(map(route.matches, HOOKS)) and isinstance(asked.get("events"), list):
        asked = asked | {"events": meant_events(asked["events"], current.get("events") or ())}
        request = replace(request, body=asked)
    await _require_usable_values(call, request, asked, current)

    to_send = replace(request, body=with_kept_fields(route, asked, current)) if current else request
    waives = [Waiver.OWN_CHECKS, Waiver.HARMLESS] if await is_harmless(call, request, current) else [Waiver.OWN_CHECKS]
    await check_state(call, request)
    differs = not_stored(asked, current, current) if current else []
    in_doubt = _in_doubt(asked, current) if differs else []
    is_edit = method == "PATCH" and not route.matches("notifications/**")  # whose new status is in the query
    is_as_asked = is_edit and current is not None and not differs and _has_all(current, asked)
    note_answer(call, route, current)  # the result may quote it
    if method == "DELETE":
        warning = await prepare_deletion(call, request, note_bytes)
    elif current and not is_as_asked:
        warning = await describe_hidden_losses(call, to_send)
    else:
        warning = await describe_side_effect(call, request)

    team, assignments = await gather(
        team_at(call.gitea, route), assignments_at_stake(call.gitea, request) if is_departure(request) else skip()
    )
    effects = [f"That is {team}." if team else "", warning]

    async def read(sent: Sent) -> Stored | None:
        stored = await _read_back(call, request, current, sent, is_visible=bool(differs))
        if stored and not stored.missing and is_departure(request):
            effects.append(await describe_lost_assignments(call.gitea, request, assignments))
        return stored

    def note(after: Stored) -> str:
        return join_parts(_describe_replaced(asked, operation, current, after.data, note_bytes), *effects, by=" ")

    return Change(
        what=str(request),
        # If no value that can be seen tells whether it is done, the request itself counts as missing.
        before=Stored(current, [] if is_as_asked else [*differs, *in_doubt] or [str(request)]),
        requests=[to_send],
        read=read,
        fields=partial(_settable_fields, asked, operation),
        expected=dict.fromkeys(asked, ANY_VALUE),
        problems=lambda state: state.missing,
        note=note,
        kept_texts=list(texts_in(current)),
        waives=waives,
    )


async def _check_and_read(call: Call, request: Request) -> tuple[Operation | None, dict[str, Any] | None]:
    """Return a request's operation, and the object that it changes if that can be read."""
    route = request.route
    _require_allowed(call, request)

    async def read_current() -> dict[str, Any] | None:
        try:
            found = await read_object(call.gitea, readable_route(route))
        except ApiError as error:
            if resets_fields(request.method, route) and error.status >= 500:
                raise
            return None
        return found if found and isinstance(found, dict) else None

    operation, current, _ = await gather(
        check_operation(call, request),
        read_current() if request.method == "PATCH" or (request.method == "PUT" and request.body) else skip(),
        prefetch(repo_of(call.gitea, route).info()) if written_unit(route) is not None else skip(),
    )
    return operation, current


async def _require_usable_values(
    call: Call, request: Request, asked: Mapping[str, Any], current: Mapping[str, Any] | None
) -> None:
    route, is_put = request.route, request.method == "PUT"
    if current is None and "body" in asked and any(map(readable_route(route).matches, HAS_BODY)):
        raise Failure(Code.INVALID, "The current text cannot be read here, so nothing was sent. Use update_comment.")
    if is_put and route.matches("R/topics") and "topics" not in asked:  # Gitea would remove them all
        raise Failure(Code.INVALID, "The body field topics is required, so nothing was sent. Add it.")
    has_credentials = not {"hooks", "push_mirrors", "migrate"}.isdisjoint(route.segments)
    if has_credentials and any(REDACTED in text for text in texts_in(asked)):
        problem = f"{REDACTED} only stands for a hidden value, and would be stored in its place, so nothing was sent."
        raise Failure(Code.INVALID, f"{problem} Leave that field out to keep it, or give the real value.")
    is_variable = route.segments[-3:-1] == ("actions", "variables")
    if is_put and is_variable and current is None and not await exists(call.gitea, route):
        raise Failure(Code.NOT_FOUND, f"There is no variable {route.segments[-1]}. POST creates it.")


def _require_allowed(call: Call, request: Request) -> None:
    """Refuse a request that the settings forbid, or that only the tool which checks it may send."""
    with suppress(UseToolInstead):
        call.gitea.policy.check(request)
    if belongs_to_a_tool(request.method, request.route):
        raise UseToolInstead(request, tool_for(call, request.method, request.route))


def tool_for(call: Call, method: str, route: Route) -> str:
    """Return the name of the offered tool that replaces an operation, or ""."""
    for offered in call.app.offered.values():
        if any(rule.covers(method, reading) for rule in offered.replaces for reading in interpretations(route)):
            return offered.name
    return ""


async def _read_back(
    call: Call, request: Request, before: Mapping[str, Any] | None, sent: Sent, *, is_visible: bool
) -> Stored | None:
    """Read a request's effect. `is_visible` says that it changes a value that `before` shows."""
    stores_nothing = any(map(request.route.matches, STORES_NOTHING))
    if sent.error and not is_visible and (sent.is_refused or before is not None or stores_nothing):
        raise Unreadable
    if stores_nothing:
        return Stored(sent.answer, (), sent)
    try:
        found = await read_effect(Look(call.gitea, request, sent, before))
    except Unreadable:
        if sent.error:
            raise
        call.journal.remark(f"Gitea accepted {request}, but its effect cannot be read back.")
        return Stored(sent.answer, (), sent)
    if not found or (sent.error and found.missing and not is_visible):
        return None
    asked = request.body if isinstance(request.body, dict) and before and found.data else {}
    if sent.error:
        return Stored(found.data, [*found.missing, *_in_doubt(asked, found.data)], sent)
    if not found.missing and (unseen := _unseen(asked, found.data)):
        call.journal.remark(f"What was sent as {list_some(unseen, 10)} cannot be read back.")
    return found._replace(sent=sent)


def _unseen(asked: Mapping[str, Any], stored: Any) -> list[str]:
    """Return the fields of a request whose stored values Gitea does not show."""
    redacted = without_credentials(asked)
    return [name for name in asked if redacted[name] == REDACTED or not is_shown(name, stored)]


def _in_doubt(asked: Mapping[str, Any], stored: Any) -> list[str]:
    """Describe the fields that only an answer without an error vouches for."""
    return [f"perhaps {name}" for name in _unseen(asked, stored)]


def _has_all(current: Mapping[str, Any], asked: Mapping[str, Any]) -> bool:
    """Return whether an object has exactly these values. A header that is shown as empty may only be hidden."""
    exact = {name: value for name, value in asked.items() if not (name in DUE_DATES and value)}  # only the day counts
    shown = {**current, "events": sorted(without_implied(current["events"] or ()))} if "events" in current else current
    return "authorization_header" not in asked and exact.items() <= shown.items()


def _removes_more(asked: Mapping[str, Any]) -> bool:
    """Return whether a request takes other settings along on purpose, as switching a feature off does."""
    return any(value is False or REPLACES_ANOTHER.fullmatch(name) for name, value in asked.items())


def _settable_fields(asked: Mapping[str, Any], operation: Operation | None, state: Stored) -> Mapping[str, object]:
    """Return the fields that were asked for, and those others that the operation could set and must leave alone."""
    stored = without_credentials(state.data) if isinstance(state.data, dict) else {}
    others = operation.field_names if operation and not _removes_more(asked) else []
    return {name: stored.get(shown_name(name, stored)) for name in (*asked, *others)}


def _describe_replaced(
    asked: Mapping[str, Any], operation: Operation | None, before: Any, after: Any, budget: int
) -> str:
    """Return the values that a request has replaced. A long text is not among them, since it must have been read."""
    if not (before and isinstance(after, dict)):
        return ""
    old, new = (compact(without_credentials(state)) for state in (before, after))
    others = operation.field_names if operation else [name for name in old if not name.endswith(("_at", "url"))]
    replaced = {}
    for name in (*asked, *(others if _removes_more(asked) else ())):
        key = shown_name(name, old)
        is_replaced = key in old and (
            as_stable_json(old[key]) != as_stable_json(new.get(key)) or is_reset_by(asked, key)
        )
        if is_replaced and not must_be_read(name, old[key]) and key != "updated_at":
            replaced[name] = old[key]["id"] if name == "new_commit_id" else old[key]
    return f"It replaced: {clip(compact_json(replaced), budget)}" if replaced else ""


async def _with_resolved_commit(call: Call, request: Request) -> Request:
    """Give a branch's new commit by its SHA. A ref such as main~1 may mean another one once the branch has moved."""
    body = request.body
    if not (request.route.matches("R/branches/**") and isinstance(body, dict) and body.get("new_commit_id")):
        return request
    target = await repo_of(call.gitea, request.route).resolve(str(body["new_commit_id"]))
    return replace(request, body=body | {"new_commit_id": target.sha})


def _with_safe_defaults(request: Request) -> Request:
    """Make a new repository private unless the request says otherwise, and add fields that Gitea silently needs."""
    route, body = request.route, request.body
    if request.method not in ("POST", "DELETE") or not isinstance(body, dict):
        return request
    if any(map(route.matches, CREATES_REPOSITORY)):
        body = body | {"private": body.get("private") is not False}
    elif route.matches("orgs/*/teams") and body.get("permission") and not body.keys() & {"units", "units_map"}:
        body = body | {"units": TEAM_UNITS}
    elif route.matches("R/issues/*/dependencies|blocks"):
        body = {"owner": route.segments[1], "repo": route.segments[2]} | body
    return replace(request, body=body)


def _unit_named(name: str) -> str:
    return pick("unit", f"repo.{name.removeprefix('repo.')}", [*TEAM_UNITS, "repo.ext_issues", "repo.ext_wiki"])


def _with_api_spellings(request: Request, operation: Operation | None) -> Request:
    """Spell a choice such as "Write", a day, and an emoji such as 👍 in the only way that Gitea accepts."""
    if not isinstance(request.body, dict):
        return request
    body = dict(request.body)
    for parameter in operation.body or () if operation else ():
        choices = {choice.casefold(): choice for choice in parameter.kind.split("|")}
        if "|" in parameter.kind and isinstance(value := body.get(parameter.name), str):
            body[parameter.name] = choices.get(value.strip().casefold(), value)
    if isinstance(rights := body.get("units_map"), dict):  # Gitea would store an unknown unit in place of them all
        body["units_map"] = {_unit_named(unit): level for unit, level in rights.items()}
    for field in DUE_DATES:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", str(body.get(field))):
            body[field] += "T12:00:00Z"
    if request.route.segments[-1] == "reactions" and isinstance(content := body.get("content"), str):
        name = content.strip(": \ufe0f").lower()
        body["content"] = REACTIONS.get(name[:1], REACTIONS.get(name, name))
    return replace(request, body=body)
