"""Fetches from and pushes to Gitea over HTTP. Git gets the token only through its environment."""

import asyncio
import base64
import os
import re
import ssl
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.process import DAMAGE, DISK_FULL, Git, GitUnavailable, disk_full_error
from gitea_mcp_py.gitea.http.connection import Connection
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.proxies import PROXY_WANTS_LOGIN, proxy_for
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import RepositorySettings
from gitea_mcp_py.gitea.permit import Permit
from gitea_mcp_py.gitea.repository import Repo, read_only_error
from gitea_mcp_py.output.words import clip, decode, list_some

STALL_SECONDS = 60
RETRY_PAUSES = (0.2, 0.8)
TEMPORARY_ERROR = re.compile(
    r"returned error: (429|5\d\d)|HTTP (429|5\d\d)|RPC failed|early EOF|hung up|unexpected disconnect|Empty reply"
    r"|reset by peer|was reset|too slow|timed out|Failed to connect|Couldn't connect"
    r"|transfer closed|Recv failure|cannot lock ref"
    r"|expected flush|bytes of (body|length header)|Unable to create .*lock|invalid index-pack"
)
REFUSED = re.compile(
    r"returned error: (30\d|40[1-5])|Authentication failed|could not read Username|repository '.*' not found"
)


PROGRESS = re.compile(r"\d+% \(|^(Enumerating|Counting|Total|Cloning into) ")


class RefUpdate(NamedTuple):
    branch: str
    old: str
    """The commit that was read. "" if the branch must not exist yet."""
    new: str
    """Empty to delete the branch."""


