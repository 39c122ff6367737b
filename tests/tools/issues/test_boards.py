"""SIMULATED: the boards of Gitea 28, played by a proxy in front of a real server. See lab/boards.py."""

import pytest
from inline_snapshot import snapshot

from lab.boards import Board, play_boards
from lab.proxy import Answer
from lab.simulated import simulating


@pytest.fixture
def newer(project, new_project):
    new_project().issue()  # so that no issue's id is its number
    for title in ("Plan", "Build", "Ship"):
        project.issue(title)
    with simulating(project.gitea) as simulation:
        yield simulation


def test_a_board_is_read_and_its_cards_are_moved_by_name(project, newer, connect):
    board = Board("Sprint", {"To do": [2], "Doing": [], "Done": [1]})
    play_boards(newer, project, board, Board("Old", {}, is_owners=True, state="closed"))
    project.api("PATCH", "/issues/1", {"state": "closed"})
    mcp = connect(project, host=newer.url)
    assert len(mcp.rows("get_board")) == 2 and len(mcp.rows("get_board", repo="acme/*")) == 1
    assert mcp.rows("update_issues", numbers=[2, 3], column=" doing") == snapshot(
        ['#2 open in column "Doing"', '#3 open in column "Doing"']
    )
    assert sorted(board.columns["Doing"]) == [2, 3] and not board.columns["To do"]
    mcp.update_issues(numbers=[3], clear=["column"])
    assert mcp.rows("get_board", repo=project.link("/projects/1").replace(project.gitea.host, newer.url)) == snapshot(
        ['Column "To do": 0 open', 'Column "Doing": 1 open', "#2: Build", 'Column "Done": 0 open, 1 closed']
    )
    assert "Doing" in mcp.fails("update_issues", numbers=[2], column="Doign")
    assert "is closed" in mcp.fails("update_issues", numbers=[2], board="old", column="Done")
    for method, path in (("POST", "columns/1/issues/2"), ("DELETE", "columns/2/issues/2"), ("POST", "issues/2/move")):
        assert "update_issues" in mcp.fails("api_write", method=method, path=f"/repos/{project.name}/projects/1/{path}")
    assert board.columns == {"To do": [], "Doing": [2], "Done": [1]}


def test_a_move_that_is_accepted_and_not_stored_fails(project, newer, connect):
    newer.answers("POST", r"/columns/\d+/issues/\d+")(lambda _: Answer(201))
    play_boards(newer, project, Board("Sprint", {"To do": [1], "Done": []}))
    mcp = connect(project, host=newer.url)
    assert "stored none" in mcp.fails("update_issues", numbers=[1], column="Done", comment="Moved.")
    assert project.get("/issues/1/comments") == []


def test_an_older_server_says_what_it_lacks(project, mcp):
    number = project.issue()
    for text in (mcp.fails("get_board"), mcp.fails("update_issues", numbers=[number], column="Done", state="closed")):
        assert "cannot manage projects. That needs Gitea 28" in text
    assert project.get("/issues/1")["state"] == "open"
