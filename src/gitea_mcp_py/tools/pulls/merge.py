"""merge_pull_request. Gitea itself would merge over failing checks, unless a protection requires them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, poll, prefetch, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.drafts import is_draft
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Commit, Pull, Repository, Review, User, UserSettings
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.pulls import (
    SETTLING_SECONDS,
    current_reviews,
    get_current_pull,
    get_pull,
    may_write_head,
    require_writable_head,
    reviews_of,
)
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can, public_site
from gitea_mcp_py.gitea.trees import find_entry, read_blob
from gitea_mcp_py.output.words import decode, join_parts, list_some, short_sha
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.authors import writers_of
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import NumberOrLink, RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import ExplainedFailure, WriteResult, differences, result_or_raise, write_and_read
from gitea_mcp_py.tools.ci.checks import EXPECTED, REQUIRED
from gitea_mcp_py.tools.ci.verdict import is_required
from gitea_mcp_py.tools.issues.discussion import read_timeline
from gitea_mcp_py.tools.pulls.merge_verdict import MergeVerdict, merge_verdict, note_verdict

VARIABLE = re.compile(r"\$\{([^}]*)\}|\$(\w+)")
ENDS_IN_TRAILERS = re.compile(r"(?:\A|\n\n)(?:[\w-]+[ \t]*:[^\n]+(?:\n[ \t][^\n]+)*(?:\n|\Z))++\Z")
CLOSING = re.compile(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)")
COMMITS_READ = 250
MAX_APPROVERS = 10

Style = Literal["merge", "squash", "rebase", "rebase-merge", "fast-forward-only"]
WITHOUT_MERGE_COMMIT = ("rebase", "fast-forward-only")
MERGE_SECONDS = 40
DELETED = "was deleted"


@dataclass(frozen=True)
class MergeOptions:
    style: str
    title: str
    message: str
    deletes_branch: bool
    ignores_checks: bool
    ignores_reviews: bool
    may_be_scheduled: bool

    def as_json(self, pull: Pull, *, is_scheduled: bool) -> dict[str, object]:
        """Return the body of the merge request."""
        return {
            "head_commit_id": pull.head.sha,
            "delete_branch_after_merge": self.deletes_branch,
            "merge_when_checks_succeed": is_scheduled,
            # Gitea 1.26 renamed these three, and each version drops the other's names.
            "Do": self.style,
            "MergeTitleField": self.title,
            "MergeMessageField": self.message,
            "do": self.style,
            "merge_title_field": self.title,
            "merge_message_field": self.message,
        }


class Attempt(NamedTuple):
    """One request to merge: the verdict on the pull request before it, and the pull request after it."""

    verdict: MergeVerdict
    is_scheduled: bool
    result: WriteResult[Pull]


@tool(
    title="Merge a pull request",
    toolset="pull_request",
    effect=Effect.CHANGES,
    replaces=["POST R/pulls/*/merge"],
    links=Takes(*NUMBERED_LINKS),
)
async def merge_pull_request(
    call: Call,
    number: NumberOrLink,
    repo: RepoName = "",
    head_sha: Annotated[str, Field(description="Default: the head that you last read")] = "",
    style: Style | None = None,
    title: str = "",
    message: LongText = "",
    delete_branch: bool | None = None,
    ignore_checks: bool = False,
    ignore_reviews: bool = False,
    when_checks_pass: Annotated[
        bool, Field(description="Schedule it; only for checks that branch protection requires")
    ] = False,
) -> str:
    """Merge a pull request. Refuses if the head has moved, a check fails or is pending, or changes are requested.
    style and delete_branch default to the repository's."""
    target = await call.repo(repo)
    info, pull, reviews, _ = await gather(
        target.require_writable(),
        get_current_pull(target, number),
        reviews_of(target, number),
        prefetch(read_timeline(target, number)),
    )
    _require_mergeable(pull)
    await call.reads.require_shown_head(target, pull, head_sha, must_be_shown=True)
    chosen_style = style or info.default_merge_style
    if chosen_style in WITHOUT_MERGE_COMMIT and (title or message):
        raise Failure(
            Code.INVALID, f"The style {chosen_style} makes no commit of its own, so it cannot have a title or message."
        )
    if delete_branch:
        require_writable_head(target, pull)
    deletes = info.default_delete_branch_after_merge if delete_branch is None else delete_branch
    deletes = deletes and pull.has_branch and may_write_head(target, pull)

    call.progress.status = "Waiting for Gitea to check and merge"
    needs_body = chosen_style not in WITHOUT_MERGE_COMMIT and not message
    verdict, body = await gather(
        merge_verdict(target, pull, reviews),
        default_merge_body(target, pull, chosen_style, reviews) if needs_body else skip(),
    )
    merge = MergeOptions(chosen_style, title, body or message, deletes, ignore_checks, ignore_reviews, when_checks_pass)
    call.guard.exempt_existing(body or pull.body)
    attempt = await _send_merge(call, target, verdict, reviews, merge)
    if not attempt.result.state.merged:
        return _explain_not_merged(target, attempt, chosen_style)
    return await _verify_merge(target, attempt, merge, was_told_to_delete=bool(delete_branch))


