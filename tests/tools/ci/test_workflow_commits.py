"""What commit_files says about a workflow, compared with what the server does with it."""

import pytest
from steps import create, edit, put

from lab.project import eventually
from lab.runner import workflow

pytestmark = pytest.mark.exhaustive

JOB = "jobs:\n  a:\n    runs-on: lab\n    steps:\n      - run: make\n"
PATH = ".gitea/workflows/new.yaml"
REJECTED = {
    "indent": ("on: push\njobs:\n  a:\n    runs-on: x\n   steps: []\n", "Line 5"),
    "colon": ("on: push\njobs:\n  a:\n    steps:\n      - run: echo a: b\n", "Line 5"),
    "twice": ("on: push\njobs:\n  a:\n    runs-on: x\n    runs-on: y\n", 'Line 5: the key "runs-on" is there twice'),
    "jobs": ("on: push\njobs:\n  - a\n", "Line 3: jobs must hold"),
    "steps": ("on: push\njobs:\n  a:\n    steps:\n      run: make\n", "Line 5: steps must be a list"),
    "deep": ("[" * 150, "nested too deeply"),
    "env as a list": (f"on: push\nenv:\n  - A=1\n{JOB}", "Line 3: env must hold"),
    "with as a list": (f"on: push\n{JOB}        with:\n          - a: 1\n", "Line 8: with must hold"),
    "twice in env": (f"on: push\nenv:\n  A: 1\n  A: 2\n{JOB}", 'Line 4: the key "A" is there twice'),
    "twice in with": (f"on: push\n{JOB}        with: {{a: 1, a: 2}}\n", 'Line 7: the key "a" is there twice'),
    "list in with": (f"on: push\n{JOB}        with: {{a: [1]}}\n", 'Line 7: "a" must be text'),
    "run as a list": (f"on: push\n{JOB}      - run: [make]\n", "Line 7: run must be text"),
    "alias of nothing": (f"on: push\n{JOB}x: *a\n", "Line 7: found undefined alias"),
    "list as a key": (f"on: push\n{JOB}? [a]\n: 1\n", "Line 7: a key must be text"),
    "outputs as a list": (f"on: push\n{JOB}    outputs: [a]\n", "Line 7: outputs must hold"),
}
ALIAS = f"on:\n  pull_request:\n    paths: &all ['**']\n  push:\n    paths: *all\n{JOB}"
# The servers differ on these, or may come to.
UNSURE = {
    "alias": ALIAS,
    "alias in a filter's list": f"env: {{A: &all '**'}}\non:\n  push:\n    paths: [*all]\n{JOB}",
    "env of a job as a list": f"on: push\n{JOB}    env:\n      - A=1\n",
    "env of a step as a list": f"on: push\n{JOB}        env:\n          - A=1\n",
    "twice in the env of a job": f"on: push\n{JOB}    env: {{A: 1, A: 2}}\n",
    "expression as a switch": f"on: push\n{JOB}        continue-on-error: ${{{{ true }}}}\n",
    "map as a filter": f"on:\n  push: {{}}\n  release: {{types: {{a: b}}}}\n{JOB}",
}
ACCEPTED = {
    "saved on Windows": "\ufeffon:\tpush\r\n" + JOB.replace("\n", "\r\n"),
    "alias of a job": f"on: push\n{JOB.replace('a:', 'a: &a')}  b: *a\n",
    "merge key": f"on: push\nenv:\n  <<: {{A: 1}}\n  B: 2\n{JOB}",
    "second document": f"on: push\n{JOB}---\nmore: 1\n",
}
# PyYAML rejects each of these.
ONLY_GITEA_ACCEPTS = {
    "anchor defined twice": "x: &a 1\ny: &a 2\nz: *a\n",
    "anchor within itself": "x: &a [*a]\n",
    "mapping as a key": "    env:\n      A: {{ a }}\n",
    "deep": f"x: {'[' * 150}{']' * 150}\n",
    "escaped apostrophe": 'x: "it\\\'s"\n',
    "key without a value in braces": "x: {a:}\n",
    "tab before a comment": "# a\n\t# b\nx: 1\n",
    "brackets in a tag": "x: !a[0]\n",
    "second byte order mark": "\ufeffx: 1\n",
    "control character in a second document": "---\n" + "a: 1\n" * 900 + "\x01\n",
}


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1"})
    return project


def has_started(project, branch):
    project.gitea.flush_queues()
    return any(status["status"] == "pending" for status in project.get(f"/commits/{branch}/statuses"))


def commit(project, mcp, source):
    branch = project.unique("ci")
    files = [create(PATH, source), create("other.yaml", "[")]
    return branch, mcp.call("commit_files", message="Add", new_branch=branch, files=files)


