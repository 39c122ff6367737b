"""get_board, and the moving of cards. Gitea has an API for its project boards from version 28."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeVar

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Issue, Model, Project
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.choices import is_among, is_same_name, pick
from gitea_mcp_py.output.place import UNKNOWN_PLACE
from gitea_mcp_py.output.report import Row, as_rows
from gitea_mcp_py.output.words import join_parts, list_some, quote_name
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo, RepoOrEverywhere, Report, Takes, TextOrLink, tool
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard
from gitea_mcp_py.toolkit.writes import Change, Sent, Waiver
from gitea_mcp_py.tools.issues.rendering import issue_row

OWNER_PAGE = "-"
"""It stands in the place of a repository's name in the link to an owner's board."""


class Board(NamedTuple):
    project: Project
    route: Route
    holder: str
    """The repository or owner that it belongs to."""

    @property
    def id(self) -> int:
        return self.project.id

    @property
    def title(self) -> str:
        return self.project.title


class Column(Model):
    id: int
    title: str


Titled = TypeVar("Titled", Board, Column)


@tool(
    title="Read a board",
    toolset="project",
    replaces=["GET R/projects/**", "GET orgs/*/projects/**"],
    links=Takes(LinkKind.BOARD),
)
async def get_board(
    call: Call, repo: RepoOrEverywhere = "", board: Annotated[TextOrLink, Field(description="Default: list them")] = ""
) -> Report:
    """Read a project board: its columns and their open cards. update_issues moves cards."""
    many = await parse_wildcard(call.gitea, repo)
    here = None if many else await call.repo(repo)
    if here and here.name != OWNER_PAGE:
        where, boards = here.full_name, await _boards_for(here)
    else:
        where, here = (here.owner if here else many and many.owner) or await my_login(call.gitea), None
        boards = await _boards_of_owner(call.gitea, where)
    if not board.strip():
        rows = as_rows(*map(_board_line, boards))
        return Report(f"Boards of {where}: {len(rows)}", rows, is_list=True).with_source(UNKNOWN_PLACE)
    chosen = _pick("board", board, boards)
    columns = await call.gitea.get_all(Column, chosen.route / "columns")
    of_columns = await gather_all(_column_rows(call, chosen, column, here) for column in columns)
    rows = [row for of_column in of_columns for row in of_column] or as_rows("It has no column.")
    return Report(f"Board {_board_line(chosen)}", rows, is_list=True).with_source(UNKNOWN_PLACE)


def _board_line(board: Board) -> str:
    project = board.project
    counts = f"{project.num_open_issues} open and {project.num_closed_issues} closed cards"
    facts = join_parts(f"id {board.id}", f"of {board.holder}", "closed" if project.state == "closed" else "", counts)
    return f"{quote_name(board.title)} ({facts})"


async def _column_rows(call: Call, board: Board, column: Column, here: Repo | None) -> list[Row]:
    route = _cards_route(board, column)
    batch = await call.gitea.get_pages(Issue, route, count=LONGEST_LIST, seconds=call.step_seconds)
    cards = [issue_row(card, here) for card in batch.items if card.state == "open"]
    counts = join_parts(
        f"{len(cards)} open",
        f"{len(batch.items) - len(cards)} closed" if len(cards) < len(batch.items) else "",
        f"among its first {batch.seen}" if batch.next_page else "",
    )
    return [Row(f"Column {quote_name(column.title)}: {counts}"), *cards]


async def plan_card_move(repo: Repo, issue: Issue, board_name: str, column_name: str) -> Change[str]:
    """Plan to put an issue into a column. Without a column, plan to take it off the board."""
    board, columns = await _board_and_columns(repo, board_name)
    target = _pick("column", column_name, columns) if column_name else None

    async def column_of_card() -> Column | None:
        """Return the column that has the card. Gitea tells that only by listing each."""
        searched = [target] if target else columns
        lists = await gather_all(repo.gitea.get_all(Issue, _cards_route(board, column)) for column in searched)
        having = (column for column, cards in zip(searched, lists, strict=True) if issue.id in {c.id for c in cards})
        return next(having, None)

    def describe(column: Column | None) -> str:
        absent = "elsewhere" if target else f"not on {quote_name(board.title)}"
        return f"in column {quote_name(column.title)}" if column else absent

    async def read(_: Sent) -> str:
        return describe(await column_of_card())

    now = await column_of_card()
    column = target or now
    # The route takes the issue's id. Given its number, Gitea would move another card.
    requests = [Request("POST" if target else "DELETE", _cards_route(board, column) / issue.id)] if column else []
    return Change(
        what="the card",
        before=describe(now),
        requests=requests,
        read=read,
        expected={"card": describe(target)},
        fields=lambda place: {"card": place},
        waives=[Waiver.OWN_CHECKS],
    )


@cached
async def _board_and_columns(repo: Repo, name: str) -> tuple[Board, list[Column]]:
    boards = await _boards_for(repo)
    usable = [board for board in boards if board.project.state != "closed"]
    if not name.strip() and len(usable) != 1:
        titles = list_some([board.title for board in usable], 20) or "none"
        raise Failure(Code.INVALID, f"Give board. The open boards for {repo} are: {titles}.")
    board = _pick("board", name, boards) if name.strip() else usable[0]
    if board.project.state == "closed":
        raise Failure(Code.CONFLICT, f"The board {quote_name(board.title)} is closed, so its cards cannot be moved.")
    return board, await repo.gitea.get_all(Column, board.route / "columns")


async def _boards_for(repo: Repo) -> list[Board]:
    """Return the boards that a repository's issues can be on: its own, and those of its owner."""
    await _require_boards(repo.gitea)
    own, of_owner, _ = await gather(
        none_if_unreadable(_boards_at(repo.gitea, repo.api / "projects", repo.full_name)),
        none_if_unreadable(_boards_of_owner(repo.gitea, repo.owner)),
        repo.info(),
    )
    if own is None and of_owner is None:  # it raises with the cause
        return await _boards_at(repo.gitea, repo.api / "projects", repo.full_name)
    return [*(own or ()), *(of_owner or ())]


