"""The checks before a plain request that need the current state, so that no table can do them."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.config.workspace import git_setting
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.access import team_at
from gitea_mcp_py.gitea.ancestry import commits_beyond, may_mislead_git
from gitea_mcp_py.gitea.branches import require_deletable
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing, none_if_unreadable
from gitea_mcp_py.gitea.compact import compact, without_credentials
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.lasting import why_head_lasts
from gitea_mcp_py.gitea.models import Issue, Label, Milestone, Protection, Pull, Tag, WikiPage
from gitea_mcp_py.gitea.names import labels_of, milestones_of, my_login
from gitea_mcp_py.gitea.policy.operations import Risk, risk_of
from gitea_mcp_py.gitea.repository import Repo, repo_of
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.statuses import status_history
from gitea_mcp_py.output.choices import is_among, is_same_name
from gitea_mcp_py.output.words import clip, compact_json, list_some, quote_name
from gitea_mcp_py.session.audiences import audience_of
from gitea_mcp_py.session.permissions import Need
from gitea_mcp_py.text.patterns import gitea_glob
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.origins import note_answer
from gitea_mcp_py.toolkit.writes.descriptions import describe_need
from gitea_mcp_py.toolkit.writes.read_back import exists, readable_route
from gitea_mcp_py.toolkit.writes.rules import was_created_here
from gitea_mcp_py.toolkit.writes.stored_values import with_teams_right

OWNERS = "Owners"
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

# A change of these only tightens a protection if it turns them on, turns them off, or shortens their list.
STRICTER_IF_ON = re.compile(
    r"block_.*|dismiss_stale.*|ignore_stale.*|require_signed.*|apply_to_admins"
    r"|enable_(status_check|(push|force_push|merge|approvals)_(white|allow)list)"
)
STRICTER_IF_OFF = re.compile(r"enable_(push|force_push|bypass_allowlist)|.*_deploy_keys")
STRICTER_IF_SHORTER = re.compile(r".*(white|allow)list_(usernames?|teams)")


async def is_harmless(call: Call, request: Request, current: Mapping[str, Any] | None) -> bool:
    """Return whether a request only tightens a protection, changes nothing, or deletes what we have just made."""
    route, body = request.route, request.body
    if request.method == "DELETE":
        return await was_created_here(call, route)
    if route.matches("R/branch_protections|tag_protections") and risk_of(request.method, route, body):
        return await none_if_unreadable(call.gitea.get_list(object, route)) == []  # there is none to overrule
    if not (current and isinstance(body, dict) and body):
        return False
    current = with_teams_right(current, body)
    changes = {name: value for name, value in body.items() if name not in current or value != current[name]}
    if route.matches("R/branch_protections|tag_protections/**"):
        return all(is_stricter(name, current.get(name), value) for name, value in changes.items())
    return not changes


def is_stricter(name: str, old: Any, new: Any) -> bool:
    """Return whether a new value of a protection's field only tightens it."""
    if name == "required_approvals":
        return isinstance(new, int) and new > (old or 0)
    if name == "status_check_contexts":  # an empty list requires every check
        return bool(old) and isinstance(new, list) and all(context in new for context in old)
    if name.endswith("protected_file_patterns") and isinstance(new, str):
        before, after = ({part.strip() for part in text.split(";")} - {""} for text in (old or "", new))
        return after <= before if name.startswith("un") else after >= before
    if STRICTER_IF_SHORTER.fullmatch(name):
        return isinstance(new, list) and all(entry in (old or ()) for entry in new)
    return new is False if STRICTER_IF_OFF.fullmatch(name) else new is True and bool(STRICTER_IF_ON.fullmatch(name))


async def check_state(call: Call, request: Request) -> None:
    """Refuse a write that would do more than it says, or that one of the other tools would refuse."""
    route, method = request.route, request.method
    body = request.body if isinstance(request.body, dict) else {}
    if method != "DELETE" and route.matches("orgs/*/labels/**"):
        labels = await call.gitea.get_all(Label, API.below("/".join(route.segments[:3])))
        _require_unused_name(request, body.get("name"), labels)
    elif route.matches("teams/*"):
        await _require_owners_kept(call.gitea, request, body)
    elif route.matches("R") and method == "DELETE":
        await _require_current_name(repo_of(call.gitea, route))
    elif route.matches("R/*/**"):
        await _check_in_repository(call, request, body)


