"""Reads the filters in the address of one of Gitea's pages that list issues or pull requests."""

from collections.abc import Mapping

from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import User
from gitea_mcp_py.gitea.names import ME, labels_of, milestones_of
from gitea_mcp_py.toolkit import Code, Failure, Repo

NONE = "-1"
SORTS = {"oldest": "oldest", "recentupdate": "updated", "mostcomment": "comments", "nearduedate": "due"}
VIEWS: dict[str, dict[str, object]] = {
    "all": {},
    "assigned": {"assignee": ME},
    "created_by": {"author": ME},
    "mentioned": {"mentioned": ME},
    "review_requested": {"review_requested": True},
}


async def filters_of_list_page(repo: Repo, query: Mapping[str, str]) -> dict[str, object]:
    """Return the arguments that list what the page does. A filter that has no argument keeps the page's own name."""
    filters: dict[str, object] = {}
    for name, value in query.items():
        if name == "type" and value in VIEWS:
            filters |= VIEWS[value]
        elif name == "sort" and value in SORTS:
            filters["sort"] = SORTS[value]
        elif name == "labels":
            filters |= await _label_filter(repo, value)
        elif name in ("milestone", "assignee", "poster"):
            filters["author" if name == "poster" else name] = await _name_of(repo, name, value)
        elif name in ("q", "state"):
            filters["query" if name == "q" else name] = value
        elif (name, value) not in (("sort", "latest"), ("sort", "newest"), ("sort", "relevance")):
            filters[f"{name}={value}"] = value
    return filters


async def _label_filter(repo: Repo, ids: str) -> dict[str, object]:
    if ids == "0":
        return {"labels": ["none"]}
    if "-" in ids:
        return {"excluded labels": ids}
    names = {str(label.id): label.name for label in (await labels_of(repo)).all}
    return {"labels": [_look_up("label", label_id, names) for label_id in ids.split(",") if label_id]}


async def _name_of(repo: Repo, kind: str, value: str) -> str:
    """Return the name of the milestone or user that a page's address gives by its id."""
    if value in (NONE, "(none)"):
        return "none"
    if kind == "milestone":
        return _look_up(kind, value, {str(found.id): found.title for found in await milestones_of(repo)})
    if not value.isdecimal():
        return value
    users = await repo.gitea.get_pages(User, (API / "users" / "search").where(uid=value), count=1)
    return _look_up(kind, value, {str(user.id): user.login for user in users.items})


def _look_up(kind: str, number: str, names: Mapping[str, str]) -> str:
    if number not in names:
        raise Failure(Code.NOT_FOUND, f"The link filters by the {kind} with the id {number}, and there is none.")
    return names[number]
