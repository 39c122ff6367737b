"""Which scopes a token has, and which of those that the tools need it lacks."""

import re

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.names import describe_own_token
from gitea_mcp_py.output.words import join_parts

# Before 1.27, Gitea tells a token's scopes only when it refuses a request for a missing one. Forgejo names only that
# one, and lists organisations for any token, so the probe asks for the labels of one that does not exist.
SCOPE_PROBES = {
    "user": "user",
    "organization": "orgs/-/labels",
    "notification": "notifications/new",
    "admin": "admin/cron",
    "repository": "repos/search",
    "issue": "repos/issues/search",
}
SCOPE_USES = {
    "repository": "code, pull requests, CI, releases and the wiki",
    "issue": "issues and comments",
    "user": "your own name",
    "organization": "an organisation's labels",
    "notification": "notifications",
}


async def describe_scopes(gitea: Gitea, *, read_only: bool) -> str:
    if not gitea.transport.token:
        return "none, without a token"
    if token := await describe_own_token(gitea):
        return _describe_missing_scopes(token.scopes, read_only=read_only)
    lacking = []
    for area, probe in SCOPE_PROBES.items():
        try:
            await gitea.get(object, API.below(probe).where(limit=1))
        except ApiError as error:
            if listed := re.search(r"token scope=(\S*)", error.detail):
                return _describe_missing_scopes(listed[1].split(","), read_only=read_only)
            if error.code is Code.SCOPE and area in SCOPE_USES:
                lacking.append(area)
    if not lacking:
        return "it may read all that the tools need; the server does not tell whether it may write"
    readable = [f"read:{area}" for area in SCOPE_USES if area not in lacking]
    return f"{_describe_missing_scopes(readable, read_only=True)}; the server does not tell whether it may write"


def _describe_missing_scopes(scopes: list[str], *, read_only: bool) -> str:
    """List a token's scopes and those that it lacks. Raise if it can read neither repositories nor issues."""
    lacking = []
    for area, use in SCOPE_USES.items():
        access = "write" if area in ("repository", "issue") and not read_only else "read"
        if {"all", f"write:{area}", f"{access}:{area}"}.isdisjoint(scopes):
            lacking.append(f"{access}:{area} ({use})")
    summary = join_parts(", ".join(scopes), f"it lacks {', '.join(lacking)}" if lacking else "", by="; ")
    if not any(scope.endswith((":repository", ":issue", "all")) for scope in scopes):
        raise Failure(Code.SCOPE, f"{summary}. Create a token with these under Settings > Applications.")
    return summary
