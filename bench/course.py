"""The race's course: the benchmark's 68 jobs by number, in five groups that each have a Gitea of their own."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bench.harder_jobs import HARDER_JOBS, build_platform
from bench.harder_routes import HarderRoutes
from bench.jobs import JOBS
from bench.lead_jobs import LEAD_JOBS
from bench.maintainer_jobs import MAINTAINER_JOBS
from bench.maintainer_routes import MaintainerRoutes
from bench.measure import wait_until_idle
from bench.organisation import build_organisation
from bench.routes import Caller, Ours
from bench.team_jobs import TEAM_JOBS
from bench.team_routes import TeamRoutes
from bench.world import build_world
from lab.project import Project
from lab.server import LabGitea

_SCENES = dict(enumerate((MAINTAINER_JOBS | LEAD_JOBS).values(), 51))
CHECKS = dict(
    enumerate([*JOBS.values(), *HARDER_JOBS.values(), *TEAM_JOBS.values(), *(job.check for job in _SCENES.values())], 1)
)
TITLES = {
    number: f"{number}. {title.removeprefix(f'{number}. ')}"
    for number, title in enumerate(itertools.chain(JOBS, HARDER_JOBS, TEAM_JOBS, MAINTAINER_JOBS, LEAD_JOBS), 1)
}


class Leg(NamedTuple):
    """The jobs that one process of a server does, one after another."""

    numbers: Sequence[int]
    world: Any
    """What the routes and the checks are given."""
    project: Project
    user: str
    our_routes: Callable[[Caller, Any], object]
    checkout: Path | None = None


def _ten(gitea: LabGitea, numbers: Sequence[int]) -> list[Leg]:
    project = build_world(gitea)
    return [Leg(numbers, project, project, "owner", lambda call, _: Ours(call))]


def _harder(gitea: LabGitea, numbers: Sequence[int]) -> list[Leg]:
    team = build_platform(gitea)
    return [Leg(numbers, team, team.project, "member", HarderRoutes)]


def _team(gitea: LabGitea, numbers: Sequence[int]) -> list[Leg]:
    organisation = build_organisation(gitea)
    return [Leg(numbers, organisation, organisation.app, "owner", TeamRoutes, organisation.app.clone)]


def _one_by_one(gitea: LabGitea, numbers: Sequence[int]) -> list[Leg]:
    projects = {number: Project(gitea, f"library{number}") for number in numbers}
    for number, project in projects.items():
        _SCENES[number].build(project)
    return [Leg([number], project, project, "member", MaintainerRoutes) for number, project in projects.items()]


GROUPS: Mapping[range, Callable[[LabGitea, Sequence[int]], list[Leg]]] = {
    range(1, 11): _ten,
    range(11, 31): _harder,
    range(31, 51): _team,
    range(51, 61): _one_by_one,
    range(61, 69): _one_by_one,
}
"""What builds the scenes of the chosen jobs in each group."""


@contextmanager
def snapshot(gitea: LabGitea) -> Iterator[Callable[[], None]]:
    """Stop Gitea and copy its folder. Yield a function that starts it from that copy, as often as it is called."""

    def restore() -> None:
        gitea.stop()
        shutil.rmtree(gitea.home)
        shutil.copytree(copy, gitea.home, symlinks=True)
        gitea.start()

    gitea.flush_queues()
    wait_until_idle(gitea)
    gitea.stop()
    with tempfile.TemporaryDirectory(prefix="gitea-snapshot-") as folder:
        copy = shutil.copytree(gitea.home, Path(folder, "home"), symlinks=True)
        yield restore