def _require_mergeable(pull: Pull) -> None:
    if pull.state != "open":
        raise _refusal(f"#{pull.number} is already {pull.status}.")
    if is_draft(pull):
        raise _refusal(f"#{pull.number} is a draft. Set draft to false with update_pull_request.")


async def _send_merge(
    call: Call, repo: Repo, verdict: MergeVerdict, reviews: Sequence[Review], merge: MergeOptions
) -> Attempt:
    """Send the merge, and try again while Gitea is still checking. The checks are judged again before each attempt."""
    pull = verdict.pull
    route = repo.api / "pulls" / pull.number
    is_retry = False
    async for _ in poll(SETTLING_SECONDS):
        if is_retry:
            verdict = await merge_verdict(repo, pull, reviews)
        await _require_no_new_obstacle(call, repo, verdict, merge)
        is_scheduled = _must_schedule(verdict, merge)
        if is_scheduled and (outsider := await _outsider_with_push_access(repo, pull)):
            reason = f"Gitea would merge whatever the outsider @{outsider} has pushed to {repo}#{pull.number} by then."
            call.permissions.need(Risk.PROTECTIONS, reason, repo)
        wanted = merge.as_json(pull, is_scheduled=is_scheduled)
        stored = await write_and_read(
            repo.gitea.write("POST", route / "merge", wanted, MERGE_SECONDS), lambda: get_pull(repo, pull.number)
        )
        # This one answer stands both for "still checking" and for a lasting conflict.
        if not (isinstance(stored.error, ApiError) and "try again later" in stored.error.detail) or stored.state.merged:
            return Attempt(verdict, is_scheduled, stored)
        is_retry = True
    raise _refusal(f"Gitea still reports it as unmergeable. Most likely {_describe_conflict(pull)}")


async def _require_no_new_obstacle(call: Call, repo: Repo, verdict: MergeVerdict, merge: MergeOptions) -> None:
    """Refuse to merge over a request for changes, and to ignore a failure or request that was never shown."""
    are_failures_known, are_objections_known = await gather(
        call.reads.were_shown(repo, verdict.checks.failures),
        call.reads.were_shown(repo, [review.id for review in verdict.objections]),
    )
    note_verdict(call, repo, verdict)  # any refusal below names them all
    reasons = []
    if verdict.objections and not (merge.ignores_reviews and are_objections_known):
        reviewers = list_some([review.author_label for review in verdict.objections], 5)
        is_new = ", which you have not seen" if merge.ignores_reviews else ""
        reasons.append(
            f"{reviewers} requested changes{is_new}. get_pull_request shows why. "
            "Set ignore_reviews only if the user wants that."
        )
    if verdict.checks.failures and (reasons or merge.ignores_checks) and not are_failures_known:
        reasons.append(
            f"There are {'; '.join(verdict.checks.obstacles)}. You have not seen them all, and ignore_checks covers "
            "only those that you have. get_ci_status says why they fail."
        )
    if reasons:
        raise _refusal(" ".join(reasons))


async def _outsider_with_push_access(repo: Repo, pull: Pull) -> str:
    """Return someone without write access who can push to a pull request's head, or ""."""
    if pull.has_branch and not pull.is_from_fork:
        return ""
    people = [pull.author, pull.head.repository.partition("/")[0] or pull.author]
    writers = await writers_of(repo) or set()
    return next((person for person in people if person not in (*writers, repo.owner)), "")


def _must_schedule(verdict: MergeVerdict, merge: MergeOptions) -> bool:
    """Return whether to schedule the merge instead of doing it now. Raise if neither is allowed."""
    checks = verdict.checks
    if verdict.blockers:  # Gitea would answer with a bare 500
        raise _refusal(f"{verdict.by_dependency[0]}. Close that first.")
    if not checks.checks and not checks.unseen and merge.may_be_scheduled:
        raise _refusal("it has no checks to wait for. To merge without any, leave when_checks_pass out.")
    if not checks.obstacles or (merge.ignores_checks and not merge.may_be_scheduled):
        return False
    obstacles = "; ".join(checks.obstacles)
    if not merge.may_be_scheduled or checks.is_failing or checks.unseen:
        raise _refusal(
            f"{obstacles}. get_ci_status says why, and can wait. Set ignore_checks only if the user wants that."
        )
    if not _gitea_would_wait(verdict):
        raise _refusal(
            f"{obstacles}. Gitea waits only for checks that a protection requires, so it is not scheduled. "
            "Wait with get_ci_status."
        )
    return True


