"""Writes that publish private data without containing it: forks, changes of visibility, pull requests and commits."""

import re
from collections.abc import Mapping
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea.addresses import FULL_NAME, path_on_site
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Commit, User
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.pulls import branches_in_use_upstream, find_head_repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.words import list_some, plural, quote_name, short_sha
from gitea_mcp_py.session.audiences import Audience, audience_of, audience_of_owner
from gitea_mcp_py.session.permissions import Need, Permissions

# Gitea links these in a commit message: #1, !1, owner/name#1, and the address of an issue or pull request.
REFERENCE = re.compile(
    r"(?:^|(?<=[\s(\['\"]))(?P<repo>[\w.-]+/[\w.-]+)?[#!](?P<number>\d+)(?=$|[\s)\]'\":;,.?!])"
    r"|https?://\S+?/(?P<linked_repo>[\w.-]+/[\w.-]+)/(?:issues|pulls)/(?P<linked_number>\d+)",
    re.ASCII,
)
MAX_REFERENCED_REPOS = 20
COMMITS_LISTED = 10
VISIBILITIES = {"private": 0, "limited": 1, "public": 2}


async def judge_indirect_request(gitea: Gitea, permissions: Permissions, request: Request) -> None:
    """Note the permission that a request needs because of what it makes readable."""
    route = request.route
    body = {name.casefold(): value for name, value in request.body.items()} if isinstance(request.body, dict) else {}
    if Risk.PUBLISH in permissions.standing:
        return
    if route.matches("orgs/*") and request.method == "PATCH" and body.get("visibility"):
        await _judge_organisation(gitea, permissions, route.segments[1], str(body["visibility"]))
    if not route.matches("R/**") or not route.repository or request.method not in ("POST", "PATCH"):
        return
    repo = Repo(gitea, route.repository)
    if route.matches("R/pulls") and ":" in str(body.get("head")):
        await _judge_pull_from_fork(repo, permissions, str(body["head"]), str(body.get("base")))
    elif (owner := await _owner_of_copy(repo, request, body)) is not None:
        await _judge_copy(repo, permissions, request, owner)


async def judge_commit(repo: Repo, permissions: Permissions, message: str, branch: str, merged_pull: int) -> None:
    """Note the permission that a commit needs if it would show in a place that more people can read."""
    if Risk.PUBLISH not in permissions.standing:
        await gather(
            _judge_references(repo, permissions, message, str(merged_pull)),
            _judge_push_to_fork(repo, permissions, branch) if branch else skip(),
        )


async def _judge_references(repo: Repo, permissions: Permissions, message: str, own_pull: str) -> None:
    """Judge the issues that a commit message names. Gitea shows its subject on each, and nobody can delete that."""
    numbers = {}
    for found in REFERENCE.finditer(message):
        name, number = (
            found["repo"] or found["linked_repo"] or repo.full_name,
            found["number"] or found["linked_number"],
        )
        is_elsewhere = found["linked_repo"] and not await _is_on_site(repo.gitea, found[0])
        if FULL_NAME.fullmatch(name) and not is_elsewhere and (name, number) != (repo.full_name, own_pull):
            numbers[name] = number
    if not numbers:
        return
    names = list(numbers)[:MAX_REFERENCED_REPOS]
    own, others = await gather(
        audience_of(repo.gitea, Place.of(repo)),
        gather_all(audience_of(repo.gitea, Place.of(name, "issues"), Audience.ANYONE) for name in names),
    )
    for name, wider in zip(names, others, strict=True):
        if wider > own:
            number = numbers[name]
            action = f"show the subject of a commit in {repo} on {name}#{number}, where {wider} can read it"
            reason = (
                "Gitea does that for good, since the commit message names that issue. "
                f'It does not if the message says "issue {number} of {name}".'
            )
            permissions.note(Need(Risk.PUBLISH, action, reason, name))


async def _is_on_site(gitea: Gitea, address: str) -> bool:
    return path_on_site(address, await site_of(gitea, address)) is not None


