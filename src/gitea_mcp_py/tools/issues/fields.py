"""The fields of an issue or pull request in a write: resolving labels and milestones, and checking what was stored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import Field

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.gitea.drafts import is_draft
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Issue, Label, Milestone, Repository
from gitea_mcp_py.gitea.names import Labels, labels_of, milestones_of, pick_milestone
from gitea_mcp_py.output.choices import is_among
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, Sent, SetChange, Writer

S = TypeVar("S")

CreateMissing = Annotated[bool, Field(description="Create unknown labels and milestone")]

NOT_MADE_YET = 0
COLOUR = "#bfd4f2"

NEEDS_WRITE_ACCESS = "Gitea drops labels, assignees, milestones and due dates from users without write access."


@dataclass(frozen=True)
class LabelsAndMilestone:
    """The labels and milestone that a write names. One that is still to be created has no id."""

    known: Labels
    labels: Sequence[Label]
    milestone: Milestone | None

    @classmethod
    async def resolve(
        cls, repo: Repo, labels: Sequence[str], milestone: str, *, create_missing: bool, needs_known: object = False
    ) -> Self:
        """Look up the names. With `create_missing`, unknown ones are planned, but not yet created."""
        found, milestones = await gather(
            labels_of(repo) if labels or needs_known else skip(), milestones_of(repo) if milestone else skip()
        )
        known = found or Labels()
        choices, all_milestones = known, list(milestones or ())
        if create_missing:
            choices = replace(known, own=[*known.own, *_plan_new_labels(known, labels)])
            if milestone and not is_among(milestone, [existing.title for existing in all_milestones]):
                all_milestones.append(Milestone(id=NOT_MADE_YET, title=clean_title(milestone)))
        with _suggest_create_missing():
            return cls(
                known, choices.pick_compatible(labels), pick_milestone(milestone, all_milestones) if milestone else None
            )

    @property
    def label_ids(self) -> list[int]:
        return [label.id for label in self.labels]

    def creations(self, repo: Repo) -> list[Change[Any]]:
        """Return the changes that create the labels and the milestone that do not exist yet."""
        changes: list[Change[Any]] = [_plan_label(repo, label) for label in self.labels if not label.id]
        if self.milestone and not self.milestone.id:
            changes.append(_plan_milestone(repo, self.milestone))
        return changes

    async def make_with(self, writer: Writer, repo: Repo, plan: Callable[[Self], Change[S]]) -> S:
        """Make a change that uses these labels and this milestone. Missing ones are created once it has passed."""
        change, creations = plan(self), self.creations(repo)
        if not creations:
            return await writer.make(change)
        await writer.check(change)
        new_ones = await writer.make_once(creations)
        for new in new_ones:
            kind, name = ("label", new.name) if isinstance(new, Label) else ("milestone", new.title)
            repo.gitea.journal.remark(f"Created the {kind} {quote_name(name)}.")
        if self.known.organisation is None and not all(label.id for label in self.labels):
            repo.gitea.journal.remark("The organisation may have such a label too: this token lacks read:organization.")
        made = iter(new_ones)
        labels = [label if label.id else next(made) for label in self.labels]
        return await writer.make(plan(replace(self, labels=labels, milestone=next(made, self.milestone))))


class Expected(NamedTuple):
    """What an issue should hold after a write. None means that any value is fine, and "" that it should be empty."""

    title: str | None = None
    body: str | None = None
    state: str | None = None
    draft: bool | None = None
    labels: SetChange = SetChange()
    assignees: SetChange = SetChange()
    milestone: str | None = None
    due_date: str | None = None


def issue_fields(issue: Issue) -> dict[str, object]:
    """Return the values of an issue or pull request that `Expected` names."""
    return {
        "title": issue.title,
        "body": issue.body,
        "state": issue.state,
        "draft": is_draft(issue),
        "labels": {label.name for label in issue.labels},
        "assignees": {user.login for user in issue.assignees},
        "milestone": issue.milestone.title if issue.milestone else "",
        "due_date": str(issue.due_date.date()) if issue.due_date else "",
    }


def counted_things(repo: Repo) -> list[Route]:
    """Return what to lock for a write that Gitea counts, such as a new issue. It miscounts when two overlap."""
    return [repo.api / "labels", repo.api / "milestones"]


def why_dropped(repository: Repository) -> str:
    """Return the likely reason why Gitea accepted a field and did not store it."""
    return "Someone may have changed it again at once. Read it." if repository.can_push else NEEDS_WRITE_ACCESS


def text_patch(issue: Issue, expected: Expected) -> dict[str, object]:
    """Return those of the title, state and body that differ from the current ones, as the fields of a PATCH."""
    wanted = {"title": expected.title, "state": expected.state, "body": expected.body}
    patch: dict[str, object] = {name: new for name, new in wanted.items() if new not in (None, getattr(issue, name))}
    if "body" in patch and issue.content_version is not None:  # from Gitea 1.26, a concurrent edit is then a conflict
        patch["content_version"] = issue.content_version
    return patch


def _plan_new_labels(known: Labels, names: Sequence[str]) -> list[Label]:
    """Return a label without an id for each name that does not exist yet."""
    groups = {label.exclusive_group for label in known.all} - {""}
    new: list[Label] = []
    for name in known.split_names(names):
        if not is_among(name, [label.name for label in (*known.all, *new)]):
            name = clean_title(name)
            new.append(Label(id=NOT_MADE_YET, name=name, exclusive=name.rpartition("/")[0] in groups))
    return new


@contextmanager
def _suggest_create_missing() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if failure.code is not Code.NOT_FOUND:
            raise
        raise Failure(failure.code, f"{failure.message} To create it, set create_missing.") from None


def _plan_label(repo: Repo, label: Label) -> Change[Label]:
    async def read(_: Sent) -> Label | None:
        labels = await repo.gitea.get_all(Label, repo.api / "labels")
        return next((found for found in labels if found.name == label.name), None)

    body = {"name": label.name, "color": COLOUR, "exclusive": label.exclusive}
    request = Request("POST", repo.api / "labels", body)
    return Change(what=f"the label {quote_name(label.name)}", before=None, requests=[request], read=read)


def _plan_milestone(repo: Repo, milestone: Milestone) -> Change[Milestone]:
    async def read(_: Sent) -> Milestone | None:
        return next((found for found in await milestones_of(repo) if found.title == milestone.title), None)

    request = Request("POST", repo.api / "milestones", {"title": milestone.title})
    return Change(what=f"the milestone {quote_name(milestone.title)}", before=None, requests=[request], read=read)
