"""Cuts a job's log to the step that failed the job, in bounded memory.

In the log and in the API, a step with `continue-on-error` looks like any other step that failed. So the sections of the
log are matched with the steps of the workflow, which tells them apart.
"""

import itertools
import posixpath
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.actions import FAILED, Job, Step
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.trees import entry_in_listing, list_folder, read_blob
from gitea_mcp_py.gitea.yaml_files import as_list, as_mapping, load_yaml
from gitea_mcp_py.output.words import decode
from gitea_mcp_py.text.patterns import LinePattern
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.tools.ci.causes import MARGIN, STRONG, Cause, find_cause, shape_of
from gitea_mcp_py.tools.ci.log_chunks import LogChunk
from gitea_mcp_py.tools.ci.workflows import LARGEST_WORKFLOW, fits_template, local_action_folder, workflows_at

ACTION_FILES = ("action.yml", "action.yaml")
MAX_ACTION_NESTING = 3
MAX_STEPS = 200
MAX_CANDIDATES = 5
STATUS_FUNCTION = re.compile(r"(?i)\b(always|failure|cancelled)\s*\(")

LAST_LINES = 5_000
EARLIER_ERRORS = 100
"""Before the last lines, this many of the first and of the last kinds of error are kept, with what follows each."""
ERRORS_IN_A_CHUNK = 500
LONGEST_LINE = 2_000
LONGEST_SCRIPT = 200
MAX_SECTIONS = 2_000
MAX_FAILED_SECTIONS = 30

# Gitea's runner 3 opens a step with a group. Older runners print the other markers.
HEADER = "::group::Run "
END_OF_GROUP = "::endgroup::"
ERROR = "##[error]"
STEP_STARTS = r"✅\s+Success - |^(⭐ +)?Run (Pre|Main|Post) |^Complete job name: "
STEP_FAILED = (
    r"❌\s+Failure - |^exitcode '\d+': failure|Process completed with exit code -?[1-9]|this step has been cancelled"
)
FORGIVEN = "Failed but continue next step"
JOB_ENDS = r"^Cleaning up container for job|^(🏁 +)?Job (failed|succeeded)"
MARKERS = "|".join([f"^{HEADER}|^{END_OF_GROUP}|^shell: |^##\\[error\\]", STEP_STARTS, STEP_FAILED, FORGIVEN, JOB_ENDS])
ACTION_TITLE = re.compile(r"\S+/\S+@\S+|\./\S*|docker://\S+")

Line = tuple[int, bytes]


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


@dataclass(frozen=True)
class Explanation:
    """The lines that explain a failure, and the output from which they were chosen."""

    cause: Cause
    output: Sequence[str]
    is_complete: bool
    """Whether `output` has every line that reports an error."""


class SectionOutput:
    """The lines of one section that are worth ranking: the last ones, and some errors before those."""

    def __init__(self) -> None:
        self._last: deque[Line] = deque(maxlen=LAST_LINES)
        self._errors: dict[str, list[Line]] = {}
        self._error_lines: list[Line] = []
        """Each error itself, up to one more than LAST_LINES, however like the others it is."""

    def add(self, chunk: LogChunk, start: int, end: int, error_indexes: Sequence[int]) -> None:
        self._last += _numbered_lines(chunk, max(start, end - LAST_LINES), end)
        own_errors = error_indexes[bisect_left(error_indexes, start) : bisect_left(error_indexes, end)]
        for index in own_errors[: LAST_LINES + 1 - len(self._error_lines)]:
            self._error_lines += _numbered_lines(chunk, index, index + 1)
        for index in own_errors[:ERRORS_IN_A_CHUNK]:
            shape = shape_of(chunk.text(index, 200))
            if shape not in self._errors:
                self._errors[shape] = _numbered_lines(chunk, max(index - 5, start), min(index + MARGIN, end))
        for shape in list(self._errors)[EARLIER_ERRORS:-EARLIER_ERRORS]:
            del self._errors[shape]

    @property
    def last_line(self) -> str:
        return decode(self._last[-1][1]) if self._last else ""

    def lines(self, *more: Line) -> dict[int, str]:
        kept = dict(itertools.chain(*self._errors.values(), self._last, more))
        return {number: decode(kept[number]).rstrip() for number in sorted(kept)}

    def explain(self, otherwise: Sequence[Line] = ()) -> "Explanation":
        """Choose the lines that explain a failure. `otherwise` stands in for an output that is empty."""
        lines = self.lines() or self.lines(*otherwise)
        output = (self.lines(*self._error_lines) or lines).values()
        return Explanation(find_cause(lines), list(output), is_complete=len(self._error_lines) <= LAST_LINES)


@dataclass
class Section:
    """The part of a log that one step printed. Each step of a composite action has its own."""

    title: str = ""
    first_line: int = 0
    script: list[str] = field(default_factory=list)
    """The runner's echo of the script. It is no evidence, since most of it may never have run."""
    has_failed: bool = False
    is_forgiven: bool = False
    explanation: Explanation | None = None


