"""cherry_pick: applies or reverts commits and pull requests."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.clone import Clone, GitCommit, Person
from gitea_mcp_py.git.merging import merge_change
from gitea_mcp_py.gitea.addresses import FULL_NAME, LinkKind
from gitea_mcp_py.gitea.client import none_if_unreadable
from gitea_mcp_py.gitea.models import Activity, Pull
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.pulls import get_pull, parse_pull_number
from gitea_mcp_py.output.words import clip, join_parts, list_some, one_line, quote_name, short_sha
from gitea_mcp_py.session.audiences import audience_of, narrower_places
from gitea_mcp_py.session.permissions import Need
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.clones import get_committer, open_clone
from gitea_mcp_py.toolkit.schema import MayBeLink
from gitea_mcp_py.toolkit.writes import Writer, write_one
from gitea_mcp_py.tools.files.committing import make_commit, plan_pushed_commit
from gitea_mcp_py.tools.files.destination import Destination, clean_branch_names, resolve_destination
from gitea_mcp_py.tools.history.conflicts import PendingResolutions, Resolutions, conflict_error

MAX_COMMITS = 50
FEED_ENTRIES = 200
BARE_NUMBER = re.compile(r"(?<![\w/&])[#!](?=\d+\b)")
ELSEWHERE = re.compile(r"(?P<repo>[^#@]+)(?P<what>#\d+|@[^#@]+)")


class PickSource(NamedTuple):
    """The commit or pull request to cherry-pick."""

    sha: str
    pull: Pull | None = None
    pull_head: str = ""
    elsewhere: Repo | None = None
    """Its repository, if that is not the one to write to."""

    @property
    def shas(self) -> list[str]:
        return [sha for sha in (self.sha, self.pull_head) if sha]


@dataclass(frozen=True)
class Pick:
    """The change from one commit to another, to apply or undo as one step."""

    name: str
    before: str | None
    """None for a first commit."""
    after: str
    commits: Sequence[GitCommit]
    """The commits that made the change, oldest first."""
    subject: str
    message: str
    partial_tree: str = ""
    """The tree of `before` with only some of the changed paths, if not all are wanted."""
    elsewhere: Repo | None = None

    @property
    def is_a_series(self) -> bool:
        """Return whether it is several commits in a row, with no merge that stands for them all."""
        return len(self.commits) > 1 and self.commits[-1].sha == self.after

    @property
    def inner_sources(self) -> list[str]:
        """Name the other commits of a pull request for a message. By these, list_refs finds any one of them."""
        shas = [commit.sha for commit in self.commits if commit.sha != self.after][:MAX_COMMITS]
        return [f"part of commit {sha}" if self.partial_tree else f"commit {sha}" for sha in shas]

    @property
    def source(self) -> str:
        """Name the commit for a message. Git's usual words would claim that all of it was picked."""
        commit = f"part of commit {self.after}" if self.partial_tree else f"commit {self.after}"
        return f"{commit}, of pull request {self.name}" if self.name.startswith("#") else commit


class Step(NamedTuple):
    pick: Pick
    tree: str
    """The tree after this step. Empty if the step changes nothing."""
    was_resolved: bool


@tool(
    title="Cherry-pick or revert",
    toolset="commit",
    effect=Effect.CHANGES,
    links=Takes(LinkKind.COMMIT, LinkKind.PULL, ref="commits", number="commits"),
)
async def cherry_pick(
    call: Call,
    commits: Annotated[
        Sequence[str],
        Field(description="SHAs, or #12 for a pull request. From elsewhere: owner/name#12, owner/name@SHA"),
        MayBeLink,
    ],
    repo: RepoName = "",
    revert: bool = False,
    branch: BranchName = "",
    new_branch: str = "",
    glob: Annotated[str, Field(description="Only these paths")] = "",
    message: LongText = "",
    resolutions: Resolutions = (),
) -> str:
    """Backport commits, or with revert undo them. branch and new_branch as in commit_files. A conflict changes nothing
    and is shown."""
    target = await call.repo(repo)
    branch, new_branch = clean_branch_names(branch, new_branch)
    check_batch_size(commits, MAX_COMMITS, "commits")
    call.refuse_link_to_a_range("Give their SHAs, or #12 for all of it.")

    async def pick(writer: Writer) -> str:
        given, to, me = await gather(
            gather_all(resolve_pick_source(target, text) for text in dict.fromkeys(commits)),
            resolve_destination(target, branch, new_branch),
            get_committer(call.gitea, target),
        )
        if not to.parent:
            raise Failure(Code.CONFLICT, f"{target} is empty, so there is nothing to apply a change to. Commit a file.")
        clone = await open_clone(
            call, target, to.parent, *(sha for one in given if not one.elsewhere for sha in one.shas)
        )
        picks = await sort_picks(clone, [pick for one in given for pick in await _picks_of(clone, one)], reverts=revert)
        check_batch_size(picks, MAX_COMMITS, "commits")
        if glob:
            picks = await _limit_to_paths(clone, picks, glob)
        pending = PendingResolutions(resolutions, f"{target} {branch} {revert} {picks[0].after if picks else ''}")
        new_texts = [message, *pending.texts]
        steps = await _apply_picks(call, clone, to, picks, pending, reverts=revert)
        made = await _create_commits(
            clone, to.parent, [step for step in steps if step.tree], message, me, reverts=revert
        )
        remarks: list[str] = []
        if made:
            await _refuse_lfs_from_elsewhere(clone, to.parent, made, picks)
            await _judge_audiences(call, clone, to.parent, made, steps)
            _, remarks = await make_commit(writer, await plan_pushed_commit(clone, clone.remote, to, made, new_texts))
        return join_parts(await _summarise(clone, to, steps, made, reverts=revert), *remarks, by="\n")

    return await write_one(call, [target.api / "branches"], pick)


