"""replace_in_files: one commit for each repository, and optionally a pull request, without a clone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_name
from gitea_mcp_py.gitea.models import Commit, Pull, Repository
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.pulls import as_shown
from gitea_mcp_py.gitea.repository import Repo, repository_route
from gitea_mcp_py.output.report import Report, Row, Shown
from gitea_mcp_py.output.words import clip, decode, join_parts, list_some, one_line, plural, quote_name, short_sha
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.session.indirect import judge_commit
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.text.replacing import Replaced, Replacer
from gitea_mcp_py.toolkit.batches import Done, in_repository, report_each, run_each, write_each
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import Glob, TextOrLink, clean_title
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard, require_repositories
from gitea_mcp_py.toolkit.schema import MayBeEmpty
from gitea_mcp_py.toolkit.tool import Effect, tool
from gitea_mcp_py.tools.files.commit import check_reads
from gitea_mcp_py.tools.files.planning import FileOperation, Planner
from gitea_mcp_py.tools.files.sending import (
    Destination,
    branch_exists_error,
    clean_branch_names,
    describe_mismatches,
    resolve_destination,
    send_commit,
    stored_entries,
)
from gitea_mcp_py.tools.pulls.create import post_pull
from gitea_mcp_py.tools.replace.matches import Search, find_matches

LONGEST_SHOWN_LINE = 300
LARGEST_PLANS = 60_000_000
"""The most bytes that one call holds for its commits. Further repositories are left to its Next line."""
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


@dataclass
class Plan:
    """What is to be written to one repository. If `destination` is None, `remark` says why nothing is."""

    repo: Repo
    remark: str = ""
    destination: Destination | None = None
    operations: Sequence[FileOperation] = ()
    changes: Mapping[str, Replaced] = field(default_factory=dict)
    skipped: str = ""
    needs_only_pull: bool = False

    @property
    def has_nothing_to_say(self) -> bool:
        return not (self.changes or self.remark or self.skipped)

    @property
    def size(self) -> int:
        return sum(len(operation.old_data) + len(operation.data or b"") for operation in self.operations)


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
    branch: str = "",
    new_branch: str = "",
    open_pull_request: bool = False,
    dry_run: Annotated[bool, Field(description="Only show the new lines")] = False,
) -> Report | str:
    """Search and replace in all files, in one commit for each repository. branch and new_branch as in commit_files.
    A second run skips what is done."""
    if not message.strip():
        raise Failure(Code.INVALID, "The message is blank. Say what the commit does.")
    names = await _repository_names(call, repo)
    if not dry_run and not new_branch and (open_pull_request or "*" in repo or len(names) > 1):
        raise Failure(Code.INVALID, "A pull request, or more than one repository, needs new_branch.")
    if not dry_run or branch or new_branch:
        branch, new_branch = clean_branch_names(branch, new_branch)
    if open_pull_request:
        clean_title(message.strip().partition("\n")[0])
    replacer = Replacer(pattern, replacement, regex=regex, whole_word=whole_word)
    identity = (pattern, replacement, regex, whole_word, glob)
    job = Job(
        Search(replacer, path_filter(glob)),
        message.strip(),
        branch,
        new_branch,
        open_pull_request,
        identity,
        whole_word,
    )
    return await (_report_dry_run(call, job, names) if dry_run else _write_all(call, job, names))


async def _repository_names(call: Call, repo: str) -> list[str]:
    if many := await parse_wildcard(call.gitea, repo):
        found = await require_repositories(call.gitea, many)
        return [Repo.known(call.gitea, info).full_name for info in found]
    if "," not in repo:
        return [str(await call.repo(repo))]
    names = [repository_name(name.strip(), call.gitea.site) for name in repo.split(",") if name.strip()]
    return list({name.lower(): name for name in names}.values())


async def _report_dry_run(call: Call, job: Job, names: Sequence[str]) -> Report:
    without_matches = []

    async def rows_of(name: str) -> list[Row]:
        plan = await _plan(call, job, name)
        call.reads.record.remember(_dry_run_key(call, job, plan), _fingerprint(call, plan), DRY_RUN_SECONDS)
        if plan.has_nothing_to_say and len(names) > 1:
            without_matches.append(name)
            return []
        rows = [Row(f"{name}: {plan.remark or _describe(job, plan)}")]
        for path, change in plan.changes.items():
            for number, new in change.lines:
                line = one_line(clip(decode(new).strip(), LONGEST_SHOWN_LINE).expandtabs(4))
                rows.append(Row(f"{one_line(path)}:{number}:{line}", shows=Shown(path=path)))
        return in_repository(name, rows)

    head = "Dry run, so nothing was written. These would be the new lines"
    report = await report_each(call, head, names, rows_of, name=str, key=names.index)
    none = f"No match in {plural(len(without_matches), 'repository', 'repositories')}" if without_matches else ""
    return replace(report, head=join_parts(report.head, none, by=". "))


async def _plan_all(call: Call, job: Job, names: Sequence[str]) -> dict[str, Plan | Failure]:
    """Plan as many repositories as half the time and the memory allow, and note the permissions that they need."""
    half_time, size = call.seconds_left / 2, 0

    async def plan_and_judge(name: str) -> Plan:
        nonlocal size
        plan = await _plan(call, job, name)
        size += plan.size
        await _judge(call, job, plan)
        return plan

    return dict(
        await run_each(
            call, names, plan_and_judge, is_enough=lambda: call.seconds_left < half_time or size > LARGEST_PLANS
        )
    )


async def _write_all(call: Call, job: Job, names: Sequence[str]) -> str:
    """Plan the repositories, so that one permission covers them, and then write them."""
    plans = await _plan_all(call, job, names)
    idle = [name for name, plan in plans.items() if isinstance(plan, Plan) and plan.has_nothing_to_say]
    if len(names) > 1 and idle:
        call.journal.remark(f"No match in {list_some(idle, 10)}.")

    async def write(name: str) -> Done:
        if isinstance(plan := plans[name], Failure):
            raise plan
        return await _write(call, job, plan)

    planned = [name for name in plans if name not in idle or len(names) == 1]
    unplanned = [name for name in names if name not in plans]
    if unplanned:
        call.progress.rest = {"repo": ",".join(unplanned)}
        call.journal.remark(
            f"{plural(len(unplanned), 'more repository is', 'more repositories are')} left to the Next line."
        )
    return await write_each(
        call,
        planned,
        write,
        head="Finished {} repositories",
        name=str,
        rest=lambda left: {"repo": ",".join([*left, *unplanned])},
        is_single=len(names) == 1,
        place=repository_route,
    )


async def _plan(call: Call, job: Job, name: str) -> Plan:
    """Work out a repository's commit. It goes on top of new_branch if an earlier run has made that."""
    repo = Repo(call.gitea, name)
    info, started = await gather(
        repo.info(), repo.find_commit(f"refs/heads/{job.new_branch}") if job.new_branch else skip()
    )
    if reason := _why_not_writable(info):
        return Plan(repo, f"skipped, since it is {reason}")
    to = await resolve_destination(repo, job.branch or info.default_branch, "" if started else job.new_branch)
    assert to.parent
    if started:
        await _require_own_branch(call, job, repo, to, started.sha)
        to = Destination(job.new_branch, "", started.sha)
    operations, changes, skipped = await find_matches(
        call, repo, started.sha if started else str(to.parent), job.search
    )
    is_done = not operations and (started or any(change.already_done for change in changes.values()))
    remark = f"already done on {to}" if is_done else ""
    return Plan(repo, remark, to, operations, changes, skipped, needs_only_pull=bool(started and job.opens_pull))


