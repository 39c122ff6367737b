"""Parses repository names, git remotes and Gitea's web links."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, unquote_plus, urlsplit

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import quote_name

FULL_NAME = re.compile(r"(?!\.\.?/)[\w.-]{1,100}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)
SCP_STYLE = re.compile(r"(?:[^@/\s]+@)?(?P<host>[^@:/\s]+):(?!\d+/[^/]+/)(?P<path>.+)")
PIPELINE_PAGE = re.compile(r"/repos/(\d{1,15})/pipeline/(\d{1,15})(?:/(\d{1,6}))?(?:/[a-z-]*)?$")
DEFAULT_PORTS = {"http": 80, "https": 443}


class LinkKind(Enum):
    """What a link can point to. Each value is its name in messages, and the tool that reads it."""

    REPOSITORY = ("a repository", "get_repo")
    ISSUE = ("an issue", "get_issue")
    PULL = ("a pull request", "get_pull_request")
    ISSUE_LIST = ("a list of issues", "list_issues")
    PULL_LIST = ("a list of pull requests", "list_pull_requests")
    REF = ("a branch or tag", "list_commits")
    PATH = ("a file or folder", "get_file_contents")
    COMMIT = ("a commit", "get_commit")
    COMPARISON = ("a comparison", "compare_commits")
    BOARD = ("a board", "get_board")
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
    LinkKind.BOARD: ("board",),
    LinkKind.RELEASE: ("tag", "ref"),
    LinkKind.WIKI_PAGE: ("title",),
}
SHA = "[0-9a-fA-F]{7,64}"
ATTEMPT = r"(?:/attempts/(?P<attempt>\d{1,6}))?"
JOB_ATTEMPT = r"(?:/attempt/(?P<job_attempt>\d{1,6}))?"
VIEWS = "src|raw|media|render|rss|atom|blame|commits|blob|tree|_edit"
# The first that matches decides. A named group is a value that the link gives.
PAGES = (
    (LinkKind.COMMIT, rf"(?:commit|pulls/\d+/commits)/(?P<ref>{SHA})(?:\.diff|\.patch)?"),
    (LinkKind.ISSUE, r"issues/(?P<number>\d{1,15})"),
    (LinkKind.PULL, rf"pulls/(?P<number>\d{{1,15}})/files/(?P<range>{SHA}(?:\.\.{SHA})?)"),
    (LinkKind.PULL, r"pulls?/(?P<number>\d{1,15})(?:[./].*)?"),
    (LinkKind.PATH, rf"(?:{VIEWS})/(?:(?P<ref_kind>branch|tag|commit)/)?(?P<ref_and_path>.+)"),
    (LinkKind.ISSUE_LIST, r"issues|milestone/(?P<milestone_id>\d{1,15})"),
    (LinkKind.PULL_LIST, r"pulls"),
    (LinkKind.BOARD, r"projects/(?P<board>\d{1,15})(?:/.*)?"),
    (
        LinkKind.COMPARISON,
        r"(?:compare|pulls/new)/(?:(?P<base>.+?)(?:\.\.\.|(?P<two_dots>\.\.)))?(?P<head>(?!.*\.\.).+?)(?:\.diff|\.patch)?",
    ),
    (LinkKind.RUN, rf"actions/runs/(?P<run>\d{{1,15}}){ATTEMPT}(?:/jobs/(?P<job>\d{{1,15}}){JOB_ATTEMPT})?(?:/.*)?"),
    (LinkKind.RELEASE, r"releases/(?:(?:tag|edit)/|(?=latest$))(?P<tag>.+)"),
    (LinkKind.ATTACHMENT, r"(?:releases/download|attachments)/.+"),
    (LinkKind.WIKI_PAGE, r"wiki/(?!_pages$)(?P<title>.+)"),
    (LinkKind.REPOSITORY, r"[^/]*|(?:settings|activity|issues/new|releases/new|wiki/_pages)(?:/.*)?"),
)


class PipelineLink(NamedTuple):
    """The numbers in the address of one of Woodpecker's pages."""

    project: int
    number: int
    part: int
    """The workflow or the step, which are numbered together. 0 for the whole pipeline."""


