"""The user, and repositories as a whole."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Milestone, Release, Repository, User
from gitea_mcp_py.gitea.names import Labels, find_user, labels_of, login_of, my_login
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.gitea.trees import list_tree
from gitea_mcp_py.output.budget import Report, lines, quote
from gitea_mcp_py.output.words import clip, day, joined, one_line, plural, some
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.outcome import confirmed, create, differences
from gitea_mcp_py.toolkit.parameters import RepoName

TOP_FOLDER_NAMES = 60


async def get_me(call: Call) -> str:
    """Start here: who you are, your organisations, the server, the default repository and the limits in force."""
    gitea, settings = call.gitea, call.settings

    async def identity() -> str:
        if not gitea.transport.token:
            return "No token is set: only public data can be read."
        user, organisations = await together(
            unless_out_of_scope(gitea.get(User, API / "user")),
            unless_out_of_scope(gitea.all(User, API / "user" / "orgs")),
        )
        if user is None:
            return "User: not known, since the token lacks the scope read:user."
        return joined(
            f"User: @{user.login}",
            user.is_admin and "site admin",
            organisations and f"member of {some([org.login for org in organisations], 50)}",
        )

    server, who, default_repo = await together(server_of(gitea), identity(), call.app.default_repo(gitea))
    limits = joined(
        settings.readonly and "read-only",
        settings.scopes and f"scopes {' '.join(settings.scopes)}",
        settings.tools and f"tools {' '.join(settings.tools)}",
        settings.allowed_repos and f"only {' '.join(settings.allowed_repos)}",
        f"guarded API operations {'allowed' if settings.allow_dangerous else 'refused'}",
        settings.upload_dir and not call.app.is_shared and f"uploads from {settings.upload_dir}",
        f"{settings.max_output_bytes} bytes a result",
    )
    return joined(
        who,
        f"Server: {server} at {gitea.site}, through {NAME} {__version__}",
        f"Default repository: {default_repo or 'none; pass repo'}",
        f"Limits: {limits}",
        by="\n",
    )


async def search_repos(call: Call, query: str = "", owner: str = "") -> Report:
    """Find repositories by words in the name or description, or by owner. With neither: those you work in."""
    words = sorted(query.casefold().split(), key=len, reverse=True)
    route = (API / "repos" / "search").where(
        q=(words and words[0]) or None, includeDesc=True, sort="updated", order="desc"
    )
    tests: list[Callable[[Repository], bool]] = []
    head = "Repositories"
    if len(words) > 1 or "," in query:  # Gitea looks for one phrase, and reads a comma as "or"
        tests.append(lambda found: all(word in f"{found.full_name} {found.description}".casefold() for word in words))
    if owner:
        login = await login_of(call.gitea, owner)
        if user := await find_user(call.gitea, login):
            route = route.where(uid=user.id, exclusive=True)
        else:
            tests.append(lambda found: found.full_name.lower().startswith(f"{login.lower()}/"))
    elif not words:
        me = await unless_out_of_scope(call.gitea.get(User, API / "user")) if call.gitea.transport.token else None
        route, head = (route.where(uid=me.id), "Your repositories") if me else (route, "Visible repositories")

    def line(found: Repository) -> str:
        about = found.description and f": {one_line(clip(found.description, 120))}"
        return f"{found.full_name} ({joined(_nature(found), day(found.updated_at))}){about}"

    return await listing(call, Repository, route, line, head=head, tests=tests)


async def get_repo(call: Call, repo: RepoName = "") -> Report:
    """A repository at a glance: default branch, your rights, open counts, labels, milestones, latest release and top
    folder."""
    target = await call.repo(repo)
    info = await target.info()

    async def planning() -> tuple[Labels, list[Milestone]]:
        if not info.has_issues and not info.has_pull_requests:
            return Labels(), []
        return await together(
            labels_of(target), call.gitea.all(Milestone, (target.api / "milestones").where(state="open"))
        )

    async def top_folder() -> str:
        if info.empty or not info.has_code:
            return "It has no commits yet." if info.empty else ""
        entries = await list_tree(target, (await target.resolve()).sha)
        names = [entry.path + "/" * (entry.kind == "folder") for entry in entries]
        return f"Top folder: {some(sorted(names, key=lambda name: not name.endswith('/')), TOP_FOLDER_NAMES)}"

    planned, release, folder = await together(
        unless_out_of_scope(planning()),
        call.gitea.find(Release, target.api / "releases" / "latest", absent=(403, 404)),
        top_folder(),
    )
    labels, milestones = planned or (Labels(), [])
    units = {"issues": info.has_issues, "pull requests": info.has_pull_requests, "wiki": info.has_wiki}
    units |= {"releases": info.has_releases, "Actions": info.has_actions}
    off = [unit for unit, is_on in units.items() if not is_on]
    rights = "admin" if info.can_admin else "write" if info.can_push else "read"
    return Report(
        f"{info.full_name} ({_nature(info)}) {target.link()}",
        [
            *([quote("Description", info.description)] if info.description else []),
            *lines(
                f"Default branch: {info.default_branch}. Your rights: {rights}.",
                f"Open: {plural(info.open_issues_count, 'issue')}, {plural(info.open_pr_counter, 'pull request')}",
                off and f"Switched off: {', '.join(off)}",
                planned is None and "Labels and milestones need a token with the scope read:issue.",
                labels.all and f"Labels: {', '.join(one_line(label.name) for label in labels.all)}",
                milestones and f"Open milestones: {', '.join(one_line(milestone.title) for milestone in milestones)}",
                release and joined(f"Latest release: {release.tag_name}", release.day),
                folder,
            ),
        ],
    )


async def create_repo(
    call: Call,
    repo: Annotated[str, Field(description="owner/name of the new one, under you or an organisation")],
    description: str = "",
    private: bool = True,
) -> str:
    """Create an empty repository, private unless told otherwise. commit_files makes its first commit."""
    me = await my_login(call.gitea)
    target: Repo = await call.repo(repo if "/" in repo else f"{me}/{repo.strip()}")
    if target.owner.lower() == me.lower():
        route = API / "user" / "repos"
    else:
        route = API / "orgs" / target.owner / "repos"
        if not await call.gitea.find(User, API / "orgs" / target.owner):
            raise Failure(Code.NOT_FOUND, f"{target.owner} is neither you (@{me}) nor an organisation. See get_me.")
    body = {"name": target.name, "description": description, "private": private}
    existing = await call.gitea.find(Repository, target.api)
    if existing and existing.full_name.lower() == target.full_name.lower():  # not one that merely had this name
        raise Failure(Code.CONFLICT, f"{existing.full_name} already exists. Choose another name.")

    async def look_for() -> Repository | None:
        found = await call.gitea.find(Repository, target.api)
        return found if found and found.full_name.lower() == target.full_name.lower() else None

    made = await create(
        call.gitea.write(Repository, "POST", route, body), lambda _: call.gitea.get(Repository, target.api), look_for
    )
    return confirmed(
        f"Created {made.full_name} ({_nature(made)}, default branch {made.default_branch}) {target.link()}",
        differences(private=(private, made.private), description=(description, made.description)),
    )


def _nature(repository: Repository) -> str:
    return joined(
        "private" if repository.private else "public",
        repository.archived and "archived",
        repository.mirror and "mirror",
        repository.parent and f"fork of {repository.parent}",
        repository.language,
    )
