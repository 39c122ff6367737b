"""Labels and a milestone that a write names, and makes on its way if it may."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Self, TypeVar

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import gather, gather_all, skip
from gitea_mcp_py.gitea.models import Label, Milestone
from gitea_mcp_py.gitea.names import Labels, labels_of, milestones_of, pick_milestone
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import create_and_read
from gitea_mcp_py.toolkit.parameters import clean_title

T = TypeVar("T")

CreateMissing = Annotated[bool, Field(description="Create unknown labels and milestone")]

NOT_MADE_YET = 0
COLOUR = "#bfd4f2"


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
        known, milestones = await gather(
            labels_of(repo, wanted=labels or needs_known), milestones_of(repo) if milestone else skip()
        )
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
                _ensure_labels(call, repo, self.labels), _ensure_milestone(call, repo, self.milestone)
            )
        if self.known.organisation is None and not all(label.id for label in self.labels):
            call.journal.remark("The organisation may have such a label too: this token lacks read:organization.")
        return replace(self, labels=labels, milestone=milestone)


def _plan_new_labels(known: Labels, names: Sequence[str]) -> list[Label]:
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


async def _ensure_labels(call: Call, repo: Repo, labels: Sequence[Label]) -> Sequence[Label]:
    """Create the labels that have no id. Each is looked up once more first, since Gitea would accept a duplicate."""
    if all(label.id for label in labels):
        return labels
    route = repo.api / "labels"

    async def by_name() -> dict[str, Label]:
        return {label.name: label for label in await repo.gitea.get_all(Label, route)}

    present = await by_name()

    async def find_or_create(label: Label) -> Label:
        async def look_for() -> Label | None:
            return (await by_name()).get(label.name)

        if found := label if label.id else present.get(label.name):
            return found
        write = repo.gitea.post(Label, route, {"name": label.name, "color": COLOUR, "exclusive": label.exclusive})
        return await _create_with_remark(call, f"label {quote_name(label.name)}", write, look_for)

    return await gather_all(map(find_or_create, labels))


async def _ensure_milestone(call: Call, repo: Repo, milestone: Milestone | None) -> Milestone | None:
    if not milestone or milestone.id:
        return milestone

    async def look_for() -> Milestone | None:
        return next((found for found in await milestones_of(repo) if found.title == milestone.title), None)

    if existing := await look_for():
        return existing
    write = repo.gitea.post(Milestone, repo.api / "milestones", {"title": milestone.title})
    return await _create_with_remark(call, f"milestone {quote_name(milestone.title)}", write, look_for)


async def _create_with_remark(
    call: Call, what: str, write: Awaitable[T], look_for: Callable[[], Awaitable[T | None]]
) -> T:
    made = await create_and_read(write, _trust_answer, look_for)
    call.journal.remark(f"Created the {what}.")
    return made


async def _trust_answer(echo: T) -> T:
    """Return Gitea's answer as it is. The new thing is read back later, with the issue that gets it."""
    return echo
