"""The rules that every change passes before it is sent, and what the session remembers of it afterwards."""

from collections.abc import Mapping, Sequence
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import REDIRECTED, Rule, risk_of
from gitea_mcp_py.gitea.repository import repo_of
from gitea_mcp_py.output.place import DRAFTS, Place
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.session.audiences import place_of
from gitea_mcp_py.session.guard import destination_of
from gitea_mcp_py.session.indirect import judge_commit
from gitea_mcp_py.session.outgoing import blocks_of_request, blocks_of_texts
from gitea_mcp_py.session.reads import UnreadText
from gitea_mcp_py.session.results import note_written
from gitea_mcp_py.session.secrets import credentials_in, random_words, secret_values
from gitea_mcp_py.toolkit.authors import note_unknown_author
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.writes.change import Change, CommitMessage, NewText, Sent, Waiver
from gitea_mcp_py.toolkit.writes.descriptions import describe_need, describe_new_values
from gitea_mcp_py.toolkit.writes.kept_fields import resets_fields
from gitea_mcp_py.toolkit.writes.rights import require_rights

# The part of a repository that must be switched on for a write. The first pattern that matches decides.
WRITTEN_UNITS = {
    "R/issues": "issues",
    "R/pulls": "pulls",
    "R/releases/**": "releases",
    "R/wiki/**": "wiki",
    "R/contents|diffpatch/**": "contents",
    "R/branches/**": "branches",
    "R/tags/**": "tags",
    "R/actions/runs/*/rerun-failed-jobs": "actions",
    "R/issues|pulls|labels|milestones/**": "",
}
# Whether these lose something, or get round a protection, depends on the current state.
NEED_STATE_CHECKS = (
    Rule("PUT DELETE PUSH", ["**"]),
    Rule("POST PATCH", ["R/statuses|branch_protections/**", "R/pulls/*/update|reviews/**"]),
    Rule("PATCH", ["R/branches/**"]),
)
# These only answer a question, although they are sent with POST.
STORES_NOTHING = ("markdown|markup/**", "R/file-contents")
READERS = {"R/issues|pulls/**": "get_issue", "R/releases/*": "list_releases"}
LONGEST_SHORT_VALUE = 500
"""A value up to this length may be replaced unread, since the result can give it back."""
# If this conversation made one of these, deleting it cannot destroy anyone else's work.
UNDOABLE = (
    "R/hooks|keys",
    "orgs/*/hooks",
    "user/hooks|keys|gpg_keys",
    "R/issues|releases/*/assets",
    "R/issues/comments/*/assets",
)


async def apply_rules(call: Call, change: Change[Any]) -> None:
    """Raise if a change may not be made, and note the permissions that it needs."""
    requests = change.all_requests
    if not requests:
        raise Failure(Code.INTERNAL, f"No request was planned for {change.what}, so nothing was sent.")
    for request in requests:
        call.gitea.policy.check(request)
        await _require_writable(call, request.route)
        if request.method != "PUSH" and Waiver.HARMLESS not in change.waives:
            await note_risk(call, request, _replaced_values(change))

    place = destination_of(requests[0])
    texts = replaced_texts(change)
    for kept in (*change.kept_texts, *(text.current for text in texts)):
        call.guard.exempt_existing(place, kept)
    for text in texts:
        if text.is_edit:
            call.reads.note_edit(text.current, text.new, text.shows)
        else:
            await _require_read(call, text)
    await gather(
        gather_all(map(call.guard.judge_request, requests)),
        call.guard.judge_texts(place, change.hidden_texts) if change.hidden_texts else skip(),
        _judge_message(call, requests[0], change.message) if change.message else skip(),
    )


def _replaced_values(change: Change[Any]) -> Mapping[str, object]:
    """Return the current values, except lists that are sent only to keep them. Those may be spelt in another way."""
    values = {} if change.before is None else change.fields(change.before)
    return {name: value for name, value in values.items() if change.expects(name) or not isinstance(value, list)}


async def _require_read(call: Call, text: NewText) -> None:
    try:
        await call.reads.require_read(text.name, text.current, text.new, text.shows, text.reader)
    except UnreadText as refusal:
        if refusal.shown and text.shows.place:
            await note_unknown_author(call, text.shows.place)
        raise


async def note_risk(call: Call, request: Request, before: Mapping[str, object]) -> None:
    """Note the permission that the table of operations demands for a request. `before` has the values it replaces."""
    risk = risk_of(request.method, request.route, request.body)
    if risk and risk not in call.permissions.standing:
        await require_rights(call.gitea, request)
        reason = describe_new_values(request.body, before)
        call.permissions.note(await describe_need(call.gitea, risk, request, reason))


