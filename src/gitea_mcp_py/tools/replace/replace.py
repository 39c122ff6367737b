"""replace_in_files: one commit for each repository, and optionally a pull request, without a clone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea.lasting import stated_role
from gitea_mcp_py.gitea.models import Commit, Pull, Repository
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.pulls import as_shown, find_open_pull, find_pull_between
from gitea_mcp_py.gitea.repository import empty_repository_error, is_ancestor, read_only_error
from gitea_mcp_py.output.report import Row, Shown, View
from gitea_mcp_py.output.words import clip, decode, join_parts, list_some, one_line, plural, quote_name, short_sha
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.text.replacing import Replacer
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, Glob, Repo, Report, TextOrLink, tool
from gitea_mcp_py.toolkit.batches import in_place, report_each, repositories_named, result_or_failure
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.schema import MayBeEmpty
from gitea_mcp_py.toolkit.writes import Change, Writer, write_in_each_repository
from gitea_mcp_py.tools.files.committing import PlannedCommit, make_commit, plan_api_commit
from gitea_mcp_py.tools.files.destination import (
    Destination,
    branch_exists_error,
    clean_branch_names,
    resolve_destination,
)
from gitea_mcp_py.tools.files.planning import Planner
from gitea_mcp_py.tools.pulls.create import NewPull, plan_pull
from gitea_mcp_py.tools.replace.matches import Matches, Search, changed_otherwise, find_matches

LONGEST_SHOWN_LINE = 300
DRY_RUN_SECONDS = 3600


@dataclass(frozen=True)
class Job:
    search: Search
    message: str
    branch: str
    new_branch: str
    opens_pull: bool
    identity: tuple[object, ...]
    """The arguments that decide which lines change, by which a dry run is found again."""
    whole_word: bool


@dataclass(frozen=True)
class Plan:
    """What is to be written to one repository. Both a dry run and a real one start from this."""

    repo: Repo
    to: Destination
    matches: Matches
    commit: PlannedCommit | None
    is_continued: bool
    """Whether an earlier run has made the branch, and this pattern matches there or in its base."""


@tool(title="Search and replace", toolset="file", effect=Effect.CHANGES, is_batch=True)
async def replace_in_files(
    call: Call,
    pattern: Annotated[str, Field(description="Literal unless regex; within a line")],
    replacement: Annotated[LongText, MayBeEmpty, Field(description="With regex, \\1 is a group")],
    message: LongText,
    repo: Annotated[TextOrLink, Field(description="owner/name; or owner/* or a comma list, with new_branch")] = "",
    regex: bool = False,
    whole_word: bool = False,
    glob: Glob = "",
    branch: BranchName = "",
    new_branch: str = "",
    open_pull_request: bool = False,
    dry_run: Annotated[bool, Field(description="Only show the new lines")] = False,
) -> Report | str:
    """Search and replace in all files, in one commit for each repository. branch and new_branch as in commit_files.
    A second run skips what is done."""
    if not message.strip():
        raise Failure(Code.INVALID, "The message is blank. Say what the commit does.")
    if not dry_run and not new_branch and (open_pull_request or "*" in repo or "," in repo.strip(" ,")):
        raise Failure(Code.INVALID, "A pull request, or more than one repository, needs new_branch.")
    if not dry_run or branch or new_branch:
        branch, new_branch = clean_branch_names(branch, new_branch)
    if open_pull_request:
        clean_title(message.strip().partition("\n")[0])
    path_filter(glob)  # a bad glob is refused once, and not for each repository
    replacer = Replacer(pattern, replacement, regex=regex, whole_word=whole_word)
    identity = (pattern, replacement, regex, whole_word, glob)
    job = Job(
        Search(replacer, glob),
        message.strip(),
        branch,
        new_branch,
        open_pull_request,
        identity,
        whole_word,
    )
    if dry_run:
        return await _report_dry_run(call, job, await repositories_named(call, repo))
    is_one = "*" not in repo and "," not in repo
    return await write_in_each_repository(call, repo, partial(_replace, job, is_one), part="branches")


async def _report_dry_run(call: Call, job: Job, repos: Sequence[Repo]) -> Report:
    without_matches = []

    async def rows_of(repo: Repo) -> list[Row]:
        if reason := _why_not_writable(await repo.info()):
            return [Row(f"{repo}: skipped, since it is {reason}")]
        plan = await result_or_failure(call, _plan(call, job, repo))
        if isinstance(plan, Failure):
            return [Row(f"{repo} would be refused. {plan.message}")]
        call.conversation.record.remember(_dry_run_key(call, job, plan), _fingerprint(call, plan), DRY_RUN_SECONDS)
        if _has_nothing_to_say(plan) and len(repos) > 1:
            without_matches.append(repo)
            return []
        rows = [Row(join_parts(await _describe(job, plan), await _warn_of_protection(job, plan), by=" "))]
        for path, change in plan.matches.by_path.items():
            for number, new in change.lines:
                line = one_line(clip(decode(new).strip(), LONGEST_SHOWN_LINE).expandtabs(4))
                rows.append(Row(f"{one_line(path)}:{number}:{line}", shows=Shown(path=path)))
        return rows

    async def marked_rows_of(repo: Repo) -> list[Row]:
        return in_place(repo.place(), await rows_of(repo))

    head = "Dry run, so nothing was written. These would be the new lines"
    report = await report_each(call, head, repos, marked_rows_of, name=str, key=repos.index)
    none = f"No match in {plural(len(without_matches), 'repository', 'repositories')}" if without_matches else ""
    return replace(report, head=join_parts(report.head, none, by=". "))


async def _warn_of_protection(job: Job, plan: Plan) -> str:
    """Warn of a protected branch. A real run still tries it, since the protection may leave these files open."""
    branch = await plan.repo.find_branch(job.branch) if plan.commit and job.branch and not job.new_branch else None
    is_closed = branch and branch.protected and not branch.user_can_push
    return f"But {job.branch} is protected, so the commit will be refused. Give new_branch." if is_closed else ""


async def _replace(job: Job, is_one: bool, repo: Repo, writer: Writer) -> str:
    """Commit one repository's changes, and open its pull request."""
    call = writer.call
    if not is_one and (reason := _why_not_writable(await repo.info())):
        return f"{repo}: skipped, since it is {reason}"
    plan = await _plan(call, job, repo)
    [shown] = await call.conversation.record.recall(_dry_run_key(call, job, plan))
    if plan.commit and shown not in (None, _fingerprint(call, plan)):
        raise Failure(Code.CONFLICT, "Its matches have changed since the dry run, so nothing was written. Do it again.")
    if _has_nothing_to_say(plan) and not is_one:
        return ""

    pull = await _plan_pull(job, plan) if job.opens_pull and (plan.commit or plan.is_continued) else None
    await writer.check(plan.commit and plan.commit.change, pull if isinstance(pull, Change) else None)
    done = await _describe(job, plan)
    if plan.commit:
        stored, remarks = await make_commit(writer, plan.commit)
        files = list_some([operation.path or "" for operation in plan.matches.operations], 20 if is_one else 5)
        committed = f"Committed to {plan.to} as {short_sha(stored.sha)}: {files}."
        done = writer.summary = join_parts(done, committed, *remarks, by=" ")
    if isinstance(pull, Pull):
        return f"{done} Its pull request #{pull.number} is {pull.status}."
    if pull and not writer.not_done:
        opened = await writer.make(pull)
        call.heads.note_pull(as_shown(repo, opened, View.OVERVIEW))
        return f"{done} Opened {repo}#{opened.number}."
    return done


