"""A tool's way to git."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from gitea_mcp_py.errors import Code
from gitea_mcp_py.git.mirror import Mirror, Person
from gitea_mcp_py.git.mirrors import Mirrors
from gitea_mcp_py.git.process import NoGit
from gitea_mcp_py.git.remote import Remote, Update
from gitea_mcp_py.gitea.client import Gitea, unless_out_of_scope
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import User, UserSettings
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.repository import Repo, has_nothing_beyond
from gitea_mcp_py.gitea.site import public_site
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import Accounted, change

OPTIONAL_FETCH_SECONDS = 20


def mirrors_of(app: App) -> Mirrors:
    mirrors = Mirrors(app.cache, app.settings.cache_mb * 10**6, app.settings.max_mirror_mb * 10**6)
    app.on_close.push_async_callback(mirrors.close)
    return mirrors


async def open_mirror(
    call: Call,
    repo: Repo,
    *commits: str,
    refs: Mapping[str, str] | None = None,
    wiki: bool = False,
    seconds: float = math.inf,
) -> Mirror:
    """The commits and refs must come from the API in this call. Raises NoGit where git cannot serve."""
    status, call.progress.status = call.progress.status, f"Fetching {repo} for git"
    remote = await Remote.of(repo, wiki=wiki)
    mirror = await call.app.part(mirrors_of).open(remote, min(seconds, call.step_seconds), set(commits), refs)
    call.progress.status = status
    return mirror


async def mirror_if_possible(
    call: Call, repo: Repo, *commits: str, wiki: bool = False, unless: Callable[[], Awaitable[bool]] | None = None
) -> Mirror | None:
    """Return a clone for a job that the API can also do, or None if the clone is not worth waiting for.

    A clone that is already in the cache is always used. Otherwise it is fetched, unless `unless` finds that the API is
    good enough this time, git cannot be used, or the fetch is too slow.
    """
    if unless and not await call.app.part(mirrors_of).has(repo) and await unless():
        return None
    try:
        return await open_mirror(call, repo, *commits, wiki=wiki, seconds=OPTIONAL_FETCH_SECONDS)
    except NoGit:
        return None


@asynccontextmanager
async def empty_mirror(call: Call, repo: Repo, *, wiki: bool = False) -> AsyncIterator[Mirror]:
    """Make a temporary clone without any history, for a push or a look-up that needs none."""
    async with call.app.part(mirrors_of).scratch(await Remote.of(repo, wiki=wiki)) as mirror:
        yield mirror


async def committer(gitea: Gitea, repo: Repo) -> Person:
    """The token's user, as Gitea itself would name them in a commit."""
    user, settings = await together(
        unless_out_of_scope(gitea.get(User, API / "user")),
        unless_out_of_scope(gitea.get(UserSettings, API / "user" / "settings")),
    )
    if user and user.email and settings and not settings.hide_email:
        return Person(user.full_name or user.login, user.email)
    login = user.login if user else await my_login(gitea)
    # Others' addresses are shown as login@NO_REPLY_ADDRESS, which no setting of the API tells.
    others = await gitea.get_list(User, repo.api / "assignees")
    domains = [other.email.partition("@")[2] for other in others if "noreply" in other.email]
    domain = domains[0] if domains else f"noreply.{urlsplit(await public_site(gitea)).hostname}"
    return Person(user.full_name or login if user else login, f"{login.lower()}@{domain}")


async def push_commit(mirror: Mirror, remote: Remote, update: Update) -> None:
    """Returns only if the API then shows the commit on that branch."""
    repo = remote.repo

    async def is_there() -> bool:
        head = await repo.find_commit(f"refs/heads/{update.branch}")
        return head is not None and (head.sha == update.new or await has_nothing_beyond(repo, update.new, head.sha))

    is_stored, error = await change(mirror.push([update], remote), is_there)
    if not is_stored:
        raise error or Accounted(
            Code.OUTCOME_UNKNOWN, f"Gitea took the push, but {update.branch} does not hold {update.new}."
        )
