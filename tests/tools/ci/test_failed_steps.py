"""Which step failed a job, in the logs of Gitea's runner 3.3.

Each file in tests/data/failed_jobs is a repository with a job that fails, and the log that the real runner gave for it.
The failed step, the cause and the misleading lines of other steps are model-labelled.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from lab.project import eventually
from lab.runner import Runner, running_real_runner

CASES = {
    file.stem: json.loads(file.read_bytes())
    for file in sorted((Path(__file__).parents[2] / "data" / "failed_jobs").glob("*.json"))
}
ENDINGS = {"timeout": "timed out", "killed": "killed"}
PROGRAMS = {"c": "gcc", "go": "go", "javascript": "node", "shell": "bash"}


def push_cases(project, names):
    """Push a branch for each case, whose only files are that case's."""
    project.commit({"README.md": "Jobs that fail\n"})
    for name in names:
        project.git("checkout", "--quiet", "-b", name, "main")
        project.commit({"README.md": None} | CASES[name]["files"])
    project.publish()


def assert_explained(text, case):
    heading = next(line for line in text.split("\n") if line.startswith("Log of "))
    assert f"step {json.dumps(case['step'], ensure_ascii=False)[:60]}" in heading, text
    assert [cause for cause in case["cause"] if cause not in text] == [], text
    assert [decoy for decoy in case["decoys"] if decoy in text.partition(heading)[2]] == [], text
    assert ENDINGS.get(case["kind"], "") in heading, text
    assert "guess" not in heading and "Runner Information" not in text and "::group::Run " not in text, text


@pytest.fixture(scope="module")
def replayed(new_project):
    project = new_project(private=False)
    push_cases(project, CASES)
    runner, waiting = Runner(project), set(CASES)
    while waiting:
        job = runner.take()
        name = job.context["ref_name"]
        if job.title == CASES[name]["job"]:
            job.finish("failure", CASES[name]["log"], CASES[name]["steps"])
            waiting.remove(name)
        else:
            job.finish("success")
    return project


@pytest.mark.parametrize("name", CASES)
def test_the_failed_step_and_its_cause_are_shown(replayed, connect, name):
    assert_explained(connect(replayed).get_ci_status(ref=name), CASES[name])


@pytest.mark.slow
@pytest.mark.skipif("RUNNER_BIN" not in os.environ, reason="RUNNER_BIN does not name Gitea's runner")
def test_the_real_runner_still_prints_what_was_recorded(new_project, connect):
    languages = [language for language, program in PROGRAMS.items() if shutil.which(program)]
    names = [name for name in CASES if name.partition("-")[0] in languages and CASES[name]["kind"] != "timeout"]
    assert names
    project = new_project(private=False)
    push_cases(project, names)
    mcp = connect(project)
    with running_real_runner(project):
        for name in names:
            eventually(lambda name=name: project.get(f"/commits/{name}/status")["state"] == "failure", seconds=300)
            assert_explained(mcp.get_ci_status(ref=name), CASES[name])
