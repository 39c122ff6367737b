"""A pasted link fills in the arguments that it names."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import SHA, Link, LinkKind, parse_link, parse_pipeline_link, path_on_site
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.names import get_release
from gitea_mcp_py.gitea.repository import FULL_SHA, Repo
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.gitea.woodpecker import repository_in_link
from gitea_mcp_py.output.words import clip, compact_json, quote_name
from gitea_mcp_py.server.arguments import LONGEST_VALUE
from gitea_mcp_py.toolkit.tool import Tool
from gitea_mcp_py.tools.issues.list_pages import filters_of_list_page

WEB_ADDRESS = re.compile(r"(?i)<?(https?://\S.*?)>?")
LIST_OF_REPOSITORIES = re.compile(r"[\w.-]+/[\w.-]+,.*")
WITHOUT_SCHEME = re.compile(r"([^/\s]+(?:/[^/\s]+){3,}/?)")


# These parts of a query change only how a page looks.
ONLY_FOR_DISPLAY = (
    "page",
    "style",
    "whitespace",
    "display",
    "show-outdated",
    "tab",
    "fuzzy",
    "archived_labels",
    "lang",
)


async def fill_from_link(gitea: Gitea, tool: Tool, given: Mapping[str, Any]) -> tuple[dict[str, Any], Link | None]:
    """Replace each pasted link with the arguments that it names. A run's link stays in `repo`, since none holds it."""
    arguments, link = dict(given), None
    addresses = {name: _link_in(name, given[name]) for name in tool.link_parameters if name in given}
    if "repo" not in tool.parameters or not any(addresses.values()):
        return arguments, None
    for name in filter(addresses.get, addresses):
        del arguments[name]
    for address in filter(None, addresses.values()):
        link = await _complete_link(gitea, await _parse_any_link(gitea, address))
        link = await _read_query(gitea, tool, link)
        if link.kind not in (LinkKind.REPOSITORY, *tool.links.kinds):
            raise _wrong_link_error(tool, link)
        for name, value in {"repo": link.repository, **link.values}.items():
            _fill_argument(arguments, tool, tool.links.renamed.get(name, name), value)
    if link and link.run:
        arguments["repo"] = link.address
    return arguments, link


