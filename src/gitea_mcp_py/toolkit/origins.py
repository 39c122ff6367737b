"""Tells where the texts in an answer of the API come from. An item may hold issues of other repositories."""

from collections.abc import Iterator, Mapping
from typing import Any

from gitea_mcp_py.gitea.addresses import FULL_NAME
from gitea_mcp_py.gitea.compact import compact, without_credentials
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Notification
from gitea_mcp_py.gitea.policy.rules import COMMIT_LINK
from gitea_mcp_py.output.place import DRAFTS, RESTRICTED, UNKNOWN_PLACE, Place
from gitea_mcp_py.output.report import Shown, version_fact
from gitea_mcp_py.output.words import compact_json
from gitea_mcp_py.session.audiences import place_of
from gitea_mcp_py.session.reads import listed_facts
from gitea_mcp_py.session.results import note_quoted
from gitea_mcp_py.toolkit.call import Call

# Outside a repository, only these are known to hold no text from one.
PROFILES = (
    "version|nodeinfo|settings|licenses|gitignore|label/**",
    "user|orgs",
    "users|orgs/*",
    "orgs/*/labels|public_members/**",
    "user/orgs|followers|following",
    "users/*/orgs|followers|following|keys|gpg_keys",
)
SETTINGS = (
    "R",
    "R/labels|topics|languages|assignees|reviewers|subscribers|subscription|stargazers|forks|issue_config/**",
    "orgs|users|teams/*/repos/**",
    "user/repos|starred|subscriptions",
    "repos/search",
)


def place_of_answer(route: Route) -> Place:
    """Return the place of whatever an answer holds without naming a repository."""
    place = place_of(route)
    is_known = (
        (route.matches("R/**") and route.repository) or place.unit == RESTRICTED or any(map(route.matches, PROFILES))
    )
    return place if is_known else UNKNOWN_PLACE


def describe_item(route: Route, item: Any, shown: Any) -> Shown:
    """Describe an item of an answer for the session's record. `shown` is the part of it that the result has."""
    if not isinstance(item, dict) or not isinstance(shown, dict):
        return Shown(quotes=(place_of_answer(route),), is_setting=any(map(route.matches, SETTINGS)))
    inner = [part for part in _objects_in(item) if part is not item and "title" in part and repository_in(part)]
    places = {_place_of_object(part) for part in inner}
    if item.get("type") == "commit_ref":  # only its text tells whose commit mentioned the issue
        places.update(map(Place.of, COMMIT_LINK.findall(item.get("body") or "")))
    own = place_of_answer(route)
    if item.get("draft") is True and route.matches("R/releases/**"):
        places.add(Place(own.repo, DRAFTS))
    elif own != UNKNOWN_PLACE or not (places or repository_in(item)):
        places.add(own)
    if repository_in(item) and (own == UNKNOWN_PLACE or repository_in(item).lower() != own.repo):
        places.add(_place_of_object(item))

    titles = [value for part in _objects_in(shown) for key, value in part.items() if key.endswith("title")]
    body = shown.get("body")
    text_name = _text_name(route, item) if isinstance(body, str) else ""
    # A variable's value is a secret of its own, however short it is.
    secret = shown.get("data") if "variables" in route.segments else None
    return Shown(
        title="\n".join(title for title in titles if isinstance(title, str)),
        whole_text=body if isinstance(body, str) else "",
        text_name=text_name,
        secret=str(secret or ""),
        facts=listed_facts(Notification.model_validate(item))
        if "subject" in item and "unread" in item
        else (text_name, version_fact(text_name, str(body))),
        quotes=tuple(sorted(places)),
        is_setting=any(map(route.matches, SETTINGS)),
    )


def _text_name(route: Route, item: Mapping[str, Any]) -> str:
    """Return the name under which the other tools show an item's body, or ""."""
    if "number" in item:
        return f"issue {repository_in(item) or route.repository}#{item['number']}"
    kind = "release" if "tag_name" in item else "review" if "submitted_at" in item else "comment"
    return f"{kind} {item.get('id')}" if kind != "comment" or "pull_request_url" in item else ""


def note_answer(call: Call, route: Route, item: Any) -> None:
    """Record an object that the result of a write may quote, so that it is as private as if it had been read."""
    if item:
        shown = compact(without_credentials(item))
        note_quoted(call.conversation.record, compact_json(shown), describe_item(route, item, shown))


def _place_of_object(item: Mapping[str, Any]) -> Place:
    return Place.of(repository_in(item), "issues" if "title" in item or "subject" in item else "code")


def _objects_in(data: Any) -> Iterator[dict[str, Any]]:
    if isinstance(data, dict):
        yield data
    if isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from _objects_in(value)


def repository_in(item: Any) -> str:
    if not isinstance(item, dict):
        return ""
    for holder in (item, item.get("repository"), item.get("repo")):
        if isinstance(holder, dict) and "owner" in holder and FULL_NAME.fullmatch(str(holder.get("full_name"))):
            return str(holder["full_name"])
    return ""
