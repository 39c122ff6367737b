"""Threads whose lines have changed, replies in one call, and the model's own draft."""

import pytest
from steps import Pull


@pytest.fixture
def pull(project):
    project.push({"a": "1\n"})
    return Pull(project)


def test_each_open_thread_says_what_its_line_reads_now(pull, mcp):
    for line in (1, 2, 3):
        pull.remark(line, f"About {line}")
    pull.push({pull.file: "zero\nminus\none\n2\nthree\n"})
    lines = [line for line in mcp.get_pull_request(number=1).split("\n") if line.startswith("That line")]
    assert [line.removeprefix("That line is ") for line in lines] == [
        "unchanged, now line 3",
        "changed since, now 4: 2",
        "unchanged, now line 5",
    ]


def test_several_threads_are_answered_in_one_call(pull, mcp):
    first, second = pull.remark(1, "Why?"), pull.remark(3, "And this?")
    can_resolve = pull.project.gitea.can("resolve threads")
    replies = [
        {"comment_id": first, "body": "For speed.", "resolve": can_resolve},
        {"comment_id": second, "body": "Too."},
    ]
    assert "no comment 999" in mcp.fails(
        "review_pull_request", number=1, replies=[*replies, {"comment_id": 999, "body": "x"}]
    )
    astray = [{"path": pull.file, "line": 999, "body": "x"}]
    assert "no new line 999" in mcp.fails("review_pull_request", number=1, replies=replies, comments=astray)
    assert "For speed." not in mcp.get_pull_request(number=1)
    assert mcp.review_pull_request(number=1, replies=replies).startswith("2 of 2 done")
    stored = [one for review in pull.get("/reviews") for one in pull.get(f"/reviews/{review['id']}/comments")]
    assert {(one["position"], one["body"]) for one in stored} == {
        (1, "Why?"),
        (1, "For speed."),
        (3, "And this?"),
        (3, "Too."),
    }
    assert [one["id"] for one in stored if one["resolver"]] == ([first] if can_resolve else [])


def test_only_the_draft_that_was_saved_here_is_published(pull, mcp, connect):
    comments = [{"path": pull.file, "line": 2, "body": "A thought."}]
    mcp.review_pull_request(number=1, event="pending", body="So far.", comments=comments)
    assert "unpublished review" in connect(pull.project).fails(
        "review_pull_request", number=1, event="comment", body="x"
    )
    assert "with 1 line comment" in mcp.review_pull_request(number=1, event="request_changes")
    assert [(one["state"], one["body"], one["comments_count"]) for one in pull.get("/reviews")] == [
        ("REQUEST_CHANGES", "So far.", 1)
    ]
    mcp.review_pull_request(number=1, event="pending", body="More.")
    pull.remark(1, "My own, private.", user="member", event="PENDING")
    assert "unpublished review" in mcp.fails("review_pull_request", number=1, event="comment", body="x")


def test_a_bots_release_notes_are_cut(pull, mcp):
    notes = "Updates httpx.\n\n---\n\n" + "- A fix\n" * 300
    pull.api("PATCH", "", {"body": notes})
    assert notes in mcp.get_pull_request(number=1)
    pull.api("PATCH", "", {"body": f"{notes}<!--renovate-debug:e30=-->"})
    text = mcp.get_pull_request(number=1)
    assert "Updates httpx." in text and "A fix" not in text and "get_issue shows" in text
    assert notes in mcp.get_issue(number=1)


def test_a_link_to_a_range_shows_only_that(pull, mcp):
    first = pull.sha
    pull.push({"second": "2\n"})
    second = pull.sha
    pull.push({"third": "3\n"})
    text = mcp.get_pull_request_diff(repo=pull.project.link(f"/pulls/1/files/{first}..{second}"))
    assert [line for line in text.split("\n") if line.startswith("File")] == ["File second (added) +1 -0"]