async def _picks_of(clone: Clone, given: PickSource) -> list[Pick]:
    """Build the picks of a source. If it is in another repository, its commits are fetched from there."""
    if not given.elsewhere:
        return await build_picks(clone, given)
    picks = await build_picks(await clone.with_commits_of(given.elsewhere, given.shas), given)
    # A bare number would name something else here, and might close it.
    qualify = partial(BARE_NUMBER.sub, f"{given.elsewhere}#")
    suffix = f" (#{given.pull.number})" if given.pull else ""
    return [
        replace(
            pick,
            name=f"{given.elsewhere}{pick.name if pick.name.startswith('#') else '@' + pick.name}",
            subject=qualify(pick.subject.removesuffix(suffix)),
            message=qualify(pick.message.replace(f"{suffix}\n", "\n", 1)),
            elsewhere=given.elsewhere,
        )
        for pick in picks
    ]


async def _refuse_lfs_from_elsewhere(clone: Clone, parent: str, made: str, picks: Sequence[Pick]) -> None:
    if any(pick.elsewhere for pick in picks) and await clone.adds_lfs_files(parent, made):
        raise Failure(Code.UNSUPPORTED, "That change has files in LFS, whose content would stay behind. Use a clone.")


async def _judge_audiences(call: Call, clone: Clone, parent: str, made: str, steps: Sequence[Step]) -> None:
    """Note the need for permission to bring a change from a repository that fewer people can read."""
    target, picks = clone.remote.repo, [step.pick for step in steps if step.tree]
    sources = {pick.elsewhere.place(): pick.elsewhere for pick in picks if pick.elsewhere}
    for place, own in (await narrower_places(call.gitea, target.place(), sources)).items():
        wider, changes = await gather(audience_of(call.gitea, target.place()), clone.changed_paths(parent, made))
        subjects = [quote_name(pick.subject) for pick in picks if pick.elsewhere and pick.elsewhere.place() == place]
        action = f"copy a change from {sources[place]} to {target}, where {wider} can read it"
        reason = (
            f"Now {own} can. Its messages and authors are copied too: {list_some(subjects, 5)}. "
            f"It changes {list_some([change.path for change in changes], 10)}."
        )
        call.permissions.note(Need(Risk.PUBLISH, action, reason, target.full_name, (place, await clone.tree(made))))


async def _apply_picks(
    call: Call, clone: Clone, to: Destination, picks: Sequence[Pick], pending: PendingResolutions, *, reverts: bool
) -> list[Step]:
    """Apply or undo each pick in turn, and return the tree after each. Raise on a conflict without a resolution."""
    assert to.parent
    tree, steps = await clone.tree(to.parent), []
    for pick in picks:
        result = pick.partial_tree or pick.after
        before, after = (result, pick.before) if reverts else (pick.before, result)
        merged = await merge_change(clone, tree, before, after)
        has_conflicts = bool(merged.conflicts)
        if has_conflicts and not reverts and await clone.is_ancestor(pick.after, to.parent):
            call.journal.remark(f"{to.branch} has {pick.name} in its history. Picking it again undoes later changes.")
        merged = await pending.apply(call, clone, merged)
        if merged.conflicts:
            what = f"the revert of {pick.name}" if reverts else pick.name
            raise conflict_error(call, merged.conflicts, pending.job, what, to.branch, what)
        steps.append(Step(pick, merged.tree if merged.tree != tree else "", has_conflicts))
        tree = merged.tree
    pending.require_all_used()
    return steps