async def _check_in_repository(call: Call, request: Request, body: Mapping[str, Any]) -> None:
    route, method = request.route, request.method
    repo = repo_of(call.gitea, route)
    if route.matches("R/branches/*/**"):
        await _check_branch_change(call, repo, request, "/".join(route.segments[4:]))
    elif method != "DELETE" and route.matches("R/labels/**"):
        _require_unused_name(request, body.get("name"), (await labels_of(repo)).all)
    elif method == "PUT" and route.matches("R/collaborators/*") and not body.get("permission"):
        if await exists(call.gitea, route):  # Gitea would give them write access, whatever they have now
            raise Failure(Code.INVALID, f"@{route.segments[-1]} is a collaborator already. Give permission.")
    elif route.matches("R/milestones/**"):
        milestones = await milestones_of(repo)
        _require_single_milestone(route, milestones)
        _require_unused_name(request, body.get("title"), [one for one in milestones if one.state == "open"])
    elif method == "POST" and route.matches("R/pulls/*/update|reviews/**"):
        await _check_pull_change(call, repo, request, body)
    elif method == "POST":
        await _check_creation(call, repo, request, body)


async def _require_owners_kept(gitea: Gitea, request: Request, body: Mapping[str, Any]) -> None:
    """Refuse to delete or rename the team of owners, as Gitea's pages do. Its API would leave nobody in charge."""
    team = await team_at(gitea, request.route)
    if team and team.level == "owner" and (request.method == "DELETE" or body.get("name") not in (None, OWNERS)):
        problem = f"{team.organisation} would have no owner, since Gitea knows them by the team {OWNERS}."
        raise Failure(Code.CONFLICT, f"Nothing was sent: {problem} Change its members instead.")


async def _require_current_name(repo: Repo) -> None:
    if not is_same_name(name := (await repo.info()).full_name, repo.full_name):
        problem = f"{repo} is an old name of {name}, and Gitea would delete that."
        raise Failure(Code.CONFLICT, f"Nothing was sent: {problem} Name it if you mean it.")


async def _check_pull_change(call: Call, repo: Repo, request: Request, body: Mapping[str, Any]) -> None:
    """Check the approval of a draft review, and the update of a pull request's branch."""
    pull = await repo.gitea.get(Pull, repo.api / "pulls" / request.route.segments[4])
    if str(body.get("event")).upper() == "APPROVED":
        await call.heads.require_shown_head(repo, pull, "", must_be_shown=True)
    if request.route.matches("R/pulls/*/update"):
        if await may_mislead_git(repo, pull.head.sha, pull.base.sha):
            raise Failure(
                Code.CONFLICT,
                f"Nothing was sent: #{pull.number} holds old commits of a merged pull request, so this could lose "
                "changes. Use update_pull_request.",
            )
        rebases = dict(request.route.query).get("style") == "rebase"
        await judge_branch_update(call, repo, pull, pull.base.ref, pull.base.sha, rebases=rebases)


async def judge_branch_update(call: Call, repo: Repo, pull: Pull, base: str, sha: str, *, rebases: bool) -> None:
    """Note the permission that it takes to bring a base into a lasting branch, or to rewrite others' commits."""
    branch, name = pull.head.label, f"{repo}#{pull.number}"
    lasting, others = await gather(
        why_head_lasts(repo, pull), _other_authors(call, repo, pull, sha) if rebases else skip()
    )
    action = (
        f"rebase the branch {branch} of {name} onto {base}"
        if rebases
        else f"merge all of {base} into the branch {branch} of {name}"
    )
    if lasting or others:
        reason = (
            f"Work goes on in that branch: {lasting}."
            if lasting
            else f"That rewrites the commits of {list_some(others or [], 5)}."
        )
        call.permissions.note(Need(Risk.DESTROY, action, reason, repo.full_name, pull.head.sha))