@dataclass(frozen=True)
class Link:
    address: str
    repository: str
    kind: LinkKind
    values: Mapping[str, Any]
    query: Mapping[str, str] = field(default_factory=dict)
    pipeline: PipelineLink | None = None

    @property
    def run(self) -> str:
        """Return the run's number as it appears in web addresses."""
        return str(self.values.get("run", ""))

    @property
    def attempt(self) -> str:
        """Return the attempt that it names: of the run on Gitea, and of the job on Forgejo."""
        return str(self.values.get("attempt") or self.values.get("job_attempt", ""))

    @property
    def job(self) -> str:
        return str(self.values.get("job", ""))


class Address(NamedTuple):
    is_web: bool
    scheme: str
    hostname: str
    port: int | None
    path: str

    @property
    def site(self) -> str:
        """Return the most likely web address of the server that this remote is on."""
        host = f"[{self.hostname}]" if ":" in self.hostname else self.hostname
        if not self.is_web:
            return f"https://{host}"
        port = f":{self.port}" if self.port else ""
        return "/".join([f"{self.scheme}://{host}{port}", *self.path.strip("/").split("/")[:-2]])


def parse_remote(text: str) -> Address | None:
    """Split a web, HTTP or SSH address into its parts. Return None if it is none of these."""
    if "://" not in text and (scp := SCP_STYLE.fullmatch(text)):
        return Address(False, "ssh", scp["host"].lower(), None, "/" + scp["path"].lstrip("/"))
    try:
        url: SplitResult = urlsplit(text if "://" in text else f"https://{text}")
        port = None if url.port == DEFAULT_PORTS.get(url.scheme) else url.port
    except ValueError:
        return None
    return Address(url.scheme in DEFAULT_PORTS, url.scheme, url.hostname, port, url.path) if url.hostname else None


def path_on_site(address: str, site: str) -> str | None:
    """Return the part of `address` that follows the site's address, or None if it is on another site."""
    remote, own = parse_remote(address), parse_remote(site)
    if not remote or not own or remote.hostname != own.hostname:
        return None
    if not remote.is_web:  # SSH has a port of its own, and no sub-path
        return remote.path.lstrip("/")
    below = remote.path.startswith(own.path + "/")
    return remote.path[len(own.path) + 1 :] if below and remote.port == own.port else None


def repository_at(address: str, site: str) -> str | None:
    path = (path_on_site(address, site) or "").removeprefix("api/v1/repos/")
    name = "/".join(path.split("/")[:2]).removesuffix(".git")
    return name if FULL_NAME.fullmatch(name) else None


def split_api_path(written: str, site: str) -> tuple[str, str]:
    """Return the path below /api/v1 and the query, from a path or from a full URL on the site."""
    path, _, query = written.strip().partition("?")
    if re.match(r"(?i)[a-z]+://", path):
        below = path_on_site(path, site) if path.lower().startswith("http") else None
        if below is None or not re.match(r"(?i)/*api/+v1(/|$)", below):
            raise Failure(Code.INVALID, f"Only the API of {site} can be called. Give a path such as /repos/owner/name.")
        path = below
    return re.sub(r"(?i)^/*(api/+v1(/|$))?", "/", path, count=1), query


def repository_name(text: str, site: str) -> str:
    """Return `owner/name`, from that form or from any web or clone URL on the site."""
    plain = text.strip().strip("/").removesuffix(".git")
    if FULL_NAME.fullmatch(plain):
        return plain
    if name := repository_at(text.strip(), site):
        return name
    shown = re.sub(r"[^/]*@", "", text[:300])  # a clone URL may hold a password
    raise Failure(
        Code.INVALID, f"repo must be owner/name or a URL on {site}, not {quote_name(shown)}. search_repos finds names."
    )


def parse_link(address: str, site: str) -> Link:
    """Work out which repository and which kind of page a web link points to."""
    repository = repository_name(address, site)
    path = (path_on_site(address, site) or "").removeprefix("api/v1/repos/")
    below = "/".join(path.strip("/").split("/")[2:])
    for kind, pattern in PAGES:
        if found := re.fullmatch(pattern, below):
            written = {name: value for name, value in found.groupdict().items() if value}
            values = {name: (wiki_title if name == "title" else unquote)(value) for name, value in written.items()}
            located, _, fragment = address.partition("#")
            query = dict(parse_qsl(located.partition("?")[2]))
            return Link(address, repository, kind, values | _parse_fragment(fragment), query)
    return Link(address, repository, LinkKind.OTHER, {})


def parse_pipeline_link(address: str) -> PipelineLink | None:
    """Return the numbers in an address that has the form of Woodpecker's, whatever its host is."""
    found = PIPELINE_PAGE.search(re.split("[?#]", address)[0])
    return PipelineLink(int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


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