async def _require_own_branch(call: Call, job: Job, repo: Repo, base: Destination, head: str) -> None:
    """Refuse to go on in an existing branch if it is someone else's, or lacks matches that its base has gained."""
    assert base.parent
    commits, me = await gather(
        repo.gitea.get_all(Commit, repo.commits_route(head, beyond=base.parent)), my_login(repo.gitea)
    )
    if base.branch == job.new_branch or any(commit.author != me for commit in commits):
        raise branch_exists_error(job.new_branch)
    parents = {parent.sha for commit in commits for parent in commit.parents} - {commit.sha for commit in commits}
    if base.parent in (head, *parents):
        return
    now, *earlier = await gather_all(
        find_matches(call, repo, sha, job.search) for sha in (base.parent, *(parents or [head]))
    )
    for path, replaced in now.by_path.items():
        if replaced.count > max(found.by_path.get(path, Replaced()).count for found in earlier):
            raise Failure(
                Code.CONFLICT,
                f"Nothing was written: {base.branch} has gained a match in {quote_name(path)} that {job.new_branch} "
                "lacks. Merge it in with update_pull_request, or choose another new_branch.",
            )


def _why_not_writable(info: Repository) -> str:
    reasons = {"archived": info.archived, "a mirror": info.mirror, "empty": info.empty or not info.has_code}
    return next((reason for reason, applies in reasons.items() if applies), "")