def _link_in(name: str, value: object) -> str:
    """Return the link that an argument's value is, or ""."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, str) or len(value) > LONGEST_VALUE:
        return ""
    text = value.strip()
    may_lack_scheme = name == "repo" and not LIST_OF_REPOSITORIES.fullmatch(text)
    found = WEB_ADDRESS.fullmatch(text) or (WITHOUT_SCHEME.fullmatch(text) if may_lack_scheme else None)
    return found[1] if found else ""


async def _parse_any_link(gitea: Gitea, address: str) -> Link:
    """Parse a link to Gitea, or to a pipeline of Woodpecker."""
    site, pipeline = await site_of(gitea, address), parse_pipeline_link(address)
    # Woodpecker may be below Gitea's own address, but then no branch and file come before its part of the link.
    if not pipeline or (path_on_site(address, site) or "").partition("repos/")[0].count("/") > 2:
        return parse_link(address, site)
    name = await repository_in_link(gitea, address, pipeline)
    return Link(address, name, LinkKind.RUN, {"run": pipeline.number}, pipeline=pipeline)


async def _complete_link(gitea: Gitea, link: Link) -> Link:
    """Add the values that require a look at the repository, such as where a ref ends and a path starts."""
    repo, values, kind = Repo(gitea, link.repository), dict(link.values), link.kind
    if kind is LinkKind.PATH:
        ref, path = await _split_ref_and_path(repo, values.pop("ref_kind", ""), values.pop("ref_and_path"))
        values |= {"ref": ref, "path": path} if path else {"ref": ref}
        kind = kind if path else LinkKind.REF
    elif ".." not in values.get("range", ".."):  # Forgejo's page of the changes up to one commit
        values["range"] = f"..{values['range']}"
    elif values.pop("two_dots", ""):
        gitea.journal.remark("The link compares with two dots. This shows only head's own changes, as three dots do.")
    elif kind is LinkKind.COMPARISON and "base" not in values:
        values["base"] = (await repo.info()).default_base
    elif kind is LinkKind.RELEASE:
        tag = (await get_release(repo, "latest")).tag_name if values["tag"] == "latest" else values["tag"]
        values |= {"tag": tag, "ref": f"refs/tags/{tag}"}
    return replace(link, kind=kind, values=values)


async def _read_query(gitea: Gitea, tool: Tool, link: Link) -> Link:
    """Turn the query of a link to a list into filters. Any other query that matters is named in a remark."""
    query = {name: value for name, value in link.query.items() if name not in ONLY_FOR_DISPLAY and value != "0"}
    if link.query.get("labels") == "0":
        query["labels"] = "0"
    if link.kind in (LinkKind.ISSUE_LIST, LinkKind.PULL_LIST):
        if milestone := link.values.get("milestone_id"):
            query["milestone"] = milestone
        if link.kind in tool.links.kinds and "state" in tool.parameters:
            filters = await filters_of_list_page(Repo(gitea, link.repository), query)
            if unknown := sorted(filters.keys() - tool.parameters.keys()):
                raise Failure(Code.INVALID, f"{tool.name} cannot apply the link's {', '.join(unknown)}. Take that out.")
            return replace(link, values=filters)
        link = replace(link, kind=LinkKind.REPOSITORY, values={})
    if query:
        gitea.journal.remark(f"This part of the link was not applied: {quote_name(urlencode(query))}.")
    return link


async def _split_ref_and_path(repo: Repo, ref_kind: str, ref_and_path: str) -> tuple[str, str]:
    """Split "ref/path". A ref may contain slashes, so the existing refs decide where the path starts."""
    first, _, rest = ref_and_path.partition("/")
    if ref_kind == "commit" or FULL_SHA.fullmatch(first):
        return first, rest
    for space in {"branch": ["heads"], "tag": ["tags"]}.get(ref_kind, ["heads", "tags"]):
        for ref in await repo.refs(f"{space}/{first}"):
            name = ref.removeprefix(f"refs/{space}/")
            if f"{ref_and_path}/".startswith(f"{name}/"):
                return name if space == "heads" else ref, ref_and_path[len(name) + 1 :]
    raise await repo.unknown_ref_error(ref_kind or "branch or tag", first, repo.api / "git" / "refs")


def _fill_argument(arguments: dict[str, Any], tool: Tool, name: str, value: Any) -> None:
    """Set an argument from a link, or raise if it was given another value. A value that the tool lacks is ignored."""
    if name not in tool.parameters:
        return
    given = arguments.get(name)
    if given in (None, "", [], 0):
        arguments[name] = value
    elif not _agrees(name, given, value):
        raise Failure(
            Code.INVALID,
            f"The link names the {name} {quote_name(str(value))}, but {name} is {clip(compact_json(given), 200)}. "
            "Give the link alone, or repo as owner/name with the other arguments.",
        )


def _agrees(name: str, given: object, value: object) -> bool:
    """Return whether an argument and a link's value name the same thing, however each is spelt."""

    def plain(text: object) -> str:
        return re.sub(r"^refs/(heads|tags)/|^#|^\./|\.git$", "", str(text).strip()).strip("/")

    ours, theirs = (plain(one[0] if isinstance(one, list) and len(one) == 1 else one) for one in (value, given))
    if name == "repo":
        return theirs.lower() in (ours.lower(), ours.lower().partition("/")[2])
    is_sha = re.fullmatch(SHA, ours) and re.fullmatch(SHA, theirs)
    return ours == theirs or bool(is_sha and (ours.startswith(theirs) or theirs.startswith(ours)))


def _wrong_link_error(tool: Tool, link: Link) -> Failure:
    thing, reader = link.kind.value
    address = re.sub(r"(?<=://)[^/]*@", "", link.address)
    arguments = {LinkKind.ATTACHMENT: {"url": address}, LinkKind.OTHER: {"query": "…"}}.get(
        link.kind, {"repo": address}
    )
    return Failure(
        Code.INVALID,
        f"That link points to {thing}, which {tool.name} does not accept. Call {reader} {compact_json(arguments)}, "
        f"or give {tool.name} the repo {link.repository}.",
    )
