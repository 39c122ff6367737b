"""Generated pushes, labels and changes of base, on which the verdict is compared with what the jobs really did.

With RUNNER_BIN, the real runner runs the jobs and decides which to skip. CI_SCENARIOS sets their number.
"""

import json
import os
import random
from contextlib import nullcontext
from typing import NamedTuple

import pytest
from steps import put

from lab.project import eventually
from lab.runner import Runner, running_real_runner

pytestmark = pytest.mark.slow

IS_REAL = bool(os.environ.get("RUNNER_BIN"))
BASES = ("main", "stable")
FOLDERS = ("src", "docs")


class Flow(NamedTuple):
    """A workflow with one job of the same name. It also runs for a label, and then skips that job."""

    name: str
    event: str
    folder: str
    base: str

    def text(self, home):
        filters = {"paths": [f"{self.folder}/**"]} if self.folder else {}
        if self.event == "pull_request":
            filters |= {
                "types": ["opened", "synchronize", "labeled"],
                **({"branches": [self.base]} if self.base else {}),
            }
        path = (home / self.name).as_posix()
        script = f'result=$(cat "{path}.next"); echo "$result" >> "{path}.log"; test "${{result#* }}" = success'
        job = {
            "runs-on": "ubuntu-latest",
            "if": "${{ !contains(github.event.action, 'label') }}",
            "steps": [{"run": script}],
        }
        return json.dumps({"name": self.name, "on": {self.event: filters}, "jobs": {self.name: job}})


class Scenario:
    def __init__(self, project, rng, home):
        self.project, self.rng, self.home = project, rng, home
        self.flows = [
            Flow(name, event, rng.choice(["", *FOLDERS]), rng.choice(["", *BASES]) if event != "push" else "")
            for name, event in zip("abc", ["push", "pull_request", rng.choice(["push", "pull_request"])], strict=True)
        ]
        project.commit({f".gitea/workflows/{flow.name}.yml": flow.text(home) for flow in self.flows}, "Start [skip ci]")
        project.git("branch", "stable")
        project.git("branch", "work")
        project.publish()
        project.gitea.flush_queues()
        self.runner = None if IS_REAL else Runner(project)
        self.base, self.folders, self.pushes = rng.choice(BASES), set(), 0

    def start(self):
        self.push()
        self.project.gitea.flush_queues()
        self.project.pull("work", base=self.base)

    def push(self):
        self.pushes += 1
        for flow in self.flows:
            result = self.rng.choice(["success", "success", "failure"])
            (self.home / f"{flow.name}.next").write_text(f"{self.pushes} {result}", encoding="utf-8")
        self.folders.add(folder := self.rng.choice(FOLDERS))
        put(self.project, {f"{folder}/file": str(self.pushes)}, "work")

    def add_label(self):
        self.project.api("POST", "/issues/1/labels", {"labels": self.project.label(self.project.unique("label"))})

    def change_base(self):
        self.base = next(base for base in BASES if base != self.base)
        self.project.api("PATCH", "/pulls/1", {"base": self.base})

    def let_jobs_run(self):
        for _ in range(2):  # Gitea starts some runs outside its queues
            self.project.gitea.flush_queues()
            eventually(self._is_idle)

    def _is_idle(self):
        for job in self.runner.take_all() if self.runner else ():
            if "label" in job.context["event"].get("action", ""):
                job.finish("skipped")
                continue
            line = (self.home / f"{job.name}.next").read_text(encoding="utf-8")
            with (self.home / f"{job.name}.log").open("a", encoding="utf-8") as log:
                log.write(f"{line}\n")
            job.finish(line.split()[1])
        return all(run.outcome in ("success", "failure", "skipped", "cancelled") for run in self.project.runs())

    def may_be_merged(self):
        """Judge by the jobs' own logs: no last result that still applies has failed, and nothing due has not run."""
        for flow in self.flows:
            log = self.home / f"{flow.name}.log"
            push, result = log.read_text(encoding="utf-8").split()[-2:] if log.exists() else ("0", "")
            has_run = int(push) == self.pushes
            applies = flow.base in ("", self.base) and flow.folder in ("", *self.folders)
            if result == "failure" and (has_run or applies):
                return False
            if flow.event == "pull_request" and applies and not has_run:
                return False
        return True


@pytest.mark.needs("list runs")
@pytest.mark.parametrize("seed", range(int(os.environ.get("CI_SCENARIOS", 2))))
@pytest.mark.exhaustive
def test_only_code_that_has_passed_is_ready(project, connect, tmp_path, seed):
    rng = random.Random(seed)
    scenario, sessions = Scenario(project, rng, tmp_path), [connect(project), connect(project, "owner")]
    actions = [scenario.push, scenario.push, scenario.add_label, scenario.change_base]
    with running_real_runner(project) if IS_REAL else nullcontext():
        for action in [scenario.start, *rng.choices(actions, k=5)]:
            action()
            scenario.let_jobs_run()
            for mcp in sessions:
                text = mcp.get_ci_status(pull_number=1)
                is_green = text.partition(": ")[2].startswith(("passing", "no checks", "nothing ran"))
                assert is_green == scenario.may_be_merged(), f"After {action.__name__}, {scenario.flows}: {text}"