async def _judge_push_to_fork(repo: Repo, permissions: Permissions, branch: str) -> None:
    """Judge a commit to a fork's branch, which appears in any open pull request from that branch."""
    info = await repo.info()
    if not info.parent or not repo.gitea.policy.allows(info.parent):
        return
    own, wider = await gather(
        audience_of(repo.gitea, Place.of(repo)), audience_of(repo.gitea, Place.of(info.parent, "pulls"))
    )
    if wider > own and (number := (await branches_in_use_upstream(repo)).get(branch)):
        action = f"commit to the branch {branch} of {repo}, where {wider} can read the commit"
        reason = f"That branch is the head of {info.parent}#{number}."
        permissions.note(Need(Risk.PUBLISH, action, reason, info.parent, number))


async def _judge_pull_from_fork(repo: Repo, permissions: Permissions, head: str, base: str) -> None:
    """Judge a new pull request, which shows all the commits of its branch even if their fork is private."""
    owner, _, branch = head.rpartition(":")
    fork = await find_head_repository(repo, owner.partition("/")[0])
    own, wider = await gather(audience_of(repo.gitea, Place.of(fork)), audience_of(repo.gitea, Place.of(repo, "pulls")))
    if wider <= own:
        return
    tip, base_tip = await gather(fork.get_branch(branch), repo.get_branch(base))
    # A fork that is behind lacks the base's newest commit, so each of its commits is then looked up in the base.
    has_base = await fork.find_commit(base_tip.sha)
    route = fork.commits_route(tip.sha, beyond=base_tip.sha if has_base else "")
    commits = (await fork.gitea.get_pages(Commit, route, count=PAGE_SIZE)).items
    if not has_base:
        is_upstream = await gather_all(repo.find_commit(commit.sha) for commit in commits)
        commits = [commit for commit, found in zip(commits, is_upstream, strict=True) if not found]
    subjects = [f"{short_sha(commit.sha)} {quote_name(commit.details.message.splitlines()[0])}" for commit in commits]
    action = f"open a pull request in {repo}, which lets {wider} read commits of {fork}"
    reason = f"Now {own} can read them: {list_some(subjects, COMMITS_LISTED)}."
    permissions.note(Need(Risk.PUBLISH, action, reason, repo.full_name, tip.sha))


async def _owner_of_copy(repo: Repo, request: Request, body: Mapping[str, Any]) -> str | None:
    """Return the owner under whom a request puts the repository's content without making it private, if it does."""
    route = request.route
    if route.matches("R") and body.get("private") is False:
        return repo.owner
    if route.matches("R/generate") and body.get("private") is not True:
        return str(body.get("owner") or "")
    if not route.matches("R/forks|transfer"):
        return None
    # Both keep the flag `private`, and a fork gets it from a private owner too. A limited owner's privacy is lost.
    info = await repo.info()
    if info.private or (info.internal and route.matches("R/forks")):
        return None
    return str(body.get("organization") or body.get("new_owner") or "")


async def _judge_copy(repo: Repo, permissions: Permissions, request: Request, owner: str) -> None:
    own, wider = await gather(audience_of(repo.gitea, Place.of(repo)), audience_of_owner(repo.gitea, owner))
    if wider > own:
        body, new_owner = request.body if isinstance(request.body, dict) else {}, owner or "your account"
        change = f"copy {repo} to {new_owner}" + (f" as {quote_name(str(body['name']))}" if body.get("name") else "")
        if request.route.matches("R"):
            change = f"make {repo} public"
        elif request.route.matches("R/transfer"):
            change = f"give {repo} to {new_owner}"
        what = "its files" if request.route.matches("R/generate") else "it with its whole history"
        info = await none_if_unreadable(repo.info())
        subject, reason = (owner, info and info.id), f"Now {own} can."
        if request.route.matches("R") and info and info.forks_count:
            reason += f" Gitea then makes its {plural(info.forks_count, 'fork')} public too."
        permissions.note(
            Need(Risk.PUBLISH, f"{change}, so that {wider} can read {what}", reason, repo.full_name, subject)
        )


async def _judge_organisation(gitea: Gitea, permissions: Permissions, name: str, visibility: str) -> None:
    current = (await gitea.get(User, API / "orgs" / name)).visibility
    if VISIBILITIES.get(visibility.lower(), 2) > VISIBILITIES.get(current, 0):
        reason = "More people can then read every repository of it that is not marked private."
        permissions.note(Need(Risk.PUBLISH, f"make the organisation {name} {visibility}", reason, name))
