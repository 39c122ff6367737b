"""How a tool gets a clone of a repository."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.git.clone import Clone, Person
from gitea_mcp_py.git.clone_cache import CloneCache
from gitea_mcp_py.git.process import GitUnavailable
from gitea_mcp_py.git.remote import Remote
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import User, UserSettings
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import public_site
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call

OPTIONAL_FETCH_SECONDS = 20


def create_clone_cache(app: App) -> CloneCache:
    clones = CloneCache(app.cache, app.settings.cache_mb * 10**6, app.settings.max_mirror_mb * 10**6)
    app.on_close.push_async_callback(clones.close)
    return clones


async def open_clone(
    call: Call,
    repo: Repo,
    *commits: str,
    refs: Mapping[str, str] | None = None,
    wiki: bool = False,
    seconds: float = math.inf,
) -> Clone:
    """Return a clone that has these commits and refs, or raise GitUnavailable.

    They must have been read through the API in this call, since that is the check of access.
    """
    status, call.progress.status = call.progress.status, f"Fetching {repo} for git"
    remote = await Remote.of(repo, wiki=wiki)
    clone = await call.app.shared(create_clone_cache).open(remote, min(seconds, call.step_seconds), set(commits), refs)
    call.progress.status = status
    return clone


async def optional_clone(
    call: Call, repo: Repo, *commits: str, wiki: bool = False, unless: Callable[[], Awaitable[bool]] | None = None
) -> Clone | None:
    """Return a clone for a job that the API can also do, or None if the clone is not worth waiting for.

    A clone that is already in the cache is always used. Otherwise it is fetched, unless `unless` finds that the API is
    good enough this time, git cannot be used, or the fetch is too slow.
    """
    if unless and not await call.app.shared(create_clone_cache).has(repo) and await unless():
        return None
    try:
        return await open_clone(call, repo, *commits, wiki=wiki, seconds=OPTIONAL_FETCH_SECONDS)
    except GitUnavailable:
        return None


@asynccontextmanager
async def empty_clone(call: Call, repo: Repo, *, wiki: bool = False) -> AsyncIterator[Clone]:
    """Make a temporary clone without any history, for a push or a look-up that needs none."""
    async with call.app.shared(create_clone_cache).empty(await Remote.of(repo, wiki=wiki)) as clone:
        yield clone


async def get_committer(gitea: Gitea, repo: Repo) -> Person:
    """Return the name and address that Gitea itself would put in a commit by the token's user."""
    user, settings = await gather(
        none_if_scope_missing(gitea.get(User, API / "user")),
        none_if_scope_missing(gitea.get(UserSettings, API / "user" / "settings")),
    )
    if user and user.email and settings and not settings.hide_email:
        return Person(user.full_name or user.login, user.email)
    login = user.login if user else await my_login(gitea)
    # Others' addresses are shown as login@NO_REPLY_ADDRESS, which no setting of the API tells.
    others = await gitea.get_list(User, repo.api / "assignees")
    domains = [other.email.partition("@")[2] for other in others if "noreply" in other.email]
    domain = domains[0] if domains else f"noreply.{urlsplit(await public_site(gitea)).hostname}"
    return Person(user.full_name or login if user else login, f"{login.lower()}@{domain}")