async def _boards_of_owner(gitea: Gitea, owner: str) -> list[Board]:
    """Return the boards of an organisation, or the user's own. Gitea does not open those of another user."""
    await _require_boards(gitea)
    is_me = is_same_name(owner, await none_if_unreadable(my_login(gitea)) or "")
    return await _boards_at(gitea, API / "user" / "projects" if is_me else API / "orgs" / owner / "projects", owner)


async def _boards_at(gitea: Gitea, route: Route, holder: str) -> list[Board]:
    return [Board(found, route / found.id, holder) for found in await gitea.get_all(Project, route.where(state="all"))]


async def _require_boards(gitea: Gitea) -> None:
    server = await server_of(gitea)
    if not server.can(Ability.PROJECTS):
        why = server.explain_missing(Ability.PROJECTS)
        raise Failure(Code.UNSUPPORTED, f"This server's API cannot manage projects. {why}")


def _cards_route(board: Board, column: Column) -> Route:
    return board.route / "columns" / column.id / "issues"


def _pick(kind: str, name: str, choices: Sequence[Titled]) -> Titled:
    """Return the board or column with this title, or else with this id. Titles need not be unique."""
    titles = [choice.title for choice in choices]
    by_id = {str(choice.id): choice for choice in choices}
    if name.strip() in by_id and not is_among(name, titles):
        return by_id[name.strip()]
    title = pick(kind, name, titles)
    first, *others = (choice for choice in choices if choice.title == title)
    if others:
        ids = ", ".join(str(choice.id) for choice in (first, *others))
        raise Failure(Code.INVALID, f"More than one {kind} is called {quote_name(title)}. Give its id: {ids}.")
    return first
