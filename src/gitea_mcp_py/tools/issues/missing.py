"""Labels and a milestone that a write names, and makes on its way if it may."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Self, TypeVar

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import each, nothing, together
from gitea_mcp_py.gitea.models import Label, Milestone
from gitea_mcp_py.gitea.names import Labels, labels_of, milestones_of, pick_milestone
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among
from gitea_mcp_py.output.words import quoted
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import create
from gitea_mcp_py.toolkit.parameters import checked_title

T = TypeVar("T")

CreateMissing = Annotated[bool, Field(description="Make unknown labels and milestone")]

NOT_MADE_YET = 0
COLOUR = "#bfd4f2"


@dataclass(frozen=True)
class Planning:
    """What is not made yet has no id. It is made last, when all else about the call has been checked."""

    known: Labels
    labels: Sequence[Label]
    milestone: Milestone | None

    @classmethod
    async def resolve(
        cls, repo: Repo, labels: Sequence[str], milestone: str, *, create_missing: bool, needs_known: object = False
    ) -> Self:
        known, milestones = await together(
            labels_of(repo, wanted=labels or needs_known), milestones_of(repo) if milestone else nothing()
        )
        choices, goals = known, list(milestones or ())
        if create_missing:
            choices = replace(known, own=[*known.own, *_new_labels(known, labels)])
            if milestone and not is_among(milestone, [goal.title for goal in goals]):
                goals.append(Milestone(id=NOT_MADE_YET, title=checked_title(milestone)))
        with _offering_to_create():
            return cls(known, choices.pick_compatible(labels), pick_milestone(milestone, goals) if milestone else None)

    @property
    def label_ids(self) -> list[int]:
        return [label.id for label in self.labels]

    async def made(self, call: Call, repo: Repo) -> Self:
        async with call.app.lock(repo, "labels and milestones"):
            labels, milestone = await together(
                _made_labels(call, repo, self.labels), _made_milestone(call, repo, self.milestone)
            )
        if self.known.organisation is None and not all(label.id for label in self.labels):
            call.journal.remark("The organisation may have such a label too: this token lacks read:organization.")
        return replace(self, labels=labels, milestone=milestone)


def _new_labels(known: Labels, names: Sequence[str]) -> list[Label]:
    groups = {label.exclusive_group for label in known.all} - {""}
    new: list[Label] = []
    for name in known.separated(names):
        if not is_among(name, [label.name for label in (*known.all, *new)]):
            name = checked_title(name)
            new.append(Label(id=NOT_MADE_YET, name=name, exclusive=name.rpartition("/")[0] in groups))
    return new


@contextmanager
def _offering_to_create() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if failure.code is not Code.NOT_FOUND:
            raise
        raise Failure(failure.code, f"{failure.message} To make it, set create_missing.") from None


async def _made_labels(call: Call, repo: Repo, labels: Sequence[Label]) -> Sequence[Label]:
    """Gitea takes a second one of the same name, so each is looked for once more."""
    if all(label.id for label in labels):
        return labels
    route = repo.api / "labels"

    async def by_name() -> dict[str, Label]:
        return {label.name: label for label in await repo.gitea.get_all(Label, route)}

    present = await by_name()

    async def found_or_made(label: Label) -> Label:
        async def look_for() -> Label | None:
            return (await by_name()).get(label.name)

        if found := label if label.id else present.get(label.name):
            return found
        write = repo.gitea.post(Label, route, {"name": label.name, "color": COLOUR, "exclusive": label.exclusive})
        return await _made(call, f"label {quoted(label.name)}", write, look_for)

    return await each(map(found_or_made, labels))


async def _made_milestone(call: Call, repo: Repo, milestone: Milestone | None) -> Milestone | None:
    if not milestone or milestone.id:
        return milestone

    async def look_for() -> Milestone | None:
        return next((found for found in await milestones_of(repo) if found.title == milestone.title), None)

    if existing := await look_for():
        return existing
    write = repo.gitea.post(Milestone, repo.api / "milestones", {"title": milestone.title})
    return await _made(call, f"milestone {quoted(milestone.title)}", write, look_for)


async def _made(call: Call, what: str, write: Awaitable[T], look_for: Callable[[], Awaitable[T | None]]) -> T:
    made = await create(write, _as_echoed, look_for)
    call.journal.remark(f"Made the {what}.")
    return made


async def _as_echoed(echo: T) -> T:
    """It is read back with the issue that gets it."""
    return echo
