"""A commit's configuration for Woodpecker: for which events it starts a pipeline, and which steps may fail."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import PurePosixPath
from typing import Any

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.client import none_if_unreadable
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.trees import Entry, entry_in_listing, list_folder, read_cached_blob
from gitea_mcp_py.gitea.yaml_files import Mistake, as_list, as_mapping, load_yaml
from gitea_mcp_py.text.patterns import gitea_glob, wildmatch
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.tools.ci.workflows import LARGEST_WORKFLOW, MAX_WORKFLOWS

FOLDER = ".woodpecker"
SINGLE_FILES = (".woodpecker.yaml", ".woodpecker.yml")
JUDGED_CONDITIONS = {"event", "branch", "path", "status", "cron"}


class Chance(IntEnum):
    """How likely an event is to start a pipeline."""

    NONE = auto()
    FILTERED = auto()
    """A filter on paths leaves the change out. A mistake in the configuration would still be reported."""
    UNKNOWN = auto()
    SURE = auto()


@dataclass(frozen=True)
class Trigger:
    """An event, as the conditions of Woodpecker see it."""

    event: str
    branch: str
    """The one that was pushed, or the base of a pull request. Empty for a tag, and if it is not known."""
    ref: str
    message: str
    paths: Sequence[str] = ()


@dataclass(frozen=True)
class PipelineFile:
    path: str
    content: Mapping[str, Any]
    mistake: Mistake | None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).stem.removeprefix(".")

    @property
    def steps(self) -> dict[str, dict[str, Any]]:
        """Return the steps by name. A file may give them as a list or as a mapping."""
        steps = self.content.get("steps")
        if isinstance(steps, list):
            return {str(as_mapping(step).get("name")): as_mapping(step) for step in steps}
        return {name: as_mapping(step) for name, step in as_mapping(steps).items()}

    @property
    def filters_by_path(self) -> bool:
        return any("path" in condition for part in (self.content, *self.steps.values()) for condition in _when(part))

    def is_forgiven(self, step_name: str) -> bool:
        """Return whether a step may fail without failing its workflow. Woodpecker's API does not say so."""
        step = self.steps.get(step_name, {})
        return step.get("failure") == "ignore" or step.get("detach") == "true"

    def chance_of(self, trigger: Trigger) -> Chance:
        """Return how likely this file is to start a pipeline. One that depends on another never does so alone."""
        if self.mistake or not self.steps:
            return Chance.UNKNOWN
        if self.content.get("depends_on"):
            return Chance.NONE
        return min(_chance(self.content, trigger), max(_chance(step, trigger) for step in self.steps.values()))


def is_pipeline_file(path: str) -> bool:
    return path in SINGLE_FILES or path.startswith(f"{FOLDER}/")


@cached
async def pipeline_files(repo: Repo, commit: str) -> list[PipelineFile]:
    """Return the files in the first of Woodpecker's usual places that has any."""

    async def read(entry: Entry) -> PipelineFile:
        content, _, mistake = load_yaml(await read_cached_blob(repo, commit, entry))
        return PipelineFile(entry.path, as_mapping(content), mistake)

    top = await none_if_unreadable(list_folder(repo, commit, ""))
    folder = await list_folder(repo, commit, FOLDER) if entry_in_listing(top, FOLDER) else None
    names = [entry.path for entry in folder or () if entry.path.endswith((".yml", ".yaml"))]
    in_folder = [entry_in_listing(folder, f"{FOLDER}/{name}") for name in names[:MAX_WORKFLOWS]]
    entries = list(filter(None, in_folder)) or [*filter(None, (entry_in_listing(top, one) for one in SINGLE_FILES))][:1]
    return await gather_all(read(entry) for entry in entries if entry.kind == "file" and entry.size <= LARGEST_WORKFLOW)


def _when(part: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [as_mapping(condition) for condition in as_list(part.get("when"))] or [{}]


def _chance(part: Mapping[str, Any], trigger: Trigger) -> Chance:
    """Judge the `when` of a workflow or step. One of its conditions must hold."""
    return max(_chance_of_condition(condition, trigger) for condition in _when(part))


def _chance_of_condition(condition: Mapping[str, Any], trigger: Trigger) -> Chance:
    if trigger.event not in (as_list(condition.get("event")) or [trigger.event]):
        return Chance.NONE
    if "$" in str(condition.get("branch")) + str(condition.get("path")):  # Woodpecker fills variables in first
        return Chance.UNKNOWN
    if trigger.branch and not _selects(condition.get("branch"), [trigger.branch]):
        return Chance.NONE
    if trigger.paths and not _selects(condition.get("path"), trigger.paths):
        return Chance.UNKNOWN if "ignore_message" in as_mapping(condition["path"]) else Chance.FILTERED
    # The server does not say where a push began, so its paths are not known for sure.
    has_doubtful_path = "path" in condition and trigger.event != "pull_request"
    is_judged = condition.keys() <= JUDGED_CONDITIONS and (trigger.branch or "branch" not in condition)
    return Chance.SURE if is_judged and not has_doubtful_path else Chance.UNKNOWN


def _selects(patterns: object, names: Sequence[str]) -> bool:
    """Return whether some name is included, and not all are excluded. A bare list includes."""
    lists = as_mapping(patterns) if isinstance(patterns, dict) else {"include": patterns}
    included, excluded = ([*map(_glob, as_list(lists.get(key)))] for key in ("include", "exclude"))
    is_any_included = not included or any(matches(name) for matches in included for name in names)
    return is_any_included and not all(any(matches(name) for matches in excluded) for name in names)


def _glob(pattern: object) -> Callable[[str], bool]:
    """Match as Woodpecker does, which is as git does, but with braces."""
    as_git, with_braces = wildmatch(str(pattern)), gitea_glob(str(pattern), "/")
    return lambda name: as_git(name) or with_braces(name) or with_braces(f"/{name}")
