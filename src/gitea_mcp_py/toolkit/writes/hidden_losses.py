"""Says what a change of settings erases that no request can keep, and notes the permission for it."""

from typing import Any, NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.repository import Repo, repo_of
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.words import join_parts, list_some, plural
from gitea_mcp_py.session.audiences import audience_of
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.writes.descriptions import describe_need
from gitea_mcp_py.toolkit.writes.kept_fields import HOOKS, Fields

UNITS_BY_FLAG = {"has_issues": "issues", "has_wiki": "wiki", "has_pull_requests": "pulls"}


class Loss(NamedTuple):
    text: str
    risk: Risk | None = None
    """The kind of permission that it needs. Without one, it is only reported."""
    advice: str = ""


async def describe_hidden_losses(call: Call, request: Request) -> str:
    """Note the permission for each such loss that a request causes. Return a sentence for each, or ""."""
    losses = await _losses_of(call.gitea, request)
    for loss in losses:
        if loss.risk:
            reason = join_parts(loss.text, loss.advice, by=" ")
            call.permissions.note(await describe_need(call.gitea, loss.risk, request, reason))
    return " ".join(loss.text for loss in losses)


async def _losses_of(gitea: Gitea, request: Request) -> list[Loss]:
    route, body = request.route, request.body if isinstance(request.body, dict) else {}
    if route.matches("R"):
        repo = repo_of(gitea, route)
        losses = await gather(
            _lost_followers(repo) if body.get("private") else skip(),
            _lost_public_access(repo, body),
            _forgotten_workflows(repo) if body.get("has_actions") is False else skip(),
        )
        return [loss for loss in losses if loss]
    if route.matches("user/applications/oauth2/*"):
        text = "Gitea gives the application a new secret with every change, and the old one stops working."
        return [Loss(text, Risk.ACCESS)]
    lacks_header = any(map(route.matches, HOOKS)) and "authorization_header" not in body
    if lacks_header and await can(gitea, Ability.HIDDEN_HOOK_HEADER):
        text = "If the webhook has an Authorization header, this erases it, since Gitea never shows it."
        return [Loss(text, Risk.HOOKS, "To keep it, the call must have authorization_header too.")]
    return []


async def _lost_followers(repo: Repo) -> Loss | None:
    """Return what a repository loses by becoming private. Its forks become private with it, and lose the same."""
    info, erases_watchers = await gather(repo.info(), can(repo.gitea, Ability.ERASES_WATCHERS))
    counts = {"star": info.stars_count, "watcher": info.watchers_count if erases_watchers else 0}
    lost = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
    text = join_parts(
        f"Gitea erases its {lost}." if lost else "",
        f"It also makes its {plural(info.forks_count, 'fork')} private." if info.forks_count else "",
        by=" ",
    )
    is_felt = info.stars_count or info.forks_count or counts["watcher"] > 1  # its maker watches it from the start
    return Loss(text, Risk.CLEANUP if is_felt else None) if text else None


async def _lost_public_access(repo: Repo, body: Fields) -> Loss | None:
    """Return the loss of Public Access for the units whose flags are sent, which Gitea then creates anew."""
    info = await repo.info()
    units = [unit for flag, unit in UNITS_BY_FLAG.items() if body.get(flag) and info.private]
    audiences = await gather_all(audience_of(repo.gitea, Place.of(info.full_name, unit)) for unit in units)
    public = " and ".join(unit for unit, audience in zip(units, audiences, strict=True) if audience)
    text = f"This ends the Public Access to the {public} of {info.full_name}, which the API cannot set."
    return Loss(text, Risk.ACCESS) if public else None


async def _forgotten_workflows(repo: Repo) -> Loss | None:
    if (await repo.info()).empty:  # Gitea would answer 500
        return None
    listed = await none_if_unreadable(repo.gitea.get_or_none(dict[str, Any], repo.api / "actions" / "workflows"))
    names = [one["id"] for one in (listed or {}).get("workflows") or () if one["state"] != "active"]
    text = f"Gitea forgets which workflows were disabled. If Actions return, disable {list_some(names, 10)} again."
    return Loss(text) if names else None