async def _create_commits(
    clone: Clone, parent: str, steps: Sequence[Step], message: str, me: Person, *, reverts: bool
) -> str:
    """Make a commit for each step, or one for all if there is a message. Return the last SHA, or "" without steps."""
    groups = [steps] if message.strip() and steps else [[step] for step in steps]
    for group in groups:
        picks = [step.pick for step in group]
        authors = [me] if reverts else [commit.author for pick in picks for commit in pick.commits]
        text = _commit_message(picks, authors, message.strip(), reverts=reverts)
        parent = await clone.new_commit(group[-1].tree, [parent], text, authors[0], me)
    return parent if steps else ""


def _commit_message(picks: Sequence[Pick], authors: Sequence[Person], given: str, *, reverts: bool) -> str:
    """Return the given message or git's usual one, followed by the sources and the co-authors."""
    if reverts:
        default = f'Revert "{picks[0].subject}"'
        sources = [f"This reverts {source}." for pick in picks for source in (pick.source, *pick.inner_sources)]
    else:
        default = picks[0].message.strip()
        named = []
        for pick in picks:
            named += [pick.source, *pick.inner_sources] if pick.is_a_series else [pick.source]
        sources = [f"(cherry picked from {source})" for source in named]
    co_authors = dict.fromkeys(f"Co-authored-by: {author}" for author in authors if str(author) != str(authors[0]))
    return join_parts(given or default, "\n".join(sources), "\n".join(co_authors), by="\n\n")


async def _summarise(clone: Clone, to: Destination, steps: Sequence[Step], made: str, *, reverts: bool) -> str:
    repo = clone.remote.repo
    rows = [
        f"{step.pick.name} {_describe_step(step, reverts=reverts)}: {one_line(clip(step.pick.subject, 100))}"
        for step in steps
    ]
    if not made:
        return join_parts(to.describe_no_commit(repo), *rows, by="\n")
    return join_parts(to.describe_commit(repo, made), *rows, await clone.diff_summary(str(to.parent), made), by="\n")


def _describe_step(step: Step, *, reverts: bool) -> str:
    if step.tree:
        return "reverted" if reverts else "picked"
    if step.was_resolved:
        return "changes nothing as it was resolved"
    return "already undone, or never applied" if reverts else "already applied"


async def resolve_pick_source(repo: Repo, text: str) -> PickSource:
    """Resolve a SHA, a ref or `#12` to the commit or pull request that it names. It may follow `owner/name`."""
    other = ELSEWHERE.fullmatch(text.strip())
    if other and FULL_NAME.fullmatch(other["repo"]):
        source = Repo(repo.gitea, other["repo"])
        found = await resolve_pick_source(source, other["what"].removeprefix("@"))
        return found if (await source.info()).id == (await repo.info()).id else found._replace(elsewhere=source)
    number = parse_pull_number(text)
    if not number:
        return PickSource((await repo.resolve(text)).sha)
    pull, heads = await gather(get_pull(repo, number), repo.refs(f"pull/{number}/head"))
    head = heads.get(f"refs/pull/{number}/head", "")  # its branch may have moved on
    return PickSource(pull.merge_commit_sha if pull.merged else head or pull.head.sha, pull, head)


async def build_picks(clone: Clone, given: PickSource) -> list[Pick]:
    """Work out which change a commit or a merged pull request made. An unmerged one gives each of its commits."""
    commit, pull = await clone.commit(given.sha), given.pull
    if not pull:
        return [_pick_of_commit(commit)]
    if not pull.merged:
        own = await clone.commits(commit.sha, beyond=pull.merge_base)
        if all(len(one.parents) == 1 for one in own):
            return [*map(_pick_of_commit, reversed(own))]

    # A merge among its commits may hold a resolution, so then only its whole change is right.
    before, after = pull.merge_base, commit.sha
    if pull.merged:
        before, after = await _change_of_pull(clone, pull, given.pull_head or commit.sha, commit)
    commits = (await clone.commits(after, beyond=before, no_merges=True))[::-1] or [commit]
    subject = f"{pull.title} (#{pull.number})"
    listed = "".join(f"* {made.subject}\n" for made in commits)
    message = commits[0].message if len(commits) == 1 else f"{subject}\n\n{listed}"
    return [Pick(f"#{pull.number}", before, after, commits, subject, message)]


def _pick_of_commit(commit: GitCommit) -> Pick:
    first_parent = commit.parents[0] if commit.parents else None
    return Pick(short_sha(commit.sha), first_parent, commit.sha, [commit], commit.subject, commit.message)


