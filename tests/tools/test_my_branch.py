"""The checkout's branch is found by what git knows of it, and not by its name alone."""

import shutil

import pytest
from histories import merge_pull
from steps import Pull, put, unique

from lab.project import eventually

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1\n"})
    return project


@pytest.fixture
def git(project, tmp_path, monkeypatch):
    """Runs git in a new clone, which is the working directory. It pushes with the owner's token."""
    folder = tmp_path / "checkout"
    project.gitea.run_git(tmp_path, "clone", "--quiet", project.remote, str(folder))
    monkeypatch.chdir(folder)
    return lambda *arguments: project.gitea.run_git(folder, *arguments).strip()


def commit(git):
    git("commit", "--quiet", "--allow-empty", "--message", unique("Work"))
    return git("rev-parse", "HEAD")


def test_a_colleagues_branch_of_the_same_name_is_not_mine(project, mcp, git):
    name = unique("fix-typo")
    put(project, {"hers": "1\n"}, new_branch=name)
    git("checkout", "-b", name)
    for _ in range(2):
        assert "has none of your commits" in mcp.fails("get_ci_status")
        assert "has none of your commits" in mcp.fails("create_pull_request", title="Mine")
        commit(git)
        git("fetch", "origin")


@slow
def test_the_branch_in_my_fork_is_mine(project, connect, git):
    name, mcp = unique("fix-typo"), connect(project, "owner")
    put(project, {"hers": "1\n"}, new_branch=name)
    fork = project.api("POST", "/forks", {"name": unique("fork")})["full_name"]
    git("remote", "add", "mine", project.remote.replace(project.name, fork))
    git("checkout", "-b", name)
    sha = commit(git)
    git("push", "--force", "--set-upstream", "mine", name)
    project.gitea.flush_queues()
    number = int(mcp.create_pull_request(title="Mine").partition("#")[2].split()[0])
    assert project.get(f"/pulls/{number}")["head"]["sha"] == sha
    mcp.update_pull_request(title="Still mine")
    assert project.get(f"/pulls/{number}")["title"] == "Still mine"
    assert f"#{number} ({sha[:10]})" in mcp.list_commits(ref=f"#{number}")


@slow
@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_branch_that_holds_my_commits_is_mine_without_tracking(project, mcp, git, is_renamed):
    git("checkout", "-b", name := unique("mine"))
    commit(git)
    git("push", "origin", f"{name}:{name}{'-2' * is_renamed}")
    name += "-2" * is_renamed
    eventually(lambda: project.has(f"/branches/{name}"))
    put(project, {"suggestion": "1\n"}, name)
    git("commit", "--quiet", "--allow-empty", "--amend", "--message", "Better")
    assert f" at {name} " in mcp.get_ci_status()


@slow
def test_the_branch_that_mine_began_from_is_not_mine(project, mcp, git):
    put(project, {"shared": "1\n"}, new_branch=(shared := unique("integration")))
    git("fetch", "origin")
    git("checkout", "-b", unique("mine"), f"origin/{shared}")
    commit(git)
    assert "Push it first" in mcp.fails("create_pull_request", title="Mine")


@slow
def test_other_worktrees_are_named_and_a_write_must_name_its_branch(mcp, git, tmp_path):
    git("worktree", "add", "-b", "agent", str(tmp_path / "agent"))
    assert "other worktrees are on agent" in mcp.get_ci_status()
    assert "Name the branch" in mcp.fails("create_pull_request", title="Mine")
    shutil.rmtree(tmp_path / "agent")
    assert "worktrees" not in mcp.get_ci_status()


@slow
@pytest.mark.skipif(not shutil.which("ssh"), reason="it needs ssh to read the settings")
@pytest.mark.parametrize("address", ["work:{}.git", "ssh://git@work/{}"])
def test_an_ssh_alias_is_resolved(project, connect, git, tmp_path, address):
    (file := tmp_path / "ssh settings").write_text("Host work\n  HostName 127.0.0.1\n", encoding="utf-8")
    git("remote", "set-url", "origin", address.format(project.name))
    mcp = connect(project, default_repo="")
    assert "there is no default" in mcp.fails("get_repo")
    git("config", "core.sshCommand", f'ssh -F "{file.as_posix()}"')
    assert mcp.get_ci_status().startswith(f"{project.name} at main")

    file.write_text(f'Match exec "git init {(tmp_path / "ran").as_posix()}"\n', encoding="utf-8")
    assert "there is no default" in mcp.fails("get_repo") and not (tmp_path / "ran").exists()


@slow
@pytest.mark.parametrize("local", [None, "review"])
def test_a_checkout_of_a_pull_requests_head_is_that_pull_request(project, mcp, git, local):
    pull = Pull(project)
    git("fetch", "origin")
    git("fetch", "origin", f"refs/pull/{pull.number}/head")
    git("checkout", *(["-b", local] if local else []), "FETCH_HEAD")
    assert mcp.get_pull_request().startswith(f"{project.name}#{pull.number} ")
    assert f"#{pull.number}, which is open" in mcp.fails("create_pull_request", title="Again")


@slow
@pytest.mark.parametrize("was_updated", [False, True])
def test_a_branch_that_was_merged_and_deleted_is_its_pull_request(project, mcp, git, was_updated):
    git("checkout", "-b", name := unique("done"))
    commit(git)
    git("push", "--set-upstream", "origin", name)
    eventually(lambda: project.has(f"/branches/{name}"))
    number = project.pull(name)
    if was_updated:
        put(project, {name: "1\n"}, name)
        project.gitea.flush_queues()
    merge_pull(project, number)
    project.api("DELETE", f"/branches/{name}")
    assert mcp.get_pull_request().startswith(f"{project.name}#{number} is merged")
    git("checkout", "-b", unique("next"))
    assert "Push it first" in mcp.fails("get_pull_request")


@slow
def test_commits_that_were_split_off_do_not_make_their_branch_mine(mcp, git):
    git("checkout", "-b", unique("feature"))
    commit(git)
    git("push", "origin", f"HEAD:refs/heads/{unique('hotfix')}")
    git("reset", "--hard", "origin/main")
    commit(git)
    assert "Push it first" in mcp.fails("get_ci_status")
    git("branch", upper := unique("upper"))
    git("push", "origin", upper)
    assert "Push it first" in mcp.fails("create_pull_request", title="Mine")
