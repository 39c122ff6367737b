"""The values that a part of a resource's address can take."""

from collections.abc import Iterable, Mapping

from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Branch, Issue, Repository, Tag
from gitea_mcp_py.gitea.trees import clean_path, list_folder
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.tools.wiki.pages import wiki_pages

LOOKED_AT = 200
MOST_OFFERED = 100


async def choices(call: Call, name: str, typed: str, known: Mapping[str, str]) -> list[str]:
    values = dict.fromkeys(await _values(call, name, typed, known))
    return [value for value in values if value.casefold().startswith(typed.casefold())][:MOST_OFFERED]


async def _values(call: Call, name: str, typed: str, known: Mapping[str, str]) -> Iterable[str]:
    gitea, owner = call.gitea, known.get("owner", "")
    if name in ("owner", "repo"):
        route = (API / "repos" / "search").where(q=(name == "repo" and typed) or None, sort="updated", order="desc")
        names = [found.full_name.split("/") for found in (await gitea.batch(Repository, route, count=LOOKED_AT)).items]
        if name == "owner":
            return (found_owner for found_owner, _ in names)
        return (repo for found_owner, repo in names if owner.lower() in ("", found_owner.lower()))

    repo = await call.repo(f"{owner}/{known.get('repo', '')}")
    if name == "path":
        folder = clean_path(typed.rpartition("/")[0])
        entries = await list_folder(repo, (await repo.resolve(known.get("ref", ""))).sha, folder) or ()
        return (f"{folder}/{entry.path}".lstrip("/") + "/" * (entry.kind == "folder") for entry in entries)
    if name == "ref":
        branches, tags = await together(
            gitea.batch(Branch, repo.api / "branches", count=LOOKED_AT),
            gitea.batch(Tag, repo.api / "tags", count=LOOKED_AT),
        )
        return [branch.name for branch in branches.items] + [tag.name for tag in tags.items]
    if name == "title":
        return (page.title for page in await wiki_pages(repo))
    route = (repo.api / "issues").where(type="pulls" if name == "pull" else "issues")
    return (str(issue.number) for issue in (await gitea.batch(Issue, route, count=LOOKED_AT)).items)
