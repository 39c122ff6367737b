import pytest
from histories import fetched, hide_git
from steps import create, edit, new_branch

from lab.project import eventually

SCRIPT = "#!/bin/sh\necho 1\n"


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"plain.sh": SCRIPT})
    return project


def modes(project, branch):
    listed = project.git("ls-tree", "-r", "--format=%(path) %(objectmode)", fetched(project, branch))
    return dict(line.split() for line in listed.splitlines())


def test_the_bit_is_set_kept_and_cleared_without_git(mcp, project, monkeypatch):
    hide_git(monkeypatch)
    branch = new_branch(project)

    def commit(*files):
        mcp.commit_files(message="M", branch=branch, files=files)
        return modes(project, branch)

    new, old = create("bin/new.sh", SCRIPT), {"action": "edit", "path": "plain.sh"}
    both = {"bin/new.sh": "100755", "plain.sh": "100755"}
    assert commit(new | {"executable": True}, old | {"executable": True}) == both
    assert commit(edit("plain.sh", "1", "2")) == both
    moved = {"action": "rename", "path": "bin/new.sh", "new_path": "moved.sh"}
    assert commit(moved, edit("plain.sh", "2", "3") | {"executable": False}) == {
        "moved.sh": "100755",
        "plain.sh": "100644",
    }
    assert (project.read("moved.sh", branch), project.read("plain.sh", branch)) == (
        SCRIPT.encode(),
        SCRIPT.replace("1", "3").encode(),
    )


def test_a_new_script_without_the_bit_is_remarked_on(mcp, project):
    branch = new_branch(project)
    assert "executable" in mcp.commit_files(message="M", branch=branch, files=[create("a.sh", SCRIPT)])
    assert "executable" not in mcp.commit_files(message="M", branch=branch, files=[create("a.txt")])


def test_a_first_commit_can_hold_an_executable(new_project, connect):
    project = new_project()
    files = [create("bin/run", SCRIPT) | {"executable": True}, create("README")]
    connect(project).commit_files(message="Start", branch="main", files=files)
    assert modes(project, "main") == {"README": "100644", "bin/run": "100755"}
    assert eventually(lambda: not project.get()["empty"])