@dataclass(frozen=True)
class Remote:
    repo: Repo
    name: str
    """The name in the repository's URL. Git follows no redirect, so after a rename it must be the new one."""

    @classmethod
    async def of(cls, repo: Repo, *, wiki: bool = False) -> Self:
        if repo.gitea.transport.connection.unix_socket:
            raise GitUnavailable(
                Code.UNSUPPORTED, "This needs git, which cannot use GITEA_UNIX_SOCKET. Set GITEA_HOST alone."
            )
        name = (await repo.info()).full_name
        return cls(repo, f"{name}.wiki" if wiki else name)

    @property
    def url(self) -> str:
        return f"{self.repo.gitea.site}/{self.name}.git"

    async def clone(self, git: Git) -> None:
        # If we are killed, the next line of progress meets a closed pipe, and that ends git too.
        await self._download(git, "clone", "--bare", "--progress", "--template=", "--", self.url, str(git.folder))

    async def fetch(self, git: Git, refspecs: Iterable[str]) -> None:
        options = ["--progress", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no"]
        await self._download(git, "fetch", *options, "--stdin", "--", self.url, stdin="\n".join(refspecs).encode())

    async def branches(self, git: Git) -> dict[str, str]:
        """Return the SHA of each branch, by its full name."""
        listed = await self._with_credentials(git).text("ls-remote", "--heads", "--", self.url)
        return {name: sha for sha, _, name in (line.partition("\t") for line in listed.splitlines())}

    async def head(self, git: Git) -> str:
        """Return the commit of the default branch, or "" if there is no such repository or it has no commit."""
        output = await self._with_credentials(git).run("ls-remote", "--", self.url, "HEAD", ok_statuses=None)
        return decode(output.stdout).partition("\t")[0]

    def push_request(self, branch: str) -> Request:
        """Return the request that stands for a push in the policy, the rules and the journal."""
        is_wiki = self.name.endswith(".wiki")  # Gitea allows no repository of such a name
        return Request("PUSH", self.repo.api / "wiki" if is_wiki else (self.repo.api / "branches").below(branch))

    async def push(self, git: Git, updates: Sequence[RefUpdate], permit: Permit) -> None:
        """Update all of the branches or none, and only if each is still at its old commit.

        Git repeats a push if its connection is reset. It cannot apply twice, but it is then refused as a CONFLICT.
        """
        transport = self.repo.gitea.transport
        request = self.push_request(updates[0].branch)
        transport.authorise(request, permit)
        # A lease is the one precondition that git has. Only a rebase gives a commit that does not descend from the old.
        leases = [f"--force-with-lease=refs/heads/{update.branch}:{update.old}" for update in updates]
        refspecs = [f"{update.new}:refs/heads/{update.branch}" for update in updates]
        transport.journal.unanswered_writes.append(request)
        output = await self._with_credentials(git).run(
            "push", "--porcelain", "--atomic", *leases, "--", self.url, *refspecs, ok_statuses=None
        )
        transport.journal.finished_writes += 1
        message = decode(output.stdout) + output.stderr
        is_rejected = re.search(r"\[(remote )?rejected\]", message) or REFUSED.search(message)
        if output.status and not is_rejected:
            raise Failure(
                Code.OUTCOME_UNKNOWN, f"The answer to the push was lost ({_last_error_lines(output.stderr)})."
            )
        transport.journal.unanswered_writes.remove(request)
        if output.status:
            raise await self._explain_rejection(message, updates)
        transport.journal.accepted_writes.append(request)

    async def _download(self, git: Git, *arguments: str, stdin: bytes = b"") -> None:
        """Run a clone or fetch, and try again after a temporary error."""
        for pause in (*RETRY_PAUSES, None):
            output = await self._with_credentials(git).run(*arguments, stdin=stdin, ok_statuses=None)
            if not output.status:
                return
            lines = re.split(r"[\r\n]+", output.stderr)
            message = "\n".join(line for line in lines if not PROGRESS.search(line.removeprefix("remote: ")))
            if DISK_FULL.search(message):
                raise disk_full_error(git.folder.parent)
            # A lock that is still there after all the pauses was left by a git that was killed.
            is_locked = "File exists" in message and pause is not None
            if arguments[0] == "fetch" and git.folder.name in message and DAMAGE.search(message) and not is_locked:
                raise await git.failure("fetch", message)  # it names a file of the clone
            if pause is None or not TEMPORARY_ERROR.search(message):
                break
            await asyncio.sleep(pause)
        is_local = not re.search(r"remote:? |unable to access 'http", message) and not TEMPORARY_ERROR.search(message)
        if is_local and not REFUSED.search(message) and arguments[0] == "fetch":
            raise await git.failure("fetch", message)
        raise await self._explain_fetch_error(message)

    async def _explain_fetch_error(self, message: str) -> GitUnavailable:
        if TEMPORARY_ERROR.search(message):
            return GitUnavailable(
                Code.UNREACHABLE, f"git could not fetch {self.name}: {_last_error_lines(message)}. Try again."
            )
        if re.search(r"(error:|response|code) 407", message):
            return GitUnavailable(Code.UNREACHABLE, PROXY_WANTS_LOGIN)
        if await is_http_git_disabled(self.repo):
            return GitUnavailable(
                Code.UNSUPPORTED, "This needs git over HTTP, which this Gitea has switched off (DISABLE_HTTP_GIT)."
            )
        return GitUnavailable(
            Code.FORBIDDEN if REFUSED.search(message) else Code.UNREACHABLE,
            f"git could not reach {self.name}: {_last_error_lines(message)}. Behind a proxy, "
            "let /owner/name.git through.",
        )

    async def _explain_rejection(self, message: str, updates: Sequence[RefUpdate]) -> Failure:
        """Return the error for a push that Gitea rejected."""
        branches = list_some([update.branch for update in updates], 5)
        if re.search(
            r"stale info|fetch first| \(non-fast-forward\)|failed to update ref|cannot lock ref|incorrect old", message
        ):
            return Failure(
                Code.CONFLICT, f"Someone pushed to {branches} meanwhile, so nothing was changed. Call again."
            )
        way_round = "Use a new_branch that no rule protects, then create_pull_request."
        if "unverified commit" in message:
            return Failure(
                Code.FORBIDDEN, f"{branches} accepts only signed commits, so nothing was changed. {way_round}"
            )
        if re.search(r"protected (branch|file)|is protected", message):
            return Failure(Code.FORBIDDEN, f"{branches} is protected, so nothing was changed. {way_round}")
        if not (info := await self.repo.info()).can_push:
            return read_only_error(info)
        # Gitea 1.27 reports an unsigned commit as an internal error.
        branch = await self.repo.find_branch(updates[0].branch) if "Internal Server Error" in message else None
        if branch and branch.protected:
            return Failure(
                Code.FORBIDDEN, f"{branches} probably accepts only signed commits, so nothing was changed. {way_round}"
            )
        refusal = f"Gitea refused the push, so nothing was changed: {_last_error_lines(message)}."
        if REFUSED.search(message):  # a proxy may let only the API through
            return GitUnavailable(Code.FORBIDDEN, f"{refusal} Check that the token has the scope write:repository.")
        return Failure(Code.FORBIDDEN, refusal)

    def _with_credentials(self, git: Git) -> Git:
        """Return a Git that has the token, the extra headers, and the settings for TLS and proxies."""
        transport = self.repo.gitea.transport
        connection = transport.connection
        headers = dict(connection.extra_headers)
        if transport.token:  # Gitea checks a token's scopes only where it comes as a password
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = "Basic " + base64.b64encode(f"git:{transport.token}".encode()).decode()
        return git.with_config(
            ("http.followRedirects", "false"),
            ("http.lowSpeedLimit", "1"),
            ("http.lowSpeedTime", str(int(max(connection.timeout, STALL_SECONDS)))),
            *(("http.extraHeader", f"{name}: {value}") for name, value in headers.items()),
            *_tls_config(connection),
            ("http.proxy", proxy_for(self.url)),
        )


async def is_http_git_disabled(repo: Repo) -> bool:
    settings = await repo.gitea.get_or_none(RepositorySettings, API / "settings" / "repository")
    return settings is not None and settings.http_git_disabled


def _tls_config(connection: Connection) -> list[tuple[str, str]]:
    """Return the git configuration that matches our TLS settings."""
    system = ssl.get_default_verify_paths()
    settings = {
        "http.sslVerify": "false" if connection.insecure else None,
        "http.sslCAInfo": connection.ca_cert or os.environ.get("SSL_CERT_FILE"),
        "http.sslCAPath": system.capath if connection.ca_cert else None,  # a private CA is trusted beside the system's
        "http.sslCert": connection.client_cert,
        "http.sslKey": connection.client_key,
    }
    if sys.platform == "win32":  # Schannel trusts the system's certificates, but cannot use PEM files
        settings["http.sslBackend"] = "openssl" if connection.ca_cert or connection.client_cert else "schannel"
    return [(key, str(value)) for key, value in settings.items() if value]


def _last_error_lines(message: str) -> str:
    lines = [re.sub(r"^(fatal|error|remote): *", "", line).strip() for line in message.splitlines()]
    useful = [line for line in lines if line and not line.startswith(("To ", "Done", "failed to push", "!"))]
    return clip("; ".join(useful[-3:]), 300).rstrip(".")