def _gitea_would_wait(verdict: MergeVerdict) -> bool:
    """Return whether Gitea would wait for every pending check before it performs a scheduled merge."""
    checks = verdict.checks
    names = [check.name for check in checks.checks if check.outcome not in (REQUIRED, EXPECTED)]
    awaited = [check.name for check in checks.checks if check.pending and check.outcome != REQUIRED]
    # Of two checks with one name, Gitea looks only at the one that reports last.
    is_each_required = all(is_required(verdict.base, name) and names.count(name) <= 1 for name in awaited)
    return is_each_required and bool(names or (verdict.base and verdict.base.status_check_contexts))


def _explain_not_merged(repo: Repo, attempt: Attempt, style: str) -> str:
    """Return the message for a scheduled merge, or raise an error that says why nothing was merged."""
    pull, error = attempt.result
    link = repo.link("pulls", pull.number)
    if isinstance(error, ApiError) and (error.status in (405, 409) or error.status >= 500):
        seen = "; ".join(attempt.verdict.obstacles) or attempt.verdict.doubt
        if error.detail:
            raise _refusal(f"{error.detail.rstrip('.')}. See get_pull_request.")
        if error.status == 409:
            raise _refusal(_describe_conflict(pull))
        raise Failure(
            error.code, join_parts(f"Nothing was merged: {error.message}", f"Note that {seen}." if seen else "", by=" ")
        )
    if error:
        raise error
    if not attempt.is_scheduled:
        raise ExplainedFailure(
            Code.OUTCOME_UNKNOWN, f"Gitea accepted the request, but #{pull.number} is not shown as merged. See {link}"
        )
    return (
        f"Not merged yet: {repo}#{pull.number} is scheduled ({style}) for when its required checks pass. {link}\n"
        "Gitea will merge whatever the head is by then, later pushes included. "
        f"To cancel: api_write DELETE {repo.api.path}/pulls/{pull.number}/merge"
    )


async def _verify_merge(repo: Repo, attempt: Attempt, merge: MergeOptions, *, was_told_to_delete: bool) -> str:
    """Return the message for a pull request that is now merged, or raise if it was not merged as we asked."""
    before, (after, error) = attempt.verdict.pull, attempt.result
    # It is merged, so if Gitea refused our request, another one came first.
    is_by_another = isinstance(error, ApiError) and error.status in (405, 409)
    if is_by_another or after.head.sha != before.head.sha:
        raise ExplainedFailure(
            Code.CONFLICT,
            f"#{after.number} was merged meanwhile by another request, at the head {short_sha(after.head.sha)}, "
            f"as {short_sha(after.merge_commit_sha)}. See get_pull_request.",
        )
    deletion = await _describe_branch_deletion(repo, before) if merge.deletes_branch else ""
    done = join_parts(
        f"Merged {repo}#{after.number} into {after.base.ref} ({merge.style}) as {short_sha(after.merge_commit_sha)}.",
        f"Checks: {attempt.verdict.checks}.",
        *attempt.verdict.checks.notes,
        f"The branch {before.head.label} {deletion}." if deletion else "",
        "It has no branch to delete." if was_told_to_delete and (not before.has_branch) else "",
        repo.link("pulls", after.number),
        by=" ",
    )
    not_done = differences(base=(before.base.ref, after.base.ref))
    if was_told_to_delete and before.has_branch and deletion != DELETED:
        not_done.append("deleting the branch")
    return result_or_raise(done, not_done)


async def _describe_branch_deletion(repo: Repo, pull: Pull) -> str:
    """Say whether the branch is gone. Gitea silently keeps a branch that it may not delete."""
    head_repo = Repo(repo.gitea, pull.head.repository) if pull.head.repository else None
    if not head_repo or (pull.is_from_fork and not await repo.gitea.get_or_none(Repository, head_repo.api)):
        return "may still be there, in a fork that you cannot read"
    is_there = await head_repo.find_commit(f"refs/heads/{pull.head.label}")
    return "is still there: it is protected, in use or not yours" if is_there else DELETED


def _describe_conflict(pull: Pull) -> str:
    return f"#{pull.number} conflicts with {pull.base.ref}. get_pull_request_diff with conflicts shows where."


