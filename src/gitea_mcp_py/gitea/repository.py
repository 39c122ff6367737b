"""One repository for the duration of a call: its settings, and its refs resolved to commits."""

import re
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar
from urllib.parse import quote

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_name
from gitea_mcp_py.gitea.client import CachedReads, Gitea
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Branch, ChangedFile, Commit, GitRef, Repository
from gitea_mcp_py.output.choices import closest_matches, suggest
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.words import join_parts, list_some, quote_name, short_sha

P = ParamSpec("P")
T = TypeVar("T")
Read = Callable[Concatenate["Repo", P], Coroutine[Any, Any, T]]

FULL_SHA = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")
VERSION_OR_SHORT_SHA = re.compile(r"v?\d+\.\d[\w.+-]*|[0-9a-f]{7,12}")
PULL_REF = re.compile(r"#\d{1,15}")
NO_SUCH_REF = (400, 404, 409, 422)
BRIEF = {"stat": False, "verification": False, "files": False}


class Revision(NamedTuple):
    commit: Commit
    name: str
    is_branch: bool = False

    @property
    def sha(self) -> str:
        return self.commit.sha

    @property
    def tag_name(self) -> str:
        """Return the tag's name, or "" if it was named by a branch, a SHA, `#12` or a form such as `main~2`."""
        is_tag = (
            not self.is_branch and not self.sha.startswith(self.name.lower()) and not re.search("[~^]|^#", self.name)
        )
        return self.name.removeprefix("refs/tags/") if is_tag and self.name != "HEAD" else ""

    def __str__(self) -> str:
        return short_sha(self.sha) if self.sha.startswith(self.name) else f"{self.name} ({short_sha(self.sha)})"