@dataclass(frozen=True)
class FailedStep:
    section: Section
    explanation: Explanation
    name: str = ""

    @property
    def cause(self) -> Cause:
        return self.explanation.cause


class LogSplitter:
    """Splits a log into sections. Only of those that failed, and of the last one, does it keep an excerpt."""

    def __init__(self, action_titles: Sequence[str] = (), times: tuple[datetime, datetime] | None = None) -> None:
        """Set up the splitter. `times` bound the failed step, but only to the second, so they are a last resort."""
        self.sections = [Section()]
        self.line_count = 0
        self._action_titles = set(action_titles)
        self._times = times
        self._output = SectionOutput()
        self._last_output = self._output
        self._tail: list[Line] = []
        self._state = "output"

    def take(self, chunk: LogChunk) -> None:
        self.line_count = chunk.first_number + chunk.end - 1
        if not chunk.raw:
            return
        self._tail = _numbered_lines(chunk, max(chunk.end - MARGIN, 0), chunk.end)
        errors = list(chunk.matches(_compiled_pattern(STRONG)))
        start = chunk.start
        for index in chunk.own_matches(_compiled_pattern(MARKERS)):
            self._add_lines(chunk, start, index, errors)
            start = index if self._take_marker(chunk, index) else index + 1
        self._add_lines(chunk, start, chunk.end, errors)

    def finish(self) -> Explanation:
        """Close the last section. Return an excerpt of the log's end, for the case that no step is seen to fail."""
        self._start_section(Section())
        return self._last_output.explain(self._tail)

    def _take_marker(self, chunk: LogChunk, index: int) -> bool:
        """Act on a line that may be the runner's. Return True if it belongs to the section's output."""
        line, section = chunk.text(index, LONGEST_LINE), self.sections[-1]
        if self._state == "script":
            self._state = "settings" if line.startswith("shell: ") else "script"
            return self._state == "script"
        if line.startswith(HEADER):
            return not self._take_header(chunk, index)
        if line == END_OF_GROUP:
            self._state = "output" if self._state == "settings" else self._state
            return False
        if FORGIVEN in line:
            section.is_forgiven = True
        elif re.search(JOB_ENDS, line):
            self._state = "clean-up"
        elif re.search(STEP_STARTS, line):
            self._start_section(Section(line.partition("Run Main ")[2], chunk.first_number + index))
            self._state = "clean-up" if "Run Post " in line else "output"
        elif re.search(STEP_FAILED, line) or line.startswith(ERROR):
            self._take_error(chunk, index, line)
        else:
            return True
        if section.has_failed and section.is_forgiven and section is self.sections[-1]:
            self._start_section(Section())  # an older runner does not mark the start of the next step
            self._state = "output"
        return False

    def _take_error(self, chunk: LogChunk, index: int, line: str) -> None:
        section = self.sections[-1]
        if not section.has_failed:
            self._output.add(chunk, index, index + 1, [])
        if re.search(STEP_FAILED, line):
            # What follows, up to the next step, is a composite action's repeat of the error, or other steps' output.
            section.has_failed, self._state = True, "clean-up"

    def _take_header(self, chunk: LogChunk, index: int) -> bool:
        """Start a section, unless the line opens a group of the script's own."""
        title = chunk.text(index, LONGEST_LINE).removeprefix(HEADER).replace("%25", "%")
        following = [decode(line).strip() for line in chunk.lines[index + 1 : index + MARGIN] if line.strip()]
        next_line = following[0] if following else ""
        if next_line.startswith(title.removesuffix("…").strip()):
            state = "script"
        elif title in self._action_titles or ACTION_TITLE.fullmatch(title) or next_line in ("with:", "env:"):
            state = "inputs"
        else:
            return False
        self._start_section(Section(title, chunk.first_number + index))
        self._state = state
        return True

    def _add_lines(self, chunk: LogChunk, start: int, end: int, errors: Sequence[int]) -> None:
        """Add the lines between two markers to the current section's script or output."""
        section = self.sections[-1]
        if self._state == "script":
            lines_left = LONGEST_SCRIPT - len(section.script)
            section.script += [chunk.text(index, LONGEST_LINE) for index in range(start, min(end, start + lines_left))]
            return
        while self._state == "inputs" and start < end:
            if chunk.lines[start].startswith((b"with:", b"env:", b"  ")):
                start += 1
            else:
                self._state = "output"
        if self._times and not section.title:
            start = bisect_left(chunk.raw, _timestamp_prefix(self._times[0]), start, end)
            end = bisect_left(chunk.raw, _timestamp_prefix(self._times[1] + timedelta(seconds=1)), start, end)
        if self._state == "output" and start < end:
            self._output.add(chunk, start, end, errors)
            self._last_output = self._output

    def _start_section(self, section: Section) -> None:
        """Close the current section, keep its excerpt if it failed, and start this one."""
        ended = self.sections[-1]
        ended.has_failed |= self._output.last_line.startswith(ERROR)
        if ended.has_failed and sum(other.has_failed for other in self.sections) <= MAX_FAILED_SECTIONS:
            ended.explanation = self._output.explain()
        if len(self.sections) >= MAX_SECTIONS and not ended.explanation:
            self.sections.pop()
        self.sections.append(section)
        self._output = SectionOutput()


