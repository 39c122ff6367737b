"""A commit's workflows: their files, the mistakes for which Gitea ignores one, when each runs, and its jobs."""

import itertools
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all, to_thread_if
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Model
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.trees import Entry, find_entry, list_folder, list_tree, read_cached_blob
from gitea_mcp_py.gitea.yaml_files import MERGE_KEY, Mistake, as_list, as_mapping, load_yaml
from gitea_mcp_py.output.choices import is_among, pick
from gitea_mcp_py.output.words import list_some, one_line, quote_name
from gitea_mcp_py.text.patterns import workflow_glob
from gitea_mcp_py.toolkit import Code, Failure, Repo

NULLS = ("", "~", "null", "Null", "NULL")

# The parts that Gitea decodes into typed fields. A dict is a mapping, in which "*" stands for any key, and a list is a
# sequence of its one item. Gitea passes the other parts on to the runner as they are.
TEXT = "text"
TEXTS = {"*": TEXT}
DEFAULTS = {"run": {"shell": TEXT, "working-directory": TEXT}}
STEP = {"with": TEXTS} | dict.fromkeys(("id", "name", "uses", "run", "shell", "working-directory"), TEXT)
JOB = {
    "name": TEXT,
    "uses": TEXT,
    "with": {},
    "steps": [STEP],
    "outputs": TEXTS,
    "strategy": {},
    "services": {},
    "defaults": DEFAULTS,
}
WORKFLOW = {"name": TEXT, "env": TEXTS, "defaults": DEFAULTS, "jobs": {"*": JOB}}

# The first of these folders that exists hides the others. Only Forgejo reads its own.
WORKFLOW_FOLDERS = (".forgejo/workflows", ".gitea/workflows", ".github/workflows")
MAX_WORKFLOWS = 100
LARGEST_WORKFLOW = 1 << 20
"""Gitea reads no more of a file than this."""
EXPRESSION = re.compile(r"\$\{\{[^\n]{0,500}?\}\}")
YAML_TRUE = ("true", "yes", "on")
DEFAULT_PULL_TYPES = ["opened", "synchronize", "reopened"]
FILTER_KINDS = {"push": ("branches", "tags", "paths"), "pull_request": ("branches", "paths")}


class WorkflowState(Model):
    id: str
    state: str = ""


@dataclass(frozen=True)
class Event:
    """Something that happened to a commit and may start workflows."""

    name: str
    branch: str = ""
    """The branch that was pushed, or the base of the pull request."""
    tag: str = ""
    action: str = ""
    """For a pull request: `opened` or `synchronize`, or "" for whichever the workflow wants."""


