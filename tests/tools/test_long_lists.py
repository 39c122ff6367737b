"""A first page costs the same however long the list is, or it says why not. What is too long is refused early."""

import re

import pytest
from samples import b64

from gitea_mcp_py.gitea import client
from gitea_mcp_py.gitea.http import paging
from lab.bulk import many_files, push_bulk
from lab.project import eventually
from lab.proxy import running_proxy
from lab.seeding import add_comments, add_issues, add_labels

pytestmark = pytest.mark.slow

READ_WHOLE = "To filter or sort, this server read"


def requests_for(proxy, part):
    return [seen for seen in proxy.seen if part in seen.path]


def test_a_list_of_issues_is_read_whole_only_to_sort_it_and_then_says_so(project, proxied, proxy):
    add_issues(project, ((f"Issue {number}", "") for number in range(399)))
    assert READ_WHOLE not in proxied.list_issues(limit=10)
    assert len(requests_for(proxy, "/issues?")) == 1
    assert f"({READ_WHOLE} 400 entries of issues.)" in proxied.list_issues(limit=10, sort="oldest")


def test_a_long_feed_is_read_whole_but_no_further_back_than_needed(project, proxied, proxy):
    for number in range(130):
        project.issue(f"Issue {number}")
    eventually(lambda: sum("opened issue" in row for row in proxied.rows("list_activity")) == 130, 20)
    proxy.seen.clear()
    assert proxied.rows("list_activity", since="2099-01-01") == []
    assert len(requests_for(proxy, "/feeds")) == 1


def test_a_long_thread_says_that_its_timeline_was_read_whole(project, mcp):
    number = project.issue()
    add_comments(project, number, (f"Remark {count}" for count in range(249)))
    project.api("PATCH", f"/issues/{number}", {"state": "closed"})
    text = "\n".join(mcp.pages("get_issue", number=number))
    assert f"({READ_WHOLE} 251 entries of issues/1/timeline.)" in text
    assert len(re.findall("^Remark", text, re.MULTILINE)) == 249
    assert "Closed by @owner" in text


def test_every_file_is_listed_a_batch_at_a_time(project, proxied, proxy):
    files = many_files(7_000)
    push_bulk(project, "main", files)
    assert "7015 files and folders" in proxied.get_repository_tree()
    assert len(requests_for(proxy, "/git/trees/")) == 3
    assert sorted(row.partition(" ")[0] for row in proxied.rows("get_repository_tree")) == sorted(files)


def test_every_file_is_listed_once_from_small_pages(new_project, odd_gitea, connect, monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.tools.files.tree.ENTRIES_IN_A_BATCH", 10)
    project, files = new_project(odd_gitea), many_files(31)
    push_bulk(project, "main", files)
    assert sorted(row.partition(" ")[0] for row in connect(project).rows("get_repository_tree")) == sorted(files)


def test_a_page_of_a_long_wiki_opens_without_its_list(new_project, odd_gitea, connect):
    project = new_project(odd_gitea)
    titles = [*(f"Page {number}" for number in range(7)), "Z-ray", "Zoo & más", "Zoo keeping"]
    for title in titles:
        project.api("POST", "/wiki/new", {"title": title, "content_base64": b64(f"About {title}")})
    with running_proxy(odd_gitea.port) as proxy:
        mcp = connect(project, host=proxy.url)
        for title in titles[-3:]:
            assert f"About {title}" in mcp.get_wiki_page(title=title)
        assert len(requests_for(proxy, "/wiki/pages")) == 3
        assert "About Zoo keeping" in mcp.get_wiki_page(title="zoo KEEPING")
        assert "Zoo keeping" in mcp.fails("get_wiki_page", title="Zoo keping")


def test_a_list_that_is_too_long_is_refused_at_its_first_page(project, proxied, proxy):
    add_labels(project, paging.LONGEST_LIST + 1)
    assert proxied.fails("list_issues", labels=["first"]).startswith("TOO_LARGE")
    assert len(requests_for(proxy, f"{project.name}/labels")) == 1


@pytest.fixture
def little_room(monkeypatch):
    for module in (paging, client):
        monkeypatch.setattr(module, "LARGEST_LIST", 150_000)


def test_a_list_of_long_texts_is_looked_through_a_part_at_a_time(project, mcp, little_room):
    add_issues(project, ((f"Issue {number}", "x" * 1_000) for number in range(199)))
    pages = list(mcp.pages("list_issues", milestone="none"))
    assert "100 among the first 100 of 200 that were read" in pages[0]
    assert sorted(map(int, re.findall(r"^#(\d+)", "\n".join(pages), re.MULTILINE))) == list(range(1, 201))


def test_a_timeline_is_bounded_by_what_is_kept_of_it(project, mcp, little_room):
    number = project.issue()
    add_comments(project, number, ["x" * 2_000] * 100)
    assert mcp.fails("api_read", path=f"/repos/{project.name}/issues/{number}/timeline").startswith("TOO_LARGE")
    assert "open issue" in mcp.get_issue(number=number)