async def _judge(call: Call, job: Job, plan: Plan) -> None:
    """Refuse a change that differs from its dry run, and note the permissions that it needs."""
    [shown] = await call.reads.record.recall(_dry_run_key(call, job, plan))
    if plan.operations and shown not in (None, _fingerprint(call, plan)):
        raise Failure(Code.CONFLICT, "Its matches have changed since the dry run, so nothing was written. Do it again.")
    if not (plan.operations and plan.destination):
        return
    await check_reads(call, plan.repo, plan.operations)
    texts: list[str | bytes] = [job.message, job.new_branch, *(operation.data or b"" for operation in plan.operations)]
    await gather(
        call.guard.judge_texts(Place.of(plan.repo), texts),
        call.guard.judge_texts(Place.of(plan.repo, "pulls"), [job.message]) if job.opens_pull else skip(),
        judge_commit(plan.repo, call.permissions, str(plan.destination), job.message),
    )


async def _write(call: Call, job: Job, plan: Plan) -> Done:
    """Commit one repository's changes, read them back, and open its pull request."""
    repo, to, operations = plan.repo, plan.destination, plan.operations
    done, commit = f"{repo}: {plan.remark or _describe(job, plan)}", ""
    if to and operations:
        async with call.app.lock(repo, "branch", str(to)):
            commit = await send_commit(call.guard, Planner(repo, to.parent), operations, job.message, to)
        call.reads.note_push(to.parent or "", commit)
        done = f"{done} Committed to {to} as {short_sha(commit)}."
        try:
            wrong = describe_mismatches(operations, await stored_entries(repo, commit, operations))
        except Failure as failure:
            wrong = [f"it could not be read back ({failure.message})"]
        if wrong:
            return Done(f"{done} But {'; '.join(wrong)}.", Failure(Code.PARTIAL, ""))
    if job.opens_pull and (operations or plan.needs_only_pull):
        try:
            done = f"{done} {await _open_pull(call, job, plan, commit)}"
        except Failure as failure:
            return Done(f"{done} But no pull request was opened: {failure.message}", failure, bool(operations))
    return Done(done, changed_anything=bool(operations))


async def _open_pull(call: Call, job: Job, plan: Plan, commit: str) -> str:
    """Open the pull request for a new commit, or for the one that an earlier run left on the branch."""
    repo = plan.repo
    base = job.branch or (await repo.info()).default_branch
    if plan.needs_only_pull:
        route = (repo.api / "pulls" / base).below(job.new_branch)
        pull = await repo.gitea.get_or_none(Pull, route)
        if pull and (pull.state == "open" or not commit):
            return f"Its pull request #{pull.number} is {pull.status}."
        commit = (await repo.get_branch(job.new_branch)).sha
    title, _, body = job.message.partition("\n")
    fields = {"head": job.new_branch, "base": base, "title": clean_title(title), "body": body.strip()}
    pull = await post_pull(repo, fields, commit, after=0)
    call.reads.note_pull(as_shown(repo, pull))
    return f"Opened {repo}#{pull.number}."


def _describe(job: Job, plan: Plan) -> str:
    """Count the replacements, and say what was left alone."""
    changes = [change for change in plan.changes.values() if change.lines]
    inside = sum(change.inside_words for change in plan.changes.values())
    inside_words = f"{inside} of them inside longer words (whole_word leaves those)"
    if job.whole_word:
        inside_words = f"and {inside} inside longer words left alone"
    counted = f"{plural(sum(change.count for change in changes), 'replacement')} in {plural(len(changes), 'file')}"
    done = sum(change.already_done for change in plan.changes.values())
    counts = join_parts(counted, inside_words if inside else "", f"{done} replaced already" if done else "")
    return join_parts(f"{counts}.", plan.skipped, by=" ")


def _dry_run_key(call: Call, job: Job, plan: Plan) -> str:
    return call.reads.record.key("dry run", plan.repo.full_name.lower(), *job.identity)


def _fingerprint(call: Call, plan: Plan) -> str:
    """Return a hash of the new lines, without their numbers, which an unrelated commit may shift."""
    return call.reads.record.key(*((path, line.new) for path, change in plan.changes.items() for line in change.lines))