async def _plan(call: Call, job: Job, repo: Repo) -> Plan:
    """Work out a repository's commit, or raise if it could not be made. It may follow that of an earlier run."""
    info, started = await gather(
        repo.require_writable("contents"),
        repo.find_commit(f"refs/heads/{job.new_branch}") if job.new_branch else skip(),
    )
    if info.empty:
        raise empty_repository_error(repo.full_name)
    to = await resolve_destination(repo, job.branch or info.default_branch, "" if started else job.new_branch)
    assert to.parent
    matches = await find_matches(call, repo, started.sha if started else to.parent, job.search)
    is_continued = False
    if started:
        is_continued = await _require_own_branch(call, job, repo, to, started.sha, matches)
        to = Destination(job.new_branch, "", started.sha)
    if not matches.operations:
        return Plan(repo, to, matches, None, is_continued)
    may_be_anothers_pull = info.parent and not job.new_branch  # whose author may let maintainers push to it
    if not (info.can_push or may_be_anothers_pull):
        raise read_only_error(info)
    if job.opens_pull:
        await repo.require_writable("pulls")
    commit = await plan_api_commit(Planner(repo, to.parent), matches.operations, job.message, to)
    return Plan(repo, to, matches, commit, is_continued)


async def _require_own_branch(call: Call, job: Job, repo: Repo, base: Destination, head: str, at_head: Matches) -> bool:
    """Refuse to go on in an existing branch unless it is ours, and would then have replaced each match of its base.

    Return whether the pattern matches anywhere. If it does not, the branch's commits are not from this job.
    """
    assert base.parent
    commits, me, pull, is_lasting = await gather(
        repo.gitea.get_all(Commit, repo.commits_route(head, beyond=base.parent)),
        my_login(repo.gitea),
        find_pull_between(repo, base.branch, repo, job.new_branch),
        _is_for_other_work(repo, job.new_branch),
    )
    is_anothers = any(commit.author != me for commit in commits) or (at_head.operations and not commits)
    if base.branch == job.new_branch or is_anothers or is_lasting or await _began_elsewhere(repo, base, commits):
        raise branch_exists_error(job.new_branch)
    starts = {parent.sha for commit in commits for parent in commit.parents} - {commit.sha for commit in commits}
    at_base = await find_matches(call, repo, base.parent, job.search)
    if pull and pull.merged and at_base.operations and not at_head.operations:
        raise Failure(
            Code.CONFLICT,
            f"Nothing was written: {job.new_branch} was merged with #{pull.number}, and {base.branch} has matches "
            "again. Choose another new_branch.",
        )
    if base.parent not in (head, *starts):
        earlier = await gather_all(find_matches(call, repo, sha, job.search) for sha in starts or [head])
        for path in at_base.by_path:
            if all(at_base.lines_in(path) - found.lines_in(path) for found in earlier):
                raise Failure(
                    Code.CONFLICT,
                    f"Nothing was written: {base.branch} has gained a match in {quote_name(path)} that "
                    f"{job.new_branch} lacks. Merge it in with update_pull_request, or choose another new_branch.",
                )
    if paths := await changed_otherwise(repo, head, job.search, at_base, at_head):
        raise Failure(
            Code.CONFLICT,
            f"Nothing was written: {job.new_branch} has changed the matches in {list_some(paths, 5)} in another way. "
            "To correct an earlier replacement, give its result as pattern. Or choose another new_branch.",
        )
    return bool(at_base.operations or at_head.operations)


