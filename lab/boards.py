"""SIMULATED: the routes of Gitea 28's project boards, as its source has them. The cards are real issues."""

from dataclasses import dataclass
from urllib.parse import parse_qs

from lab.project import Project
from lab.proxy import Answer, Seen
from lab.simulated import Simulation


@dataclass
class Board:
    title: str
    columns: dict[str, list[int]]
    """The numbers of each column's issues, by its title."""
    is_owners: bool = False
    state: str = "open"


def play_boards(simulation: Simulation, project: Project, *boards: Board) -> None:
    """Answer for these boards, whose ids count from 1, as do those of each one's columns."""
    simulation.offer("GET", "/repos/{owner}/{repo}/projects")
    root = rf"/(repos/{project.name}|orgs/{project.name.partition('/')[0]})/projects"

    def cards(board: str, column: str) -> list[int]:
        return list(boards[int(board) - 1].columns.values())[int(column) - 1]

    def number_of(issue_id: str) -> int:
        return project.gitea.sql('SELECT "index" FROM issue WHERE id = ?', int(issue_id))[0][0]

    @simulation.answers("GET", root)
    def list_boards(seen: Seen, holder: str) -> Answer:
        here = [
            _describe(project, *one) for one in enumerate(boards, 1) if one[1].is_owners == holder.startswith("orgs")
        ]
        return _page_of(seen, here[::-1])

    @simulation.answers("GET", rf"{root}/(\d+)/columns")
    def list_columns(seen: Seen, _: str, board: str) -> Answer:
        return _page_of(
            seen, [{"id": at, "title": title} for at, title in enumerate(boards[int(board) - 1].columns, 1)]
        )

    @simulation.answers("GET", rf"{root}/(\d+)/columns/(\d+)/issues")
    def list_cards(seen: Seen, _: str, board: str, column: str) -> Answer:
        return _page_of(seen, [project.get(f"/issues/{number}") for number in cards(board, column)])

    @simulation.answers("POST", rf"{root}/(\d+)/columns/(\d+)/issues/(\d+)")
    def put_card(_seen: Seen, _: str, board: str, column: str, issue_id: str) -> Answer:
        number = number_of(issue_id)
        for other in boards[int(board) - 1].columns.values():
            other[:] = [card for card in other if card != number]
        cards(board, column).append(number)
        return Answer(201)

    @simulation.answers("DELETE", rf"{root}/(\d+)/columns/(\d+)/issues/(\d+)")
    def remove_card(_seen: Seen, _: str, board: str, column: str, issue_id: str) -> Answer:
        if number_of(issue_id) not in cards(board, column):
            return Answer(404)
        cards(board, column).remove(number_of(issue_id))
        return Answer(204)


def _page_of(seen: Seen, items: list[object]) -> Answer:
    query = parse_qs(seen.path.partition("?")[2])
    page, limit = int(query["page"][0]), int(query["limit"][0])
    answer = Answer.of(items[(page - 1) * limit : page * limit])
    return Answer(200, answer.body, {**answer.headers, "X-Total-Count": str(len(items))})


def _describe(project: Project, board_id: int, board: Board) -> dict[str, object]:
    states = [project.get(f"/issues/{number}")["state"] for column in board.columns.values() for number in column]
    counts = {f"num_{state}_issues": states.count(state) for state in ("open", "closed")}
    return {"id": board_id, "title": board.title, "state": board.state, **counts}
