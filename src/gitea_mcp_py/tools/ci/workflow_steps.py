"""The steps that a workflow plans for a job, with those of its local composite actions in their place."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gitea_mcp_py.gitea.actions import Job
from gitea_mcp_py.gitea.http.together import gather_all
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.gitea.trees import entry_in_listing, list_folder, read_blob
from gitea_mcp_py.gitea.yaml_files import as_list, as_mapping, load_yaml
from gitea_mcp_py.tools.ci.workflows import LARGEST_WORKFLOW, fits_template, workflows_at

ACTION_FILES = ("action.yml", "action.yaml")
DEEPEST_ACTION = 3
MAX_STEPS = 200
MAX_CANDIDATES = 5
STATUS_FUNCTION = re.compile(r"(?i)\b(always|failure|cancelled)\s*\(")


@dataclass(frozen=True, eq=False)
class PlannedStep:
    number: int
    """The position among the job's own steps. A step of a composite action has that of the step that uses it."""
    step_name: str
    """The name of that step of the job, as the server shows it."""
    name: str
    uses: str
    script: str
    is_forgiven: bool | None
    """None if `continue-on-error` is an expression."""
    runs_after_failure: bool
    is_inner: bool = False

    def has_title(self, title: str) -> bool:
        """Return whether a runner would announce the step so: by its script's first line, its name or its action."""
        return any(fits_template(text, title) for text in (_first_line(self.script), self.name, self.uses) if text)

    def has_script(self, lines: Sequence[str]) -> bool:
        return fits_template(self.script, "\n".join(lines))


async def plans_for(repo: Repo, job: Job) -> list[list[PlannedStep]]:
    """Return the steps of each job in the commit's workflows that has this job's name, its own workflow's first."""
    workflows = await workflows_at(repo, job.run.head_sha)
    workflows = sorted(workflows, key=lambda workflow: workflow.file != job.run.workflow)
    definitions = [definition for workflow in workflows for definition in workflow.jobs_named(job.name)]
    return await gather_all(
        _plan_job(repo, job.run.head_sha, definition) for definition in definitions[:MAX_CANDIDATES]
    )


def local_action_folder(uses: str) -> str | None:
    """Return the path that a `uses` names in its own repository, or None if it names another place."""
    folder = posixpath.normpath(uses)
    if not uses.startswith("./") or folder.startswith("..") or "${{" in uses:
        return None
    return "" if folder == "." else folder


async def _plan_job(repo: Repo, commit: str, definition: Mapping[str, Any]) -> list[PlannedStep]:
    steps = [_read_step(number, step) for number, step in enumerate(as_list(definition.get("steps"))[:MAX_STEPS])]
    return await _expand_actions(repo, commit, steps, DEEPEST_ACTION)


async def _expand_actions(repo: Repo, commit: str, steps: Sequence[PlannedStep], depth: int) -> list[PlannedStep]:
    """Put the steps of each local composite action after the step that uses it."""
    if not depth:
        return list(steps)
    expanded: list[PlannedStep] = []
    for outer, inner in zip(
        steps, await gather_all(_action_steps(repo, commit, step.uses) for step in steps), strict=True
    ):
        expanded.append(outer)
        if len(expanded) < MAX_STEPS:
            expanded += await _expand_actions(
                repo, commit, [_read_inner_step(outer, step) for step in inner], depth - 1
            )
    return expanded


def _read_inner_step(outer: PlannedStep, step: object) -> PlannedStep:
    """Read a step of a composite action.

    It inherits `continue-on-error` and `if` from the step that uses the action.
    """
    inner = _read_step(outer.number, step)
    return replace(
        inner,
        step_name=outer.step_name,
        is_forgiven=inner.is_forgiven if outer.is_forgiven is False else inner.is_forgiven or outer.is_forgiven,
        runs_after_failure=inner.runs_after_failure or outer.runs_after_failure,
        is_inner=True,
    )


@cached
async def _action_steps(repo: Repo, commit: str, uses: str) -> list[Any]:
    """Read the steps of a local composite action. Any other action has none that we can know."""
    folder = local_action_folder(uses)
    if folder is None:
        return []
    entries = await list_folder(repo, commit, folder)
    for name in ACTION_FILES:
        entry = entry_in_listing(entries, posixpath.join(folder, name))
        if entry and entry.size <= LARGEST_WORKFLOW:
            action = as_mapping(load_yaml(await read_blob(repo, commit, entry)).content)
            return as_list(as_mapping(action.get("runs")).get("steps"))[:MAX_STEPS]
    return []


def _read_step(number: int, step: object) -> PlannedStep:
    fields = {key: value for key, value in as_mapping(step).items() if isinstance(value, str)}
    name, uses, script = fields.get("name", ""), fields.get("uses", ""), fields.get("run", "")
    forgiveness = fields.get("continue-on-error", "false").strip().lower()
    return PlannedStep(
        number=number,
        step_name=name or f"Run {uses or _first_line(script)}",
        name=name,
        uses=uses,
        script=script,
        is_forgiven={"true": True, "false": False}.get(forgiveness),
        runs_after_failure=bool(STATUS_FUNCTION.search(fields.get("if", ""))),
    )


def _first_line(script: str) -> str:
    return script.strip().partition("\n")[0]