async def _other_authors(call: Call, repo: Repo, pull: Pull, base: str) -> list[str]:
    """Name those who wrote a pull request's commits, other than the user. Gitea may not know the user's address."""
    commits, me = await gather(commits_beyond(repo, pull.head.sha, base), none_if_scope_missing(my_login(repo.gitea)))
    others = [commit for commit in commits if commit.author != me and len(commit.parents) < 2]
    folders = (await call.caller.workspace()).folders if any(not commit.author for commit in others) else ()
    own_emails = [await asyncio.to_thread(git_setting, folder, "user.email") for folder in folders]
    names = [f"@{commit.author}" if commit.author else commit.details.author.email or "someone" for commit in others]
    return [name for name in dict.fromkeys(names) if not is_among(name, own_emails)]


async def _judge_status(call: Call, repo: Repo, ref: str, context: str) -> None:
    """Note the permission that it takes to replace a status that another account or Actions has reported."""
    history, me = await gather(
        status_history(repo, (await repo.resolve(ref)).sha), none_if_scope_missing(my_login(repo.gitea))
    )
    if others := [status for status in history if status.context == context.strip() and status.creator != me]:
        reporter = f"@{others[-1].creator}" if others[-1].creator else "Actions"
        action = f"replace the status {others[-1].status} that {reporter} reported for {quote_name(context)} in {repo}"
        reason = "A protection may then take the new one for the result of that check."
        call.permissions.note(Need(Risk.PROTECTIONS, action, reason, repo.full_name, rule="replacing statuses"))


async def _check_creation(call: Call, repo: Repo, request: Request, body: Mapping[str, Any]) -> None:
    """Refuse to create something that would be invisible or undone, or that would overrule a protection."""
    route = request.route
    if route.matches("R/statuses/*/**"):
        await _judge_status(call, repo, "/".join(route.segments[4:]), str(body.get("context") or ""))
    if route.matches("R/forks") and not is_same_name(str(body.get("organization") or repo.owner), repo.owner):
        await _judge_fork(call, repo, request)
    if route.matches("R/releases") and not await repo.find_commit(f"refs/tags/{body.get('tag_name')}"):
        await repo.require_writable("tags")
    if route.matches("R/branch_protections"):
        await _check_new_protection(call, request, body)


async def _check_new_protection(call: Call, request: Request, body: Mapping[str, Any]) -> None:
    """Check a new rule for a plain name against the patterns that cover it. Only one rule applies to a branch."""
    name = str(body.get("rule_name") or body.get("branch_name"))
    if re.search(r"[*?\[{]", name):
        return
    has_priorities, rules = await gather(
        can(call.gitea, Ability.PROTECTION_PRIORITY), call.gitea.get_list(Protection, request.route)
    )
    for rule in rules:
        if is_same_name(rule.rule_name, name) or not gitea_glob(rule.rule_name.lower(), "/")(name.lower()):
            continue
        if not has_priorities:  # a plain name then beats every pattern
            reason = f"That would overrule the protection {quote_name(rule.rule_name)}."
            call.permissions.note(await describe_need(call.gitea, Risk.PROTECTIONS, request, reason))
        elif not body.get("priority"):
            problem = f"The protection {quote_name(rule.rule_name)} would apply instead, so nothing was sent."
            raise Failure(Code.INVALID, f"{problem} Give priority 1 to put the new one first.")


async def _judge_fork(call: Call, repo: Repo, request: Request) -> None:
    if not await audience_of(call.gitea, repo.place()):
        reason = "The teams of that organisation can then read it, with its whole history."
        call.permissions.note(await describe_need(call.gitea, Risk.ACCESS, request, reason))


def _require_single_milestone(route: Route, milestones: Sequence[Milestone]) -> None:
    """Refuse a path with a title that several milestones have. Gitea would take the oldest, even if it is closed."""
    given = route.segments[-1]
    named = [one for one in milestones if is_same_name(one.title, given)]
    if route.matches("R/milestones/*") and len(named) > 1 and given not in (str(one.id) for one in milestones):
        choices = list_some([f"{one.id} ({one.state})" for one in named], 10)
        problem = f"Several milestones are called {quote_name(given)}, so nothing was sent."
        raise Failure(Code.INVALID, f"{problem} Put an id in the path: {choices}.")


