import re
import subprocess
from collections import Counter

import pytest
from histories import TEXT, branch_with, commit_as, git_requests, hide_git, with_line
from inline_snapshot import snapshot
from samples import PNG


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    steps = [
        ("Ann Lee", {"old.py": TEXT, "logo.png": PNG, "é [1].txt": "1\r\n"}, "Start"),
        ("Bob", {"old.py": with_line(2, "retry(3)")}, "Add a retry\n\nThe Gateway times out.\nSee a.b* too."),
        ("Zoë", {"old.py": None, "src/new.py": with_line(2, "retry(3)")}, "Move the café"),
        ("Member", {"src/new.py": TEXT, "é [1].txt": "2\r\n"}, "Drop the retry"),
        ("A. Lee", {"src/other.py": "1\n", ".mailmap": "Ann Lee <ann@example.com> <a.@example.com>\n"}, "Add --all"),
    ]
    for month, (author, files, message) in enumerate(steps, 1):
        commit_as(project, author, files, message, f"2024-{month:02}-10")
    project.git("checkout", "-b", "side", "main~1")
    commit_as(project, "Bob", {"logo.png": PNG + b"\0"}, "Redraw", "2024-06-10")
    project.git("checkout", "main")
    project.git("merge", "side", "-m", "Merge side")
    project.git("checkout", "-b", "open/work")
    commit_as(project, "Bob", {"src/new.py": with_line(9, "retry(3)")}, "Bring the retry back", "2024-07-10")
    project.git("checkout", "main")
    project.publish()
    return project


def shas(mcp, **arguments):
    return [row[:10] for row in mcp.rows("list_commits", **arguments) if re.match(r"[0-9a-f]{10} ", row)]


def log(project, *options):
    return project.git("--literal-pathspecs", "log", "--format=%h", "--abbrev=10", *options).split()


def test_searches_agree_with_git(mcp, project):
    cases = [
        ({"query": "RETRY"}, ["-i", "--grep=retry", "main"]),
        ({"query": "gateway retry"}, ["-i", "--all-match", "--grep=retry", "--grep=gateway", "main"]),
        ({"query": "a.b*"}, ["-F", "--grep=a.b*", "main"]),
        ({"query": "CAFÉ"}, ["--grep=café", "main"]),
        ({"query": "--all"}, ["--grep=--all", "main"]),
        ({"author": "ann lee"}, ["--author=Ann Lee", "main"]),
        ({"author": "ZOË"}, ["--author=Zoë", "main"]),
        ({"author": "@me"}, ["--author=member@example.com", "main"]),
        ({"changed": "retry(3)"}, ["-Sretry(3)", "main"]),
        ({"changed": "retry(3)", "ref": "*"}, ["-Sretry(3)", "--branches"]),
        ({"changed": "retry(3)", "path": "src/new.py"}, ["-Sretry(3)", "--follow", "main", "--", "src/new.py"]),
        ({"ref": "*"}, ["--branches"]),
        ({"since": "2024-02-01", "until": "2024-04-10"}, ["--since=2024-02-01", "--until=2024-04-11", "main"]),
        ({"path": "src/new.py"}, ["--follow", "main", "--", "src/new.py"]),
        ({"path": "src"}, ["main", "--", "src"]),
        ({"path": "é [1].txt"}, ["main", "--", "é [1].txt"]),
        ({"path": "logo.png"}, ["main", "--", "logo.png"]),
        ({"path": "old.py"}, ["main", "--", "old.py"]),
    ]
    for arguments, options in cases:
        assert shas(mcp, **arguments) == log(project, *options) != [], arguments


def test_a_filter_does_not_lose_the_trail_at_a_rename(mcp, project):
    before_the_move = log(project, "--grep=Add a retry", "main")
    assert shas(mcp, path="src/new.py", author="Bob") == before_the_move
    assert shas(mcp, path="src/new.py", query="gateway") == before_the_move
    assert shas(mcp, path="src/new.py", since="2024-02-01", until="2024-02-28") == before_the_move


def test_a_match_shows_its_line_and_its_branch(mcp, steady):
    assert steady(mcp.list_commits(query="gateway")) == snapshot("""\
Commits of acme/app main (sha): 1
sha 2024-02-10 Bob: Add a retry
  > The Gateway times out.\
""")
    assert mcp.rows("list_commits", query="back", ref="*")[0].endswith("Bring the retry back (found on open/work)")


def test_counts_agree_with_git(mcp, project):
    def counted(**arguments):
        return {row.split(" ", 1)[1]: int(row.split()[0]) for row in mcp.rows("list_commits", **arguments)}

    assert counted(count_by="author") == Counter(project.git("log", "--format=%aN", "main").splitlines())
    files = project.git("log", "--format=", "--name-only", "main").splitlines()
    assert counted(count_by="file") == Counter(files)
    assert counted(count_by="author", path="src") == {"Ann Lee": 1, "Member": 1, "Zoë": 1}


def test_pages_and_batches_give_each_commit_once(mcp, project, monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.tools.history.commits.BATCH_SIZE", 3)
    assert shas(mcp, ref="*", limit=2) == log(project, "--branches")
    assert shas(mcp, path="src/new.py", limit=1) == log(project, "--follow", "main", "--", "src/new.py")


def test_all_branches_are_as_they_are_now(mcp, project):
    [first] = branch_with(project, "moving", {"a": "needle\n"})
    assert shas(mcp, ref="*", changed="needle") == [first[:10]]
    [forced] = branch_with(project, "moving", {"b": "needle\n"})
    assert shas(mcp, ref="*", changed="needle") == [forced[:10]]
    project.git("checkout", "main")
    project.git("branch", "-D", "moving")
    project.git("push", project.remote, ":moving")
    [nested] = branch_with(project, "moving/on", {"c": "needle\n"})
    assert shas(mcp, ref="*", changed="needle") == [nested[:10]]


def test_a_second_search_fetches_nothing(proxied, proxy):
    proxied.list_commits(query="retry", ref="*")
    assert git_requests(proxy)
    proxy.seen.clear()
    proxied.list_commits(author="Bob", ref="*")
    assert not git_requests(proxy)


def test_without_git_a_files_history_ends_at_its_rename(mcp, project, monkeypatch):
    hide_git(monkeypatch)
    assert shas(mcp, path="src/new.py") == log(project, "main", "--", "src/new.py")
    assert "renames are not followed" in mcp.list_commits(path="src/new.py")


def test_the_first_commits_since_a_date_take_few_requests(new_project, connect, proxy):
    project = new_project()
    entry = "commit refs/heads/main\ncommitter A <a@example.com> {} +0000\ndata 1\nM\n"
    script = "".join(entry.format(1_700_000_000 + number) for number in range(1000))
    subprocess.run(["git", "fast-import", "--quiet"], input=script.encode(), cwd=project.clone, check=True)
    project.publish()
    first = connect(project, host=proxy.url).list_commits(since="2015-01-01", limit=10)
    assert re.findall(r"(?m)^[0-9a-f]{10}", first) == log(project, "-10", "main")
    assert len(proxy.seen) <= 8