async def _is_for_other_work(repo: Repo, name: str) -> bool:
    info, branch = await gather(repo.info(), repo.find_branch(name))
    return branch is not None and bool(stated_role(branch, info))


async def _began_elsewhere(repo: Repo, base: Destination, commits: Sequence[Commit]) -> bool:
    """Return whether a branch would bring commits of the default branch into another base."""
    default = (await repo.info()).default_branch
    return (
        base.branch != default and bool(commits) and await is_ancestor(repo, commits[-1].sha, f"refs/heads/{default}")
    )


def _why_not_writable(info: Repository) -> str:
    reasons = {"archived": info.archived, "a mirror": info.mirror, "empty": info.empty or not info.has_code}
    return next((reason for reason, applies in reasons.items() if applies), "")


async def _plan_pull(job: Job, plan: Plan) -> Pull | Change[Pull]:
    """Return the pull request that an earlier run has opened for the branch, or the change that opens one."""
    repo = plan.repo
    base = job.branch or (await repo.info()).default_branch
    route = (repo.api / "pulls" / base).below(job.new_branch)
    earlier = await repo.gitea.get_or_none(Pull, route) if plan.is_continued else None
    if earlier and earlier.state != "open" and plan.commit:  # the new commit needs an open one
        earlier = await find_open_pull(repo, repo, job.new_branch)
    title, _, body = job.message.partition("\n")
    return earlier or plan_pull(repo, NewPull(job.new_branch, base, clean_title(title), body.strip()), last_number=0)


def _has_nothing_to_say(plan: Plan) -> bool:
    return not (plan.matches.by_path or plan.matches.skipped or plan.is_continued)


async def _describe(job: Job, plan: Plan) -> str:
    """Count the replacements, and say what was left alone."""
    found = plan.matches.by_path.values()
    changed, done = [one for one in found if one.lines], sum(one.already_done for one in found)
    if not changed and (done or plan.is_continued):
        kept = (
            f"The {plural(done, 'match', 'matches')} there came from this replacement, or read like it." if done else ""
        )
        return join_parts(f"{plan.repo}: already done on {plan.to.branch}.", kept, plan.matches.skipped, by=" ")
    inside = sum(one.inside_words for one in found)
    inside_words = f"{inside} of them inside longer words (whole_word leaves those)"
    if job.whole_word:
        inside_words = f"and {inside} inside longer words left alone"
    counts = join_parts(
        f"{plural(sum(one.count for one in changed), 'replacement')} in {plural(len(changed), 'file')}",
        inside_words if inside else "",
        f"{done} left alone that already read as the replacement" if done else "",
    )
    parent = (await plan.repo.info()).parent
    return join_parts(
        f"{plan.repo}: {counts}.",
        plan.matches.skipped,
        f"It is a fork, and its parent {parent} is not changed." if parent and changed else "",
        by=" ",
    )


def _dry_run_key(call: Call, job: Job, plan: Plan) -> str:
    return call.conversation.key("dry run", plan.repo.full_name.lower(), *job.identity)


def _fingerprint(call: Call, plan: Plan) -> str:
    """Return a hash of the new lines, without their numbers, which an unrelated commit may shift."""
    return call.conversation.record.key(
        *((path, line.new) for path, change in plan.matches.by_path.items() for line in change.lines)
    )