def _require_unused_name(request: Request, name: object, existing: Sequence[Label | Milestone]) -> None:
    """Refuse a second label or milestone of one name. Gitea would accept it, and then find neither by that name."""
    for found in existing:
        title = found.name if isinstance(found, Label) else found.title
        is_itself = request.method == "PATCH" and request.route.segments[-1] in (str(found.id), title)
        if not is_itself and isinstance(name, str) and is_same_name(title, name):
            raise Failure(
                Code.CONFLICT, f"{quote_name(title)} already exists (id {found.id}), so nothing was sent. Use it."
            )


async def _check_branch_change(call: Call, repo: Repo, request: Request, name: str) -> None:
    if request.method == "PATCH" and (await repo.get_branch(name)).protected:
        call.permissions.note(await describe_need(call.gitea, Risk.PROTECTIONS, request, "Its protection moves too."))
    if request.method == "DELETE":
        await require_deletable(repo, [name], may_be_unmerged=False)


async def describe_side_effect(call: Call, request: Request) -> str:
    """Say what a POST ends or removes beside what it starts or adds, or return ""."""
    gitea, route = call.gitea, readable_route(request.route)
    if route.matches("R/issues/*/stopwatch/start"):
        running = await none_if_scope_missing(gitea.get_list(dict[str, Any], API / "user" / "stopwatches"))
        issues = [f"{one['repo_owner_name']}/{one['repo_name']}#{one['issue_index']}" for one in running or ()]
        return f"Your stopwatch on {list_some(issues, 3)} was stopped, and its time logged." if issues else ""
    if route.matches("R/issues/*/labels") and isinstance(request.body, dict):
        present, known = await gather(gitea.get_list(Label, route), labels_of(repo_of(gitea, route)))
        wanted = {str(label).casefold() for label in request.body.get("labels") or ()}
        added = [label for label in known.all if wanted & {str(label.id), label.name.casefold()}]
        groups = {label.exclusive_group for label in added} - {""}
        swapped = [label.name for label in present if label.exclusive_group in groups and label not in added]
        return f"It took the place of the exclusive label {list_some(swapped, 10)}." if swapped else ""
    return ""


async def prepare_deletion(call: Call, request: Request, budget: int) -> str:
    """Read what is about to be deleted, and return how to restore it. What cannot be restored needs permission."""

    async def judge_loss(what: str) -> None:
        if not await was_created_here(call, route):
            call.permissions.note(
                await describe_need(gitea, Risk.CLEANUP, request, f"That permanently deletes {what}.")
            )

    gitea = call.gitea
    route = readable_route(request.route)
    if route.matches("R/branches|tags/*/**") or route.matches("R/wiki/page/**"):
        return await _how_to_restore_from_git(repo_of(gitea, route), route)
    deleted = await _read_before_deletion(gitea, route)
    note_answer(call, route, deleted)
    if isinstance(deleted, dict):
        if deleted.get("assets") or (
            route.matches("R/issues/comments/*") and await gitea.get(object, route / "assets")
        ):
            await judge_loss("its attached files")
        if deleted.get("comments_count") and route.matches("R/pulls/**"):
            await judge_loss("its line comments")
        if route.matches("R/labels|milestones/*"):
            deleted["was_on_issues"] = await _issues_using(repo_of(gitea, route), deleted)
    text = compact_json(compact(without_credentials(deleted)))
    if len(text.encode()) > budget:
        await judge_loss("more text than a result can keep")
    return f"To restore it, create it again with these values: {clip(text, budget)}" if deleted else ""


async def _read_before_deletion(gitea: Gitea, route: Route) -> Any:
    """Return what is about to be deleted, or None if deleting it loses nothing."""
    if route.matches("R/issues/*/times/*"):
        times = await gitea.get_all(dict[str, Any], replace(route, segments=route.segments[:-1]))
        return [entry for entry in times if str(entry["id"]) == route.segments[-1]]
    if route.matches("R/issues/*/times"):
        return await gitea.get_all(object, route)
    return await gitea.get_or_none(object, route) if any(map(route.matches, READABLE)) else None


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
