"""Which workflows start by hand, and with which inputs."""

import pytest

from lab.runner import workflow

BY_HAND = workflow("deploy", on="[workflow_dispatch]")


def with_inputs(inputs):
    return workflow("deploy", on="{workflow_dispatch: {inputs: {" + inputs + "}}}")


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    files = {
        "capital.yml": with_inputs("target: {required: True}"),
        "several.yml": with_inputs("target: {required: TRUE}, region: {required: true}, note: {required: False}"),
        "defaulted.yml": with_inputs("target: {required: True, default: staging}"),
        "ops/backup.yml": BY_HAND,
        "ops/deep/restore.yaml": BY_HAND,
        "paused.yml": BY_HAND,
        "tab.yml": BY_HAND.replace("make\n", "make\t\n"),
        "closed.yml": f"---\n{BY_HAND}---\n",
        "ops/halted.yml": BY_HAND,
    }
    project.push({f".gitea/workflows/{name}": text for name, text in files.items()})
    for name in ("paused.yml", "ops%2Fhalted.yml") if project.gitea.can("disable workflows") else ():
        project.api("PUT", f"/actions/workflows/{name}/disable")
    return project


def runs_of(project, name):
    return sum(run.workflow == name for run in project.runs())


@pytest.mark.parametrize(("name", "missing"), [("capital.yml", ["target"]), ("several.yml", ["target", "region"])])
def test_every_missing_input_is_named(project, mcp, name, missing):
    error = mcp.fails("run_workflow", workflow=name)
    assert error.startswith("INVALID") and all(word in error for word in missing)
    assert runs_of(project, name) == 0

    mcp.run_workflow(workflow=name, inputs=[{"name": word, "value": "x"} for word in missing])
    assert runs_of(project, name) == 1


def test_a_required_input_with_a_default_may_be_left_out(project, mcp):
    mcp.run_workflow(workflow="defaulted.yml")
    assert runs_of(project, "defaulted.yml") == 1


@pytest.mark.parametrize("name", ["tab.yml", "closed.yml"])
def test_yaml_that_the_server_accepts_runs(project, mcp, name):
    mcp.run_workflow(workflow=name)
    assert runs_of(project, name) == 1


@pytest.mark.parametrize(
    ("user", "given", "name"),
    [
        ("member", "ops/backup.yml", "ops/backup.yml"),
        ("owner", ".gitea/workflows/ops/deep/restore.yaml", "ops/deep/restore.yaml"),
    ],
)
def test_a_workflow_in_a_subfolder_runs(project, connect, user, given, name):
    connect(project, user).run_workflow(workflow=given)
    assert runs_of(project, name) == 1


@pytest.mark.needs("disable workflows")
@pytest.mark.parametrize("name", ["paused.yml", "ops/halted.yml"])
def test_a_disabled_workflow_is_said_to_be_so(project, mcp, name):
    error = mcp.fails("run_workflow", workflow=name)
    assert "disabled" in error and "Ask an owner" not in error
    assert runs_of(project, name) == 0