def find_failed_steps(
    sections: Sequence[Section], plans: Sequence[Sequence[PlannedStep]], steps: Sequence[Step]
) -> tuple[list[FailedStep], list[FailedStep]]:
    """Return the step that failed the job, or the first and last of several if that cannot be told.

    Also return the steps that ran in spite of that, and failed too.

    `plans` are the steps of each job in the workflows that this job may be, the likeliest first.
    """
    matches = max((_match_sections(sections, plan, steps) for plan in plans), key=len, default={})
    last_ordinary = max((index for index, planned in matches.items() if not planned.runs_after_failure), default=-1)
    suspects: list[tuple[PlannedStep | None, FailedStep]] = []
    planned = None
    for index, section in enumerate(sections):
        planned = matches.get(index, planned)  # the steps of a remote action belong to the step that uses it
        if not section.explanation or section.is_forgiven or (planned and planned.is_forgiven):
            continue
        is_sure = index in matches and matches[index].is_forgiven is False
        if is_sure or index >= last_ordinary:
            suspects.append((planned, FailedStep(section, section.explanation, _step_name(planned, steps))))
    alike = [failed for planned, failed in suspects if planned is suspects[0][0]]
    later = [
        failed for planned, failed in suspects if planned and _has_failed_later(planned, steps) and failed not in alike
    ]
    return alike[:1] + alike[1:][-1:], later


def _has_failed_later(planned: PlannedStep, steps: Sequence[Step]) -> bool:
    return planned.runs_after_failure and (planned.number >= len(steps) or steps[planned.number].conclusion in FAILED)


def failed_step_times(steps: Sequence[Step], plan: Sequence[PlannedStep]) -> tuple[datetime, datetime] | None:
    """Return when the first step that failed and was not forgiven ran, if the server tells."""
    forgiven = {planned.number for planned in plan if planned.is_forgiven and not planned.is_inner}
    failed = [step for number, step in enumerate(steps) if step.conclusion in FAILED and number not in forgiven]
    if not failed or not failed[0].started_at or not failed[0].completed_at:
        return None
    started, ended = failed[0].started_at, failed[0].completed_at
    return (started, ended) if started.year > 1970 and started <= ended else None


def _match_sections(
    sections: Sequence[Section], plan: Sequence[PlannedStep], steps: Sequence[Step]
) -> dict[int, PlannedStep]:
    """Pair sections, by their index, with the steps that printed them. Both are in order, but steps may be skipped."""
    skipped = {number for number, step in enumerate(steps) if step.conclusion == "skipped"}
    remaining = [planned for planned in plan if planned.number not in skipped]
    matches = {}
    has_failed = False
    for index, section in enumerate(sections):
        fitting = [planned for planned in remaining if section.title and planned.has_title(section.title)]
        if not fitting:
            continue
        best = min(
            fitting,
            key=lambda planned: (not planned.has_script(section.script), has_failed and not planned.runs_after_failure),
        )
        matches[index] = best
        remaining = remaining[remaining.index(best) + 1 :]
        has_failed |= section.has_failed and best.is_forgiven is False
    return matches


def _step_name(planned: PlannedStep | None, steps: Sequence[Step]) -> str:
    if planned and (planned.number >= len(steps) or steps[planned.number].conclusion in FAILED):
        return planned.step_name
    failed = [step.name for step in steps if step.conclusion in FAILED]
    return failed[0] if len(failed) == 1 else ""


def _numbered_lines(chunk: LogChunk, start: int, end: int) -> list[Line]:
    return [(chunk.first_number + index, chunk.lines[index][:LONGEST_LINE]) for index in range(start, end)]


def _timestamp_prefix(moment: datetime) -> bytes:
    """Return how a log's line from that second starts."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S").encode()


@cache
def _compiled_pattern(pattern: str) -> LinePattern:
    return LinePattern(pattern)


async def plans_for(repo: Repo, job: Job) -> list[list[PlannedStep]]:
    """Return the steps of each job in the commit's workflows that has this job's name, its own workflow's first."""
    workflows = await workflows_at(repo, job.run.head_sha)
    workflows = sorted(workflows, key=lambda workflow: workflow.file != job.run.workflow)
    definitions = [definition for workflow in workflows for definition in workflow.jobs_named(job.name)]
    return await gather_all(
        _plan_job(repo, job.run.head_sha, definition) for definition in definitions[:MAX_CANDIDATES]
    )


async def _plan_job(repo: Repo, commit: str, definition: Mapping[str, Any]) -> list[PlannedStep]:
    """Return the steps that a job's definition lists, including the inner steps of local composite actions."""
    steps = [_read_step(number, step) for number, step in enumerate(as_list(definition.get("steps"))[:MAX_STEPS])]
    return await _expand_actions(repo, commit, steps, MAX_ACTION_NESTING)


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