def cached(read: Read[P, T]) -> Read[P, T]:
    """Make a read happen once for each repository and set of arguments, however many steps of a call need it."""

    @wraps(read)
    async def read_once(repo: "Repo", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await repo.cache.once((read, args, tuple(kwargs.items())), lambda: read(repo, *args, **kwargs))

    return read_once


def repository_route(full_name: str) -> Route:
    return API.below(f"repos/{full_name}")


class Repo:
    def __init__(self, gitea: Gitea, full_name: str) -> None:
        gitea.policy.require(full_name)
        self.gitea = gitea
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.api = repository_route(full_name)
        self.cache = gitea.cached_reads[full_name.lower()]

    @classmethod
    def known(cls, gitea: Gitea, info: Repository) -> "Repo":
        """Return a repository whose settings this call has just read in a list."""
        repo = cls(gitea, info.full_name)
        repo.note_info(info)
        return repo

    def note_info(self, info: Repository) -> None:
        """Keep the settings that came with another answer in this call, so that `info` need not ask for them."""
        self.cache.keep("info", info)

    def __str__(self) -> str:
        return self.full_name

    def place(self, unit: str = "code") -> Place:
        """Return a part of the repository, such as its "issues", as the source of a result."""
        return Place.of(self.full_name, unit)

    def link(self, *parts: str | int) -> str:
        """Return a web address under the configured host. Gitea's own links may name a host that is out of reach."""
        return "/".join([self.gitea.site, self.full_name, *(quote(str(part)) for part in parts)])

    def fresh(self) -> "Repo":
        """Return the same repository with nothing cached, to read what may have changed during this call."""
        repo = Repo(self.gitea, self.full_name)
        repo.cache = CachedReads()
        return repo

    async def info(self) -> Repository:
        return await self.cache.once("info", self._read_info)

    async def _read_info(self) -> Repository:
        try:
            return await self.gitea.get(Repository, self.api)
        except ApiError as error:
            if not error.is_not_found:
                raise
            raise await self._not_found_error() from None

    async def require_writable(self, unit: str = "") -> Repository:
        """Refuse a write that Gitea would accept but that would be invisible or undone. Return the settings.

        `unit` is the part of the API's path that is written, such as "issues" or "wiki".
        """
        info = await self.info()
        if info.archived:
            raise archived_error(self.full_name)
        if unit and (off := disabled_unit_error(info, self.api / unit)):
            raise off
        if info.mirror and unit in ("branches", "contents", "tags", "wiki"):
            raise Failure(
                Code.FORBIDDEN,
                f"{self} is a mirror, so its next sync would undo that, and nothing was done. Change its source.",
            )
        return info

    async def resolve(self, ref: str = "") -> Revision:
        """Resolve a ref to a commit. Gitea itself would serve the default branch for a ref that it does not know.

        Without a ref, this is the default branch. A branch wins over a tag of the same name.
        """
        if not (ref := ref.strip()):
            # Asking for "main" at the same time saves most calls a round trip.
            info, main_head = await gather(self.info(), self.find_commit("refs/heads/main"))
            if (ref := info.default_branch) == "main" and main_head:
                return Revision(main_head, ref, is_branch=True)
        if re.search(r"\w\.\.+\w", ref):
            raise Failure(
                Code.INVALID, f"{quote_name(ref)} is a range, not a ref. Use compare_commits with base and head."
            )
        if revision := await self.find_revision(ref):
            return revision
        raise await self.unknown_ref_error("branch, tag or commit", ref, self.api / "git" / "refs")

    async def find_revision(self, ref: str) -> Revision | None:
        """Resolve a branch, tag, SHA, `#12` or form such as `main~2`. Return None if there is no such thing."""
        if re.fullmatch(r"[^\s~^]+([~^]\d{0,6})+", ref):  # main~2: only the list of commits reads this form
            route = self.commits_route(ref).where(limit=1, page=1)
            found = await self.gitea.get_or_none(list[Commit], route, absent=(*NO_SUCH_REF, 500))
            return Revision(found[0], ref) if found else None
        branch = ref.removeprefix("refs/heads/")
        is_sha = bool(FULL_SHA.fullmatch(ref))
        is_likely_no_branch = is_sha or bool(VERSION_OR_SHORT_SHA.fullmatch(ref))
        head, commit = await gather(
            skip() if is_sha else self.find_commit(f"refs/heads/{branch}"),
            self.find_commit(ref) if is_likely_no_branch else skip(),
        )
        if head:
            return Revision(head, branch, is_branch=True)
        if not is_likely_no_branch:
            commit = await self.find_commit(f"refs/pull/{ref[1:]}/head" if PULL_REF.fullmatch(ref) else ref)
        return Revision(commit, ref) if commit else None

    async def find_commit(self, exact_ref: str) -> Commit | None:
        """Return the commit that a SHA or ref names, or None. Unlike `resolve`, this does not prefer branches."""
        commit: Commit | None = self.cache.results.get(("commit", exact_ref)) or await self._read_commit(exact_ref)
        if commit:  # a ref may move during a call, but a SHA always names the same commit
            self.cache.results["commit", commit.sha] = commit
        return commit

    async def _read_commit(self, exact_ref: str) -> Commit | None:
        if not exact_ref.endswith((".diff", ".patch")):  # this route would answer with the diff of another ref
            route = (self.api / "git" / "commits" / exact_ref).where(**BRIEF)
            try:
                return await self.gitea.get_or_none(Commit, route, absent=NO_SUCH_REF)
            except ApiError as error:
                if not (error.is_unknown_route and route.has_encoded_slash):
                    raise
        # Slower, since it counts the history, but it takes the ref in its query.
        route = self.commits_route(exact_ref).where(limit=1, page=1)
        try:
            found = await self.gitea.get_or_none(list[Commit], route, absent=NO_SUCH_REF)
        except ApiError as error:  # Gitea 1.22 answers 500 for a ref that does not exist
            is_full_name = exact_ref.startswith("refs/")
            if error.status != 500 or not is_full_name or exact_ref in await self.refs(exact_ref.removeprefix("refs/")):
                raise
            return None
        return found[0] if found else None

    async def find_branch(self, name: str) -> Branch | None:
        return await self.gitea.get_or_none(Branch, (self.api / "branches").below(name))

    async def get_branch(self, name: str) -> Branch:
        name = name.strip().removeprefix("refs/heads/")
        if branch := await self.find_branch(name):
            return branch
        raise await self.unknown_ref_error("branch", name, self.api / "git" / "refs" / "heads")

    async def refs(self, start: str) -> dict[str, str]:
        """Return the SHA of each ref that starts with refs/`start`, by full name.

        An annotated tag gives its own SHA.
        """
        found: Any = await self.gitea.get_or_none(object, (self.api / "git" / "refs").below(start))
        refs = map(GitRef.model_validate, [found] if isinstance(found, dict) else found or ())
        return {ref.ref: ref.sha for ref in refs}

    async def find_clashing_ref(self, space: str, name: str) -> str:
        """Return the SHA of the branch ("heads") or tag with this name, or "". Raise if git cannot add that name."""
        refs = await self.refs(f"{space}/{name.partition('/')[0]}")
        for other in (ref.removeprefix(f"refs/{space}/") for ref in refs):
            if name.startswith(f"{other}/") or other.startswith(f"{name}/"):
                raise Failure(
                    Code.CONFLICT,
                    f"Git cannot have both {other} and {name}, since one would be a folder of the other. "
                    "Choose another name.",
                )
        return refs.get(f"refs/{space}/{name}", "")

    def commits_route(self, ref: str, beyond: str = "") -> Route:
        """Return the route that lists the commits of `ref`, without those that `beyond` also has."""
        return (self.api / "commits").where(sha=ref, not_=beyond, **BRIEF)

    async def unknown_ref_error(self, kind: str, ref: str, choices: Route) -> Failure:
        if (await self.info()).empty:
            return empty_repository_error(self.full_name)
        refs = await self.gitea.get_list(GitRef, choices)
        names = [found.ref.split("/", 2)[2] for found in refs if found.ref.startswith(("refs/heads/", "refs/tags/"))]
        return Failure(Code.NOT_FOUND, f"{self} has no {kind} {quote_name(ref)}. {suggest(ref, names)}")

    async def _not_found_error(self) -> Failure:
        try:
            known = await self.gitea.get_pages(
                Repository, (API / "repos" / "search").where(sort="updated", order="desc"), count=200
            )
            close = closest_matches(self.full_name, (repository.full_name for repository in known.items))
        except ApiError:
            close = []
        who = "this token may not see it" if self.gitea.transport.token else "it is private and no token is set"
        return Failure(
            Code.NOT_FOUND,
            join_parts(
                f"There is no repository {self}, or {who}.",
                f"Nearest: {list_some(close, 3)}." if close else "search_repos finds names.",
                by=" ",
            ),
        )


def repo_of(gitea: Gitea, route: Route) -> Repo:
    return Repo(gitea, repository_name(route.repository or "", gitea.site))


def disabled_unit_error(repository: Repository, route: Route) -> Failure | None:
    """Return an error if the route belongs to a unit that is switched off in the repository, such as its wiki."""
    name = repository.full_name
    if route.matches("R/issues/**") and repository.external_tracker:
        tracker = quote_name(repository.external_tracker.get("external_tracker_url", ""))
        return Failure(Code.UNSUPPORTED, f"Issues are switched off in {name}: it uses the external tracker {tracker}.")
    units = (
        ("R/issues/**", "Issues are", repository.has_issues),
        ("R/pulls/**", "Pull requests are", repository.has_pull_requests),
        ("R/wiki/**", "The wiki is", repository.has_wiki and not repository.external_wiki),
        ("R/releases/**", "Releases are", repository.has_releases),
        ("R/actions/**", "Actions are", repository.has_actions),
        ("R/git|contents|commits|branches|tags/**", "Code is", repository.has_code),
    )
    for pattern, unit, is_on in units:
        if not is_on and route.matches(pattern):
            return Failure(Code.UNSUPPORTED, f"{unit} switched off in {name}, or kept elsewhere. See its settings.")
    return None


def read_only_error(repository: Repository) -> Failure:
    name = repository.full_name
    if repository.parent:
        return Failure(
            Code.FORBIDDEN,
            f"You may not push to the fork {name}, so nothing was done. Ask the pull request's author to allow edits "
            f"from maintainers. Or copy its commits to a new_branch of {repository.parent} with cherry_pick.",
        )
    return Failure(
        Code.FORBIDDEN,
        f"You may only read {name}, so nothing was done. Fork it (api_write POST /repos/{name}/forks), commit to a "
        "new_branch of the fork, then use create_pull_request with head you:branch.",
    )


def archived_error(name: str) -> Failure:
    return Failure(Code.FORBIDDEN, f"{name} is archived, so it is read-only. An owner can undo that.")


def empty_repository_error(name: str) -> Failure:
    return Failure(Code.NOT_FOUND, f"{name} is empty: it has no commits yet. commit_files makes the first.")


def check_ref_name(argument: str, name: str) -> str:
    """Return the name for a new branch or tag, or raise if git would reject it. Gitea would answer with a bare 500."""
    name = name.strip()
    if (
        len(name.encode()) > 100
        or name in ("", "@", "HEAD")
        or re.search(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[/-]|[/.]$|(^|/)\.|\.lock(/|$)|^refs/", name)
    ):
        raise Failure(Code.INVALID, f"{argument}: {quote_name(name)} is not a valid name. Use one such as fix/login-2.")
    return name


def is_same_sha(given: str, sha: str, argument: str) -> bool:
    """Return whether `given` is this SHA, in full or shortened."""
    if not re.fullmatch(r"[0-9a-f]{7,64}", given := given.strip().lower()):
        raise Failure(Code.INVALID, f"{argument} must be a SHA of at least 7 digits, as a read gave it.")
    return sha.startswith(given)


async def is_ancestor(repo: Repo, sha: str, other: str) -> bool:
    """Return whether `other` contains the commit `sha`."""
    # A fork that lacks `other` answers 500, and then it is not known.
    route = repo.commits_route(sha, beyond=other).where(limit=1, page=1)
    return await repo.gitea.get_or_none(list[Commit], route, absent=(404, 500)) == []


@cached
async def files_of_commit(repo: Repo, sha: str) -> list[ChangedFile]:
    route = (repo.api / "git" / "commits" / sha).where(stat=False, verification=False)
    return (await repo.gitea.get(Commit, route)).files
