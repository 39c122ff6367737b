"""The fields of an issue or pull request in a write: resolving labels and milestones, and checking what was stored."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple, Self, TypeVar

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.drafts import is_draft
from gitea_mcp_py.gitea.models import Issue, Label, Milestone, Repository
from gitea_mcp_py.gitea.names import Labels, labels_of, milestones_of, pick_milestone
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import SetChange, as_answered, check_new_text, create_and_read, differences

T = TypeVar("T")

CreateMissing = Annotated[bool, Field(description="Create unknown labels and milestone")]

NOT_MADE_YET = 0
DELETE_FROM_HISTORY = 'tell the user to delete that version under "edited" on the web page.'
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

    async def create_missing(self, call: Call, repo: Repo) -> Self:
        """Create the labels and milestone that do not exist yet. Do this last, after all other checks have passed."""
        async with call.app.lock(repo, "labels and milestones"):
            labels, milestone = await gather(
                gather_all(_ensure_label(call, repo, label) for label in self.labels),
                _ensure_milestone(call, repo, self.milestone),
            )
        if self.known.organisation is None and not all(label.id for label in self.labels):
            call.journal.remark("The organisation may have such a label too: this token lacks read:organization.")
        return replace(self, labels=labels, milestone=milestone)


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

    def differences_from(self, issue: Issue) -> list[str]:
        """Describe each field of the issue that does not have its expected value."""
        return differences(
            title=(self.title, issue.title),
            body=(self.body, issue.body),
            state=(self.state, issue.state),
            draft=(self.draft, is_draft(issue)),
            labels=self.labels.wanted_and_stored({label.name for label in issue.labels}),
            assignees=self.assignees.wanted_and_stored({user.login for user in issue.assignees}),
            milestone=(self.milestone, issue.milestone.title if issue.milestone else ""),
            due_date=(self.due_date, str(issue.due_date.date()) if issue.due_date else ""),
        )


def why_dropped(repository: Repository) -> str:
    """Return the likely reason why Gitea accepted a field and did not store it."""
    return "Someone may have changed it again at once. Read it." if repository.can_push else NEEDS_WRITE_ACCESS


def body_change(issue: Issue, body: str) -> dict[str, object]:
    """Return the fields that set a body. From Gitea 1.26 on, the version makes a concurrent edit a conflict."""
    return {"body": body} | ({} if issue.content_version is None else {"content_version": issue.content_version})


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


async def _ensure_label(call: Call, repo: Repo, label: Label) -> Label:
    """Return the label, and create it first if it does not exist yet."""
    if label.id:
        return label
    route = repo.api / "labels"

    async def look_for() -> Label | None:
        return next((found for found in await repo.gitea.get_all(Label, route) if found.name == label.name), None)

    create = partial(repo.gitea.post, Label, route, {"name": label.name, "color": COLOUR, "exclusive": label.exclusive})
    return await _find_or_create(call, repo, "label", label.name, create, look_for)


async def _ensure_milestone(call: Call, repo: Repo, milestone: Milestone | None) -> Milestone | None:
    """Return the milestone, and create it first if it does not exist yet."""
    if not milestone or milestone.id:
        return milestone

    async def look_for() -> Milestone | None:
        return next((found for found in await milestones_of(repo.fresh()) if found.title == milestone.title), None)

    create = partial(repo.gitea.post, Milestone, repo.api / "milestones", {"title": milestone.title})
    return await _find_or_create(call, repo, "milestone", milestone.title, create, look_for)


async def _find_or_create(
    call: Call,
    repo: Repo,
    kind: str,
    name: str,
    create: Callable[[], Awaitable[T]],
    look_for: Callable[[], Awaitable[T | None]],
) -> T:
    """Look for a label or milestone once more, since Gitea would accept a duplicate, and create it if it is missing."""

    async def find_or_create() -> T:
        if existing := await look_for():
            return existing
        made = await create_and_read(create(), as_answered, look_for)  # it is read back with the issue that gets it
        call.journal.remark(f"Created the {kind} {quote_name(name)}.")
        return made

    return await repo.cache.once((f"new {kind}", name), find_or_create)


async def check_new_body(call: Call, repo: Repo, issue: Issue, body: str, *, is_edit: bool = False) -> None:
    shows = Shown(repo.full_name, "issues")
    await check_new_text(call, f"#{issue.number}", issue.body, body, shows, reader="get_issue", is_edit=is_edit)