async def _limit_to_paths(clone: Clone, picks: Sequence[Pick], glob: str) -> list[Pick]:
    """Keep only the changes to matching paths, and drop the picks that have none."""
    is_wanted, limited = path_filter(glob), []
    for pick in picks:
        before = await clone.tree(pick.before) if pick.before else await clone.write_tree(None, {})
        changed = [change.path for change in await clone.changed_paths(before, pick.after)]
        paths = [*filter(is_wanted, changed)]
        if paths == changed:
            limited.append(pick)
        elif paths:
            entries = {path: await clone.entry(pick.after, path) for path in paths}
            files = {path: entry if entry and entry.mode != "040000" else None for path, entry in entries.items()}
            limited.append(replace(pick, partial_tree=await clone.write_tree(before, files)))
    if not limited:
        raise Failure(Code.NOT_FOUND, f"These commits change no path that matches {quote_name(glob)}. Check the glob.")
    return limited


async def _change_of_pull(clone: Clone, pull: Pull, head: str, recorded: GitCommit) -> tuple[str, str]:
    """Return the two commits between which a merged pull request's own change lies.

    If someone merged it with git, the merge commit that Gitea has recorded may be another pull request's.
    """
    if recorded.parents[1:] == [head]:
        return recorded.parents[0], recorded.sha
    if recorded.parents and not await clone.is_ancestor(head, recorded.sha):  # it was squashed or rebased
        originals = await clone.commits(head, beyond=pull.merge_base, no_merges=True)
        before = await _commit_before_rebase(clone, pull, recorded, originals)
        landed, own = await clone.changed_paths(before, recorded.sha), await clone.changed_paths(pull.merge_base, head)
        if {change.path for change in landed} <= {change.path for change in own}:
            return before, recorded.sha

    start = await _start_of_own_commits(clone, pull, head)
    if start == head:
        raise Failure(
            Code.UNSUPPORTED,
            f"#{pull.number} was merged outside Gitea, and its own commits can no longer be told. Give their SHAs.",
        )
    return start, head


async def _start_of_own_commits(clone: Clone, pull: Pull, head: str) -> str:
    """Return the commit on which a pull request's branch was built: the head of a merged one below it, or its base."""
    repo = clone.remote.repo
    commits, refs = await gather(clone.commits(head, beyond=pull.merge_base, first_parent=True), repo.refs("pull"))
    numbers = {sha: int(ref.split("/")[2]) for ref, sha in refs.items() if ref.endswith("/head")}
    for commit in commits[1:]:
        if commit.sha in numbers and (await get_pull(repo, numbers[commit.sha])).merged:
            return commit.sha
    return pull.merge_base


async def sort_picks(clone: Clone, picks: Sequence[Pick], *, reverts: bool) -> list[Pick]:
    """Sort commits of one line of history oldest first, or newest first for a revert. Others keep the given order."""
    shas = [pick.after for pick in picks]
    if len(picks) < 2 or not await clone.are_in_one_line(shas):
        return list(picks)
    depths = {sha: await clone.count_commits(sha) for sha in shas}
    return sorted(picks, key=lambda pick: depths[pick.after], reverse=reverts)


async def _base_of_push(repo: Repo, pull: Pull) -> str:
    """Return the commit at which the base stood when a pull request was merged, or "" if the feed does not tell."""
    route = (repo.api / "activities" / "feeds").where(date=f"{pull.ended_at:%Y-%m-%d}" if pull.ended_at else None)
    feed = await none_if_unreadable(repo.gitea.get_pages(Activity, route, count=FEED_ENTRIES))
    pushes = [entry.content for entry in (feed.items if feed else ()) if entry.ref == pull.base.ref]
    found = re.search(rf'/compare/([0-9a-f]+)\.\.\.{pull.merge_commit_sha}"', "\n".join(pushes))
    return found[1] if found else ""


async def _commit_before_rebase(clone: Clone, pull: Pull, last: GitCommit, originals: Sequence[GitCommit]) -> str:
    """Return the commit that a squashed or rebased pull request was put on top of.

    Gitea does not say how it merged. A rebase leaves a copy of each commit with the same author, date and subject.
    """
    copies = {(commit.author, commit.subject) for commit in originals}
    is_copy = any(last.author == commit.author or last.subject == commit.subject for commit in originals)
    before = last.parents[0]
    if not is_copy or len(last.parents) > 1:
        return before
    earlier = await clone.commits(before, first_parent=True, limit=len(originals) - 1)
    earlier = list(
        itertools.takewhile(lambda one: (one.author, one.subject) in copies and len(one.parents) == 1, earlier)
    )
    # A colleague may have picked one of its commits just before, so the feed's record of the push comes first.
    repo = clone.remote.repo
    if earlier and (pushed_onto := await _base_of_push(repo, pull)):
        return pushed_onto
    # The branch may have been stacked on another pull request, whose commits have copies too.
    others = await gather_all(repo.gitea.get_or_none(Pull, repo.api / "commits" / one.sha / "pull") for one in earlier)
    for commit, other in zip(earlier, others, strict=True):
        if other and other.number != pull.number:
            break
        before = commit.parents[0]
    return before