def replaced_texts(change: Change[Any]) -> list[NewText]:
    """Return the texts that a change replaces: those that it names, and each body or long value in its requests."""
    texts = list(change.texts)
    current = {} if change.before is None else change.fields(change.before)
    for request in change.all_requests:
        if request.method not in ("PATCH", "PUT") or not isinstance(request.body, dict):
            continue
        place = place_of(request.route)
        shows = Shown(Place(place.repo, DRAFTS) if place.unit == "releases" and current.get("draft") else place)
        reader = next((tool for pattern, tool in READERS.items() if request.route.matches(pattern)), "api_read")
        for key, new in request.body.items():
            old = current.get(key)
            if isinstance(old, str) and isinstance(new, str) and new != old and must_be_read(key, old):
                texts.append(NewText(_name_of_text(request.route, key), old, new, shows, reader, change.is_edit))
    return texts


def must_be_read(key: str, old: object) -> bool:
    return isinstance(old, str) and (key == "body" or len(old) > LONGEST_SHORT_VALUE)


def _name_of_text(route: Route, key: str) -> str:
    if route.matches("R/issues|pulls/*"):
        return f"#{route.segments[-1]}"
    if route.matches("R/issues/**"):
        return f"comment {route.segments[-1]}"
    return "the release" if route.matches("R/releases/*") else f"its {key}"


def require_proper_plan(call: Call, change: Change[Any]) -> None:
    """Refuse a change that a tool has described wrongly, and that the rules could therefore not judge."""
    for request in change.all_requests:
        if problem := _find_flaw(call, change, request):
            raise Failure(Code.INTERNAL, f"{request} was not sent: {problem}.")


def _find_flaw(call: Call, change: Change[Any], request: Request) -> str:
    method, route = request.method, request.route
    sent = request.body if isinstance(request.body, dict) and method == "PATCH" else {}
    before = {} if change.before is None else change.fields(change.before)
    if not call.writes:  # clients run such a tool without asking the user
        return "its tool is declared without an effect"
    if change.before is not None and not (change.expected or change.problems):
        return "its change expects nothing"
    if (method == "PATCH" and change.before is None) or ("body" in sent and "body" not in before):
        return "its change does not show the state that it replaces"
    if Waiver.OWN_CHECKS in change.waives:
        return ""
    if any(rule.covers(method, route) for rule in (*NEED_STATE_CHECKS, *REDIRECTED)) or resets_fields(method, route):
        return "it needs the checks of Writer.send"
    unchecked = [name for name in sent if name in before and not change.expects(name)]
    return f"its change expects nothing of {unchecked[0]}" if unchecked else ""


def written_unit(route: Route) -> str | None:
    return next((unit for pattern, unit in WRITTEN_UNITS.items() if route.matches(pattern)), None)


async def _require_writable(call: Call, route: Route) -> None:
    if (unit := written_unit(route)) is not None:
        await none_if_scope_missing(repo_of(call.gitea, route).require_writable(unit))


async def _judge_message(call: Call, request: Request, message: CommitMessage) -> None:
    repo = repo_of(call.gitea, request.route)
    await judge_commit(repo, call.permissions, message.text, message.branch, message.merged_pull)


def remember_texts(call: Call, change: Change[Any], sent: Sent) -> None:
    """Record the texts of a change that is stored at least in part. They are as private as their place."""
    record = call.conversation.record
    note_written(record, destination_of(change.all_requests[0]), blocks_of_texts(change.hidden_texts))
    for request in change.all_requests:
        place = destination_of(request)
        is_draft = place.unit == "releases" and sent.get("draft")
        if not any(map(request.route.matches, STORES_NOTHING)):
            note_written(record, Place(place.repo, DRAFTS) if is_draft else place, blocks_of_request(request))


def remember_change(call: Call, change: Change[Any], sent: Sent) -> None:
    """Record what a change that is stored has made, and remark on a secret that it has only seemed to remove."""
    for request in change.all_requests:
        if request.method == "POST" and sent.get("id") and any(map(request.route.matches, UNDOABLE)):
            call.conversation.remember("created", (request.route / sent.get("id")).path.lower())
        if request.route.matches("R/issues|pulls/**"):
            _remark_on_removed_secret(call, request.route, replaced_texts(change))


async def was_created_here(call: Call, route: Route) -> bool:
    """Return whether this conversation made the thing at this route. Deleting it again then needs no permission."""
    return bool(await call.conversation.recall("created", route.path.lower()))


def _remark_on_removed_secret(call: Call, route: Route, texts: Sequence[NewText]) -> None:
    advice = 'tell the user to delete that version under "edited" on the web page.'
    if route.matches("R/issues/comments/*"):
        advice = f"offer to delete the comment: api_write DELETE {route.path}"
    for text in texts:
        secrets = (*credentials_in(text.current), *secret_values(text.current), *random_words(text.current))
        if any(secret not in text.new for secret in secrets):
            call.journal.remark(
                "The removed text looks secret, and the edit history still shows it to every reader. "
                f"Change that secret, and {advice}"
            )