def _refusal(reason: str) -> Failure:
    return Failure(Code.CONFLICT, f"Nothing was merged: {reason}")


async def default_merge_body(repo: Repo, pull: Pull, style: str, reviews: Sequence[Review]) -> str:
    """Return the message body that Gitea's merge form offers. Its API would leave that out, and the co-authors too."""
    template, site, squash_text, reviewed_by = await gather(
        _read_merge_template(repo, style),
        public_site(repo.gitea),
        _squash_message(repo, pull, style),
        _reviewed_by(repo, pull, reviews),
    )
    reviewed_on = f"Reviewed-on: {site}/{pull.base.repository}/pulls/{pull.number}"
    if template is None:
        return f"{squash_text}{reviewed_on}\n{reviewed_by}"
    values = {**_template_variables(pull), "ReviewedOn": reviewed_on, "ReviewedBy": reviewed_by}
    body = template.partition("\n")[2].strip()
    return squash_text + VARIABLE.sub(lambda found: values.get(found[1] or found[2], ""), body)


async def _reviewed_by(repo: Repo, pull: Pull, reviews: Sequence[Review]) -> str:
    """Return a trailer for each official approval, without any address that its owner hides.

    The API shows a hidden address to its owner and to site admins, and does not say that it is hidden.
    """
    approvals = [review for review in current_reviews(reviews) if review.state == "APPROVED" and review.official]
    if not approvals:
        return ""
    me, settings, events = await gather(
        none_if_scope_missing(repo.gitea.get(User, API / "user")),
        none_if_scope_missing(repo.gitea.get(UserSettings, API / "user" / "settings")),
        none_if_scope_missing(read_timeline(repo, pull.number, sum(review.comments_count for review in reviews))),
    )
    public_emails = {event.author: event.public_email for event in events or ()}
    trailers = []
    for user in filter(None, (review.user for review in approvals[:MAX_APPROVERS])):
        is_me = me is not None and me.login == user.login
        is_shown_to_all = settings and not settings.hide_email if is_me else me and not me.is_admin
        email = user.email if is_shown_to_all else public_emails.get(user.login, "")
        trailers.append(f"Reviewed-by: {user.full_name or user.login} <{email}>\n")
    return "".join(trailers)


async def _read_merge_template(repo: Repo, style: str) -> str | None:
    revision, has_own_folder = await gather(repo.resolve(), can(repo.gitea, Ability.FORGEJO_FOLDER))
    for folder in (".forgejo", ".gitea") if has_own_folder else (".gitea",):
        path = f"{folder}/default_merge_message/{style.upper()}_TEMPLATE.md"
        if entry := await find_entry(repo, revision.sha, path):
            return decode(await read_blob(repo, revision.sha, entry))
    return None


async def _squash_message(repo: Repo, pull: Pull, style: str) -> str:
    """Return the description and a trailer for each co-author, or "" if the style is not squash."""
    if style != "squash":
        return ""
    commits = (
        await repo.gitea.get_pages(Commit, repo.commits_route(pull.head.sha, pull.merge_base), count=COMMITS_READ)
    ).items
    others = [commit.details.author for commit in commits if commit.author != pull.author]
    trailers = "".join(dict.fromkeys(f"Co-authored-by: {author.name} <{author.email}>\n" for author in others))
    description = pull.body.strip()
    if not description:
        return trailers
    if ENDS_IN_TRAILERS.search(description):
        return f"{description}\n{trailers}"
    if trailers and await can(repo.gitea, Ability.RULE_IN_SQUASH_MESSAGE):
        return f"{description}\n\n---------\n\n{trailers}"
    return f"{description}\n\n{trailers}"


def _template_variables(pull: Pull) -> dict[str, str]:
    """Return the values of the variables that Gitea offers to a template for merge messages."""
    base_owner, _, base_name = pull.base.repository.partition("/")
    head_owner, _, head_name = pull.head.repository.partition("/")
    closed = dict.fromkeys(CLOSING.findall(f"{pull.title}\n{pull.body}"))
    return {
        "BaseRepoOwnerName": base_owner,
        "BaseRepoName": base_name,
        "BaseBranch": pull.base.ref,
        "HeadRepoOwnerName": head_owner,
        "HeadRepoName": head_name,
        "HeadBranch": pull.head.label,
        "PullRequestTitle": pull.title,
        "PullRequestDescription": pull.body,
        "PullRequestPosterName": pull.author,
        "PullRequestIndex": str(pull.number),
        "PullRequestReference": f"#{pull.number}",
        "ClosingIssues": ", ".join(f"close #{number}" for number in closed),
    }