@dataclass(frozen=True)
class Workflow:
    file: str
    """Its path below the workflows folder, by which Actions knows it."""
    path: str
    content: Mapping[str, Any]
    mistake: Mistake | None = None
    """Why the server ignores the file."""

    @property
    def name(self) -> str:
        return str(self.content.get("name", "")).strip()

    @cached_property
    def triggers(self) -> dict[str, dict[str, Any]]:
        """Return each event that the workflow runs on, with its filters or inputs."""
        events = self.content.get("on")
        if isinstance(events, dict):
            return {event: as_mapping(filters) for event, filters in events.items()}
        return {event: {} for event in as_list(events) if isinstance(event, str)}

    @cached_property
    def jobs(self) -> dict[str, dict[str, Any]]:
        return {job_id: as_mapping(job) for job_id, job in as_mapping(self.content.get("jobs")).items()}

    def remark_on_needs(self) -> str:
        """Name the jobs that others wait for, although the workflow has none of that name. Return "" without any."""
        needed = (name for job in self.jobs.values() for name in _string_list(job.get("needs")))
        unknown = [name for name in dict.fromkeys(needed) if name and name not in self.jobs]
        return f"{one_line(self.file)} needs a job that it does not define: {list_some(unknown, 5)}." if unknown else ""

    def jobs_named(self, name: str) -> list[dict[str, Any]]:
        """Return the jobs that may run under this name. A matrix adds its values in brackets."""
        names = (name, name.rpartition(" (")[0], name.partition(" (")[0])
        jobs = []
        for job_id, job in self.jobs.items():
            if any(fits_template(str(job.get("name") or job_id), text) for text in names):
                jobs.append(job)
        return jobs

    def owns_status(self, context: str) -> bool:
        """Return whether a status has a name that this workflow gives. Servers differ for one without a name."""
        return context.startswith((f"{self.name} / ",) if self.name else ("/ ", f"{PurePosixPath(self.file).name} / "))

    def labels_of(self, job_name: str) -> list[str]:
        return [label for job in self.jobs_named(job_name) for label in _string_list(job.get("runs-on"))]

    def filters_by_path(self, event: Event) -> bool:
        return any(name.startswith("paths") for name in self.triggers.get(event.name, ()))

    def runs_on(self, event: Event, changed_files: Sequence[str]) -> bool:
        """Return whether the event starts this workflow, by the rules of Gitea's `modules/actions/workflows.go`."""
        if event.name not in self.triggers:
            return False
        filters = {name: _string_list(value) for name, value in self.triggers[event.name].items()}
        types = filters.pop("types", DEFAULT_PULL_TYPES) if event.name != "push" else []
        if event.action and not any(workflow_glob(pattern)(event.action) for pattern in types):
            return False
        failed = [
            name for name, patterns in filters.items() if not _passes_filter(name, patterns, event, changed_files)
        ]
        # A push is to a branch or to a tag, so of filters for both kinds, one may fail.
        kinds = {name.removesuffix("-ignore") for name in filters}
        if event.name == "push" and {"branches", "tags"} <= kinds:
            return len(failed) == 1
        return not failed

    def check_inputs(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the inputs as the file spells them. Gitea accepts a missing trigger and any inputs without a word."""
        if self.mistake:
            raise Failure(Code.INVALID, f"{self.file} cannot run until it is corrected. {self.mistake}.")
        if "workflow_dispatch" not in self.triggers:
            raise Failure(Code.INVALID, f"{self.file} cannot be started by hand. Add workflow_dispatch to its `on:`.")
        declared = as_mapping(self.triggers["workflow_dispatch"].get("inputs"))
        inputs = {pick("input", name, declared): value for name, value in given.items()}
        missing = [name for name, rules in declared.items() if _needs_value(rules) and not inputs.get(name, "").strip()]
        if missing:
            names = ", ".join(map(quote_name, missing))
            advice = f"the input {names}. Add it" if len(missing) == 1 else f"the inputs {names}. Add them"
            raise Failure(Code.INVALID, f"{self.file} needs {advice} to inputs.")
        return {name: _check_input(name, value, as_mapping(declared[name])) for name, value in inputs.items() if value}


def fits_template(template: str, text: str) -> bool:
    """Return whether `text` is what a workflow's text can become when its `${{ }}` expressions are filled in."""
    first, *others = ("".join(piece.split()) for piece in EXPRESSION.split(template))
    rest = "".join(text.split())
    if not others or not rest.startswith(first):
        return rest == first
    rest = rest.removeprefix(first)
    for piece in others[:-1]:
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return rest.endswith(others[-1])


def workflow_file_name(path: str) -> str:
    """Return a path's part below the workflows folder, or "" if the path is not that of a workflow."""
    for folder in WORKFLOW_FOLDERS:
        if path.startswith(f"{folder}/") and path.endswith((".yml", ".yaml")):
            return path.removeprefix(f"{folder}/")
    return ""


async def parse_workflow(repo: Repo, path: str, source: bytes) -> Workflow:
    content, top, mistake = await to_thread_if(len(source) > 20_000, partial(load_yaml, source[:LARGEST_WORKFLOW]))
    if top is not None:
        mistake = find_wrong_shape(top)
    if not mistake and (alias := find_trigger_alias(top)) and not await can(repo.gitea, Ability.TRIGGER_ALIASES):
        mistake = alias
    return Workflow(workflow_file_name(path), path, as_mapping(content), mistake)


async def workflow_files(repo: Repo, commit: str) -> dict[str, Entry]:
    """Return the files that the server takes for workflows, by their path below the workflows folder."""
    server = repo.gitea.facts.server
    folders = WORKFLOW_FOLDERS[1:] if server and not server.is_forgejo else WORKFLOW_FOLDERS
    listings = await gather_all(list_folder(repo, commit, folder) for folder in folders)
    for folder, entries in zip(folders, listings, strict=True):
        if entries and (folder != WORKFLOW_FOLDERS[0] or await can(repo.gitea, Ability.FORGEJO_FOLDER)):
            inner = [entry for entry in entries if entry.kind == "folder"]
            below = await gather_all(
                list_tree(repo, entry.sha, recursive=True, prefix=f"{entry.path}/") for entry in inner
            )
            return {
                entry.path: replace(entry, path=f"{folder}/{entry.path}")
                for entry in itertools.chain(entries, *below)
                if entry.kind == "file" and entry.path.endswith((".yml", ".yaml"))
            }
    return {}


async def is_folder_read(
    repo: Repo, path: str, parent: str | None, added: Collection[str], removed: Collection[str]
) -> bool:
    """Return whether the server will look for workflows in this path's folder, after a commit on top of `parent`."""
    folders = WORKFLOW_FOLDERS if await can(repo.gitea, Ability.FORGEJO_FOLDER) else WORKFLOW_FOLDERS[1:]
    for folder in folders:
        prefix = f"{folder}/"
        if path.startswith(prefix):
            return True
        entry = await find_entry(repo, parent, folder) if parent else None
        old = (
            await list_tree(repo, entry.sha, recursive=True, prefix=prefix) if entry and entry.kind == "folder" else []
        )
        kept = [file.path for file in old if file.kind != "folder" and file.path not in removed]
        if kept or any(new.startswith(prefix) for new in added):
            return False
    return False


async def read_workflow(repo: Repo, commit: str, entry: Entry) -> Workflow:
    return await parse_workflow(repo, entry.path, await read_cached_blob(repo, commit, entry))


@cached
async def workflows_at(repo: Repo, commit: str) -> list[Workflow]:
    """Return a commit's workflows. There are none for a user who may not read the code."""
    key = ("workflows", repo.gitea.transport.token, repo.full_name, commit)
    try:
        return await repo.gitea.facts.recent(key, partial(_read_workflows, repo, commit)) or []
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return []


async def _read_workflows(repo: Repo, commit: str) -> list[Workflow] | None:
    """Return None for a commit that the repository does not have yet. Gitea answers as it does for a missing folder."""
    files, is_there = await gather(workflow_files(repo, commit), repo.find_commit(commit))
    if not is_there:
        return None
    entries = [entry for entry in files.values() if entry.size <= LARGEST_WORKFLOW]
    return await gather_all(read_workflow(repo, commit, entry) for entry in entries[:MAX_WORKFLOWS])


@cached
async def disabled_workflows(repo: Repo) -> set[str]:
    """Return the files of the disabled workflows. Forgejo and Gitea before 1.24 do not tell."""
    try:
        states = await repo.gitea.get_list(WorkflowState, repo.api / "actions" / "workflows")
    except ApiError:
        return set()
    return {workflow.id for workflow in states if workflow.state.startswith("disabled")}


def pick_workflow(given: str, files: Collection[str], kind: str = "workflow") -> str:
    """Return the file that `given` means: its path, or its name with or without the extension."""
    name = given.strip().rpartition("/workflows/")[2]
    by_path = [file for file in files if name in (file, file.rpartition(".")[0])]
    by_name = [file for file in files if is_among(name, [PurePosixPath(file).name, PurePosixPath(file).stem])]
    fitting = by_path or by_name
    return fitting[0] if len(fitting) == 1 else pick(kind, name, files)


def _passes_filter(filter_name: str, patterns: Sequence[str], event: Event, changed_files: Sequence[str]) -> bool:
    """Return whether an event passes one of a trigger's filters, such as `branches` or `paths-ignore`."""
    kind = filter_name.removesuffix("-ignore")
    if kind not in FILTER_KINDS[event.name.removesuffix("_target")]:
        return False
    if kind == "paths" and event.tag:
        return True
    names = {"branches": [event.branch], "tags": [event.tag], "paths": changed_files}[kind]
    if names == [""]:
        return False
    if not patterns:
        return True
    globs = [(workflow_glob(pattern.removeprefix("!")), pattern.startswith("!")) for pattern in patterns]

    def is_ignored(name: str) -> bool:
        return any(matches(name) != is_negated for matches, is_negated in globs)

    def is_selected(name: str) -> bool:
        # The last pattern that matches decides.
        return next((not is_negated for matches, is_negated in reversed(globs) if matches(name)), False)

    return any(map(is_selected, names)) if kind == filter_name else not all(map(is_ignored, names))


def _string_list(value: object) -> list[str]:
    return [item for item in as_list(value) if isinstance(item, str)]


def _needs_value(rules: object) -> bool:
    return str(as_mapping(rules).get("required")).lower() in YAML_TRUE and not as_mapping(rules).get("default")


def _check_input(name: str, value: str, rules: Mapping[str, Any]) -> str:
    kind = rules.get("type")
    if kind == "choice":
        return pick(f"value of {name} called", value, _string_list(rules.get("options")))
    if kind == "boolean":
        return pick(f"value of {name} called", value, ["true", "false"])
    if kind == "number" and not value.lstrip("-").replace(".", "", 1).isdecimal():
        raise Failure(Code.INVALID, f"The input {quote_name(name)} must be a number.")
    return value


def local_action_folder(uses: str) -> str | None:
    """Return the path that a `uses` names in its own repository, or None if it names another place."""
    folder = posixpath.normpath(uses)
    if not uses.startswith("./") or folder.startswith("..") or "${{" in uses:
        return None
    return "" if folder == "." else folder


def find_wrong_shape(top: Any) -> Mistake | None:
    """Find a part that has the wrong type, such as `env` as a list, or a key that is there twice."""
    return next(_check_shape(top, WORKFLOW, "the file", set()), None)


def find_trigger_alias(top: Any) -> Mistake | None:
    for key, value in _key_value_nodes(top):
        if key.value == "on":
            return next(_find_aliases(key, value, depth=2), None)
    return None


def _check_shape(node: Any, shape: Any, name: str, seen: set[tuple[int, int]]) -> Iterator[Mistake]:
    """Check a node against its part of WORKFLOW. `seen` keeps aliases from multiplying the work."""
    if (id(node), id(shape)) in seen or (_node_kind(node) == "scalar" and node.value in NULLS):
        return
    seen.add((id(node), id(shape)))
    line = node.start_mark.line + 1
    if shape == TEXT:
        if _node_kind(node) != "scalar":
            yield Mistake(line, f"{name} must be text")
    elif isinstance(shape, list):
        if _node_kind(node) != "sequence":
            yield Mistake(line, f"{name} must be a list, each step after a dash")
            return
        for item in node.value:
            yield from _check_shape(item, shape[0], "a step", seen)
    elif _node_kind(node) != "mapping":
        yield Mistake(line, f"{name} must hold keys and values")
    else:
        yield from _check_mapping(node, shape, seen)


def _check_mapping(node: Any, shape: dict[str, Any], seen: set[tuple[int, int]]) -> Iterator[Mistake]:
    keys: dict[str, Any] = {}
    for key, value in node.value:
        if _node_kind(key) != "scalar":
            yield Mistake(key.start_mark.line + 1, "a key must be text")
            continue
        if keys.setdefault(key.value, key) is not key:  # an alias of a key may repeat it
            yield Mistake(key.start_mark.line + 1, f"the key {quote_name(key.value)} is there twice")
        if key.value in shape:
            yield from _check_shape(value, shape[key.value], key.value, seen)
        elif "*" in shape and key.value != MERGE_KEY:
            yield from _check_shape(value, shape["*"], quote_name(key.value), seen)


def _find_aliases(key: Any, value: Any, depth: int) -> Iterator[Mistake]:
    """Find an alias as the value of `on`, of an event or of a filter. Its node starts before its own key does."""
    if value.start_mark.index < key.start_mark.index:
        yield Mistake(key.start_mark.line + 1, "an alias cannot be used under `on`. Repeat the value")
    elif depth:
        for inner_key, inner_value in _key_value_nodes(value):
            if inner_key.value != "workflow_call":  # where Gitea 1.27 accepts one
                yield from _find_aliases(inner_key, inner_value, depth - 1)


def _key_value_nodes(node: Any) -> list[tuple[Any, Any]]:
    return list(node.value) if _node_kind(node) == "mapping" else []


def _node_kind(node: Any) -> str:
    return type(node).__name__.removesuffix("Node").lower()
