"""What is too large is refused before it is fetched or made. The limits are lowered here; bench/limits.py has the real."""

from steps import edit, write_page

from gitea_mcp_py.git import merging, spool
from gitea_mcp_py.toolkit import content
from gitea_mcp_py.tools.files import planning
from gitea_mcp_py.tools.wiki import read


def commit(mcp, files):
    return mcp.fails("commit_files", message="Change", branch="main", files=files)


def test_files_that_a_commit_cannot_hold_are_not_fetched(project, proxied, proxy, monkeypatch):
    monkeypatch.setattr(planning, "LARGEST_READ", 2_500)
    head = project.push({f"{number}.txt": f"{number:.<1000}!" for number in range(10)})
    assert commit(proxied, [edit(f"{number}.txt", "!", "?") for number in range(10)]).startswith("TOO_LARGE")
    assert sum("/git/blobs/" in seen.path for seen in proxy.seen) == 2
    assert project.head() == head


def test_no_more_files_are_edited_once_a_commit_is_too_large(project, mcp, monkeypatch):
    edited, apply_edits = [], planning.apply_edits
    monkeypatch.setattr(planning, "LARGEST_COMMIT", 2_500)
    monkeypatch.setattr(planning, "apply_edits", lambda *given: edited.append(given) or apply_edits(*given))
    project.push({f"{number}.txt": "!" for number in range(10)})
    assert commit(mcp, [edit(f"{number}.txt", "!", "x" * 1_000) for number in range(10)]).startswith("TOO_LARGE")
    assert len(edited) == 3


def test_conflicts_are_limited_in_all(project, mcp, monkeypatch):
    project.push({"base.txt": "base\n"})
    for side in ("ours", "theirs"):
        project.push({f"{number}.txt": f"{side}\n" * 100 for number in range(3)}, branch=side)
    conflicts = {"number": project.pull("ours", base="theirs"), "conflicts": True}
    assert "in 3 files" in mcp.get_pull_request_diff(**conflicts)
    for limit, value in (("MAX_CONFLICT_BYTES", 3_000), ("MAX_CONFLICTS", 2)):
        with monkeypatch.context() as patch:
            patch.setattr(merging, limit, value)
            assert mcp.fails("get_pull_request_diff", **conflicts).startswith("TOO_LARGE")


def test_a_diff_of_too_many_files_and_the_blame_of_too_large_a_file_are_refused(project, mcp, monkeypatch):
    monkeypatch.setattr(spool, "MAX_FILES", 3)
    monkeypatch.setattr(content, "LARGEST_TEXT", 100)
    project.push({f"{number}.txt": "line\n" * 30 for number in range(6)})
    assert mcp.fails("get_commit", ref="main").startswith("TOO_LARGE")
    assert mcp.fails("blame", path="0.txt").startswith("TOO_LARGE")


def test_a_wiki_page_with_too_many_matches_says_so(project, mcp, monkeypatch):
    monkeypatch.setattr(read, "MAX_ROWS", 2)
    write_page(project, "Keys", "a key\n" * 5)
    assert mcp.rows("get_wiki_page", query="key") == [
        "Keys:1:a key",
        "Keys:2:a key",
        "Keys: over 2 lines match. Read the page for the rest.",
    ]


def test_only_a_text_that_is_stored_may_be_long(project, proxied, proxy):
    long, number = "a " * 50_000, project.issue()
    for tool, arguments in (
        ("search_code", {"pattern": long, "regex": True}),
        ("list_issues", {"query": long}),
        ("list_issues", {"labels": [long]}),
        ("list_issues", {"state": long}),
        ("get_repo", {"repo": f"{proxy.url}/{long}"}),
    ):
        assert proxied.fails(tool, **arguments).startswith("TOO_LARGE")
    assert not proxy.seen
    proxied.add_comment(number=number, body=long)
    assert project.get(f"/issues/{number}/comments")[0]["body"] == long
