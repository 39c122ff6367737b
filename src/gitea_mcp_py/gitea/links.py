"""What a web address on Gitea names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from urllib.parse import unquote, unquote_plus

from gitea_mcp_py.gitea.addresses import path_on_site, repository_name


class LinkKind(Enum):
    """What a link can point to. Each value is its name in messages, and the tool that reads it."""

    REPOSITORY = ("a repository", "get_repo")
    ISSUE = ("an issue", "get_issue")
    PULL = ("a pull request", "get_pull_request")
    REF = ("a branch or tag", "list_commits")
    PATH = ("a file or folder", "get_file_contents")
    COMMIT = ("a commit", "get_commit")
    COMPARISON = ("a comparison", "compare_commits")
    RUN = ("a run", "get_ci_status")
    RELEASE = ("a release", "list_releases")
    WIKI_PAGE = ("a wiki page", "get_wiki_page")
    ATTACHMENT = ("an attachment", "get_attachment")
    OTHER = ("a page that no tool shows", "search_api")


CODE_LINKS = (LinkKind.PATH, LinkKind.REF, LinkKind.COMMIT, LinkKind.RELEASE)
NUMBERED_LINKS = (LinkKind.ISSUE, LinkKind.PULL)
ARGUMENTS_BY_LINK_KIND = {
    LinkKind.ISSUE: ("number", "comment_id"),
    LinkKind.PULL: ("number", "comment_id"),
    LinkKind.REF: ("ref",),
    LinkKind.PATH: ("ref", "path"),
    LinkKind.COMMIT: ("ref",),
    LinkKind.COMPARISON: ("base", "head"),
    LinkKind.RELEASE: ("tag", "ref"),
    LinkKind.WIKI_PAGE: ("title",),
}
SHA = "[0-9a-fA-F]{7,64}"
ATTEMPT = r"(?:/attempts/(?P<attempt>\d{1,6}))?"
VIEWS = "src|raw|media|blame|commits|blob|tree|_edit"
# The first that matches decides. A named group is a value that the link gives.
PAGES = (
    (LinkKind.COMMIT, rf"(?:commit|pulls/\d+/commits)/(?P<ref>{SHA})(?:\.diff|\.patch)?"),
    (LinkKind.ISSUE, r"issues/(?P<number>\d{1,15})"),
    (LinkKind.PULL, r"pulls?/(?P<number>\d{1,15})(?:[./].*)?"),
    (LinkKind.PATH, rf"(?:{VIEWS})/(?:(?P<ref_kind>branch|tag|commit)/)?(?P<ref_and_path>.+)"),
    (LinkKind.COMPARISON, r"compare/(?:(?P<base>.+?)\.\.\.)?(?P<head>(?!.*\.\.).+)"),
    (LinkKind.RUN, rf"actions/runs/(?P<run>\d{{1,15}}){ATTEMPT}(?:/jobs/(?P<job>\d{{1,15}}))?(?:/.*)?"),
    (LinkKind.RELEASE, r"releases/(?:(?:tag|edit)/|(?=latest$))(?P<tag>.+)"),
    (LinkKind.ATTACHMENT, r"(?:releases/download|attachments)/.+"),
    (LinkKind.WIKI_PAGE, r"wiki/(?!_pages$)(?P<title>.+)"),
    (LinkKind.REPOSITORY, r"[^/]*|(?:settings|activity|issues/new|releases/new|wiki/_pages)(?:/.*)?"),
)


@dataclass(frozen=True)
class Link:
    address: str
    repository: str
    kind: LinkKind
    values: Mapping[str, str]

    @property
    def run(self) -> str:
        """Return the run's number as it appears in web addresses."""
        return self.values.get("run", "")

    @property
    def attempt(self) -> str:
        return self.values.get("attempt", "")

    @property
    def job(self) -> str:
        return self.values.get("job", "")


def parse_link(address: str, site: str) -> Link:
    repository = repository_name(address, site)
    path = (path_on_site(address, site) or "").removeprefix("api/v1/repos/")
    below = "/".join(path.strip("/").split("/")[2:])
    for kind, pattern in PAGES:
        if found := re.fullmatch(pattern, below):
            written = {name: value for name, value in found.groupdict().items() if value}
            values = {name: (wiki_title if name == "title" else unquote)(value) for name, value in written.items()}
            return Link(address, repository, kind, values | _parse_fragment(address.partition("#")[2]))
    return Link(address, repository, LinkKind.OTHER, {})


def _parse_fragment(fragment: str) -> dict[str, str]:
    if comment := re.fullmatch(r"issuecomment-(\d{1,15})", fragment):
        return {"comment_id": comment[1]}
    if lines := re.fullmatch(r"L(\d{1,9})(?:-L?(\d{1,9}))?", fragment):
        first, last = sorted((int(lines[1]), int(lines[2] or lines[1])))
        return {"start_line": str(first), "end_line": str(last)}
    return {}


def wiki_title(address: str) -> str:
    """Return the title in a page's address. A hyphen stands for a space, unless the address ends in `.-`."""
    if address.endswith(".-"):
        return unquote_plus(address.removesuffix(".-"))
    return unquote_plus(address.replace("-", " "))