@pytest.mark.parametrize(("source", "problem"), REJECTED.values(), ids=REJECTED)
def test_a_workflow_that_the_server_rejects_is_refused_with_its_line(project, mcp, source, problem):
    branch, result = commit(project, mcp, source)
    assert result.failed and problem in result.text
    assert not project.has(f"/branches/{branch}")

    put(project, {PATH: source}, new_branch=branch)
    assert not has_started(project, branch)


@pytest.mark.parametrize("source", ACCEPTED.values(), ids=ACCEPTED)
def test_a_sound_workflow_is_committed_without_a_remark(project, mcp, source):
    branch, result = commit(project, mcp, source)
    assert not result.failed and len(result.text.split("\n")) == 3, result.text
    assert project.read(PATH, branch).decode() == source
    assert has_started(project, branch)


@pytest.mark.parametrize("source", UNSURE.values(), ids=UNSURE)
@pytest.mark.lacks("use its own workflow parser")
def test_the_result_tells_whether_the_server_accepted_a_workflow(project, mcp, source, monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.tools.ci.workflow_commits.SECONDS_FOR_RUNS_TO_START", 3)
    branch, result = commit(project, mcp, source)
    if result.failed:
        put(project, {PATH: source}, new_branch=branch)
    is_said_to_run = not result.failed and "new.yaml" not in result.text.split("\n")[-1]
    assert is_said_to_run == has_started(project, branch), result.text


@pytest.mark.lacks("use its own workflow parser")
def test_an_alias_under_on_is_refused_with_its_line(project, mcp):
    assert "Line 5: an alias cannot be used under `on`" in commit(project, mcp, ALIAS)[1].text


def test_a_job_or_action_that_does_not_exist_is_remarked_on(project, mcp):
    source = workflow("a", on="workflow_dispatch") + "      - uses: ./.gitea/actions/nope\n    needs: ghost\n"
    _, result = commit(project, mcp, source)
    assert not result.failed
    assert result.text.split("\n")[-2:] == [
        "new.yaml needs a job that it does not define: ghost.",
        "new.yaml uses what this commit does not have: ./.gitea/actions/nope.",
    ]


@pytest.mark.parametrize("end", ONLY_GITEA_ACCEPTS.values(), ids=ONLY_GITEA_ACCEPTS)
@pytest.mark.lacks("use its own workflow parser")
def test_a_workflow_that_only_our_parser_rejects_is_committed_and_runs(project, mcp, end):
    branch, result = commit(project, mcp, f"on: push\n{JOB}{end}")
    assert not result.failed, result.text
    eventually(lambda: has_started(project, branch))


BROKEN = create(".github/workflows/broken.yml", "[")
NOTE = ".gitea/workflows/notes/README"


@pytest.mark.parametrize(
    ("before", "also", "is_refused"),
    [
        ("b", [], True),
        (NOTE, [], False),
        ("b", [create(NOTE, "")], False),
        ("b", [{"action": "rename", "path": "b", "new_path": NOTE}], False),
        (NOTE, [{"action": "delete", "path": ".gitea"}], True),
        (NOTE, [{"action": "rename", "path": NOTE, "new_path": "b"}], True),
    ],
)
def test_a_broken_workflow_is_refused_only_in_the_folder_that_the_server_will_read(
    project, mcp, before, also, is_refused
):
    branch = project.unique("ci")
    put(project, {before: "text"}, new_branch=branch)
    result = mcp.call("commit_files", message="Add", branch=branch, files=[BROKEN, *also])
    assert ("could not parse" in result.text) == is_refused, result.text
    assert project.has(f"/raw/{BROKEN['path']}?ref={branch}") != is_refused


@pytest.mark.lacks("use its own workflow parser")
def test_gitea_ignores_the_folder_of_forgejo(project, mcp):
    branch, files = project.unique("ci"), [create(".forgejo/workflows/a.yml", "[")]
    mcp.commit_files(message="Add", new_branch=branch, files=files)
    assert project.read(files[0]["path"], branch) == b"["
    assert "could not parse" in mcp.fails("commit_files", message="Add", branch=branch, files=[BROKEN])


def test_an_old_mistake_does_not_block_an_edit_but_a_new_one_does(project, mcp):
    branch, source = project.unique("ci"), REJECTED["indent"][0]
    put(project, {PATH: source}, new_branch=branch)
    mcp.commit_files(message="Name", branch=branch, files=[edit(PATH, "on: push", "name: CI\non: push")])
    assert project.read(PATH, branch).decode() == f"name: CI\n{source}"
    assert "Line 1" in mcp.fails("commit_files", message="Name", branch=branch, files=[edit(PATH, "CI", "a: b")])
