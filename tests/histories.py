"""Histories for the tools that run git, and git's own view of what Gitea then holds."""

import re
import shutil
import sys

import pytest
from samples import numbered

from lab.project import eventually

TEXT = numbered(30)
needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for git is a shell script")


def with_line(number, line, text=TEXT):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[: number - 1], f"{line}\n", *lines[number:]])


def commit_as(project, author, files, message="Change files", date="2024-01-01"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", f"{date}T12:00:00Z")
        project.commit(files, message)
        person = f"{author} <{author.split()[0].lower()}@example.com>"
        project.git("commit", "--amend", "--no-edit", "--allow-empty", f"--author={person}", f"--date={date}T12:00:00Z")
    return project.git("rev-parse", "HEAD").strip()


def branch_with(project, branch, *changes, start="main"):
    """A commit for each change, on a branch that starts anew. It pushes only that branch, and gives the SHAs."""
    project.git("checkout", "--quiet", "-B", branch, start)
    shas = [project.commit(files, f"Step {number} of {branch}") for number, files in enumerate(changes, 1)]
    project.git("push", "--quiet", "--force", project.remote, branch)
    return shas


def fetched(project, branch):
    """The SHA that Gitea has for the branch, which the clone then holds too."""
    project.git("fetch", "--quiet", project.remote, f"refs/heads/{branch}")
    return project.git("rev-parse", "FETCH_HEAD").strip()


def remote_branches(project):
    listed = project.git("ls-remote", "--heads", project.remote)
    return {name: sha for sha, name in re.findall(r"(\w+)\trefs/heads/(.+)", listed)}


def tree_of(project, commit):
    return project.git("ls-tree", "-r", commit)


def merge_pull(project, number, style="merge"):
    route = f"/repos/{project.name}/pulls/{number}/merge"
    eventually(lambda: project.gitea.request("POST", route, {"Do": style}).is_success)


def await_head(project, number, sha):
    eventually(lambda: project.get(f"/git/refs/pull/{number}/head")[0]["object"]["sha"] == sha)


def hide_git(monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.git.process.find_git", lambda _path: None)


def wrap_git(monkeypatch, folder, script):
    """The product's git runs this shell script first."""
    program = folder / "git"
    program.write_text(f'#!/bin/sh\n{script}\nexec "{shutil.which("git")}" "$@"\n', encoding="utf-8")
    program.chmod(0o755)
    monkeypatch.setattr("gitea_mcp_py.git.process.find_git", lambda _path: str(program))


def git_requests(proxy):
    return [seen for seen in proxy.seen if ".git/" in seen.path]
