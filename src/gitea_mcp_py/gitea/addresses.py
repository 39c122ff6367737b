"""Parses repository names, git remotes and Gitea's web links."""

import re
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import quote_name

FULL_NAME = re.compile(r"(?!\.\.?/)[\w.-]{1,100}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)
SCP_STYLE = re.compile(r"(?:[^@/\s]+@)?(?P<host>[^@:/\s]+):(?!\d+/[^/]+/)(?P<path>.+)")
DEFAULT_PORTS = {"http": 80, "https": 443}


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
