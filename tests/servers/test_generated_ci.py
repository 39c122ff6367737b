"""Generated workflows and histories, on which the verdict is compared with what the server really does.

CI_SCENARIOS sets their number.
"""

import json
import os
import random
import time

import pytest
from steps import no_run_yet, put

from lab.project import eventually
from lab.runner import Runner

pytestmark = pytest.mark.exhaustive

BRANCHES = ["fix", "feature/a", "feature/a/b", "release-1", "v10"]
FILES = ["README.md", "docs/guide.md", "src/app.py", "src/deep/lib.py", "src/notes.md", "app.js", "app.jsx"]
BRANCH_PATTERNS = ["main", "fix", "feature/*", "feature/**", "**", "*", "release-[0-9]", "v[0-9]+", "!feature/a"]
PATH_PATTERNS = ["src/**", "src/*", "**.md", "*.md", "**/*.py", "docs/**", "*.jsx?", "!src/notes.md", "**/README.md"]
FAILING, PENDING, GREEN = 2, 1, 0


def make_filters(rng, event):
    filters = {}
    if rng.random() < 0.4:
        filters[rng.choice(["branches", "branches-ignore"])] = rng.sample(BRANCH_PATTERNS, rng.randint(1, 3))
    if rng.random() < 0.4:
        filters[rng.choice(["paths", "paths-ignore"])] = rng.sample(PATH_PATTERNS, rng.randint(1, 3))
    if event == "push" and rng.random() < 0.2:
        filters["tags"] = ["v*"]
    if event != "push" and rng.random() < 0.25:
        filters["types"] = rng.sample(["opened", "synchronize", "closed"], rng.randint(1, 2))
    return filters


def make_workflow(rng):
    events = rng.sample(["push", "pull_request", "pull_request_target"], rng.randint(1, 2))
    jobs = {}
    for name in rng.sample(["test", "lint", "build"], rng.randint(1, 2)):
        jobs[name] = {"runs-on": "lab", "steps": [{"run": "make"}]}
        if rng.random() < 0.25:
            jobs[name]["strategy"] = {"matrix": {"version": [1, 2]}}
    triggers = {event: make_filters(rng, event) for event in events} | {"workflow_dispatch": {}, "issues": {}}
    name = rng.choice([{"name": "ci"}, {"name": "ci"}, {"name": "other"}, {}])
    return json.dumps({**name, "on": triggers, "jobs": jobs})


def rank(text):
    verdict = text.partition("\n")[0].partition(": ")[2]
    if verdict.startswith(("failing", "not passing")):
        return FAILING
    return PENDING if verdict.startswith("pending") else GREEN


class Scenario:
    """A pull request whose jobs end as the dice say. It keeps each job's last result, as the runner saw it."""

    def __init__(self, project, rng):
        self.project, self.rng = project, rng
        workflows = {f".gitea/workflows/{name}.yml": make_workflow(rng) for name in "abc"[: rng.randint(1, 3)]}
        project.push(workflows, "Start [skip ci]")
        self.workflows = [path.rpartition("/")[2] for path in workflows]
        self.runner, self.branch = Runner(project), rng.choice(BRANCHES)
        self.results = {}
        self.sha = self.commit(branch="main", new_branch=self.branch)
        project.gitea.flush_queues()
        project.pull(self.branch)

    def commit(self, **where):
        files = {path: str(self.rng.random()) for path in self.rng.sample(FILES, self.rng.randint(1, 2))}
        return put(self.project, files, message=self.rng.choice(["Change"] * 7 + ["Change [skip ci]"]), **where)

    def push_again(self):
        self.sha = self.commit(branch=self.branch)
        eventually(lambda: self.sha in str(self.project.get("/issues/1/timeline")))
        time.sleep(0.5)  # the runs for the pull request follow that entry

    def copy_branch(self):
        self.project.api(
            "POST", "/branches", {"new_branch_name": self.project.unique("copy"), "old_ref_name": self.sha}
        )

    def dispatch(self):
        body = {"ref": self.rng.choice([self.branch, "main"])}
        self.project.api("POST", f"/actions/workflows/{self.rng.choice(self.workflows)}/dispatches", body)

    def rerun(self):
        if runs := self.project.runs():
            self.project.rerun(self.rng.choice(runs).path)

    def open_issue(self):
        self.project.issue()

    def start_jobs(self):
        self.project.gitea.flush_queues()
        jobs = self.runner.take_all()
        self.results |= dict.fromkeys(map(self.key, jobs), PENDING)
        self.rng.shuffle(jobs)
        return jobs

    def finish(self, job):
        result = self.rng.choice(["success"] * 4 + ["failure"])
        job.finish(result)
        self.results[self.key(job)] = FAILING if result == "failure" else GREEN

    def key(self, job):
        context, pull = job.context, job.context["event"].get("pull_request")
        ref, sha = (self.branch, pull["head"]["sha"]) if pull else (context["ref_name"], context["sha"])
        return context["event_name"], ref, sha, context["workflow"], job.title

    def ranks_that_count(self):
        own = (self.branch, self.sha)
        return [rank for (event, ref, sha, *_), rank in self.results.items() if event != "issues" and (ref, sha) == own]

    def expected_rank(self):
        combined = self.project.get(f"/commits/{self.sha}/status?limit=50")
        by_server = (
            {"failure": FAILING, "pending": PENDING}.get(combined["state"], GREEN) if combined["statuses"] else GREEN
        )
        return max([by_server, *self.ranks_that_count()])


@pytest.mark.needs("list runs")
@pytest.mark.parametrize("seed", range(int(os.environ.get("CI_SCENARIOS", 4))))
def test_the_verdict_agrees_with_the_server(project, connect, proxy, seed):
    rng = random.Random(seed)
    scenario, sessions = Scenario(project, rng), [connect(project), connect(project, "owner")]
    proxy.rule = no_run_yet
    too_early = connect(project, "owner", host=proxy.url)

    def compare():
        expected = scenario.expected_rank()
        for mcp in sessions:
            text = mcp.get_ci_status(pull_number=1)
            # test_generated_pushes.py checks when an earlier head's result stands.
            assert rank(text) == expected or (rank(text) > expected and "its result stands" in text), text

    actions = [scenario.push_again, scenario.copy_branch, scenario.dispatch, scenario.rerun, scenario.open_issue]
    for action in [None, *rng.choices(actions, k=3)]:
        if action:
            action()
        jobs = scenario.start_jobs()
        if action in (None, scenario.push_again):
            text = too_early.get_ci_status(pull_number=1)
            while rank(text) == PENDING and not scenario.ranks_that_count():  # Gitea starts some outside its queues
                jobs += eventually(scenario.start_jobs, 20)
            assert (rank(text) == PENDING) == bool(scenario.ranks_that_count()), text
        for job in jobs[1:]:
            scenario.finish(job)
        compare()
        for job in jobs[:1]:
            scenario.finish(job)
            compare()
