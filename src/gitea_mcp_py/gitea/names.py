"""Looks up labels, milestones, users and releases by name. Gitea would silently drop a name that it does not know."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Authored, Issue, Label, Milestone, Release, Team, TokenInfo, User
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.output.choices import is_among, is_same_name, pick
from gitea_mcp_py.output.words import quote_name

Written = TypeVar("Written", bound=Authored)

ME = "@me"


@dataclass(frozen=True)
class Labels:
    own: Sequence[Label] = ()
    organisation: Sequence[Label] | None = ()
    """None if the token may not read them."""

    @property
    def all(self) -> list[Label]:
        return [*self.own, *(self.organisation or ())]

    def pick(self, names: Sequence[str], also: Iterable[Label] = ()) -> list[Label]:
        """Return the labels with these names. If two share a name, the repository's own wins."""
        by_name = {label.name: label for label in reversed([*self.all, *also])}
        names = self.split_names(names, by_name)
        try:
            exact_names = [pick("label", name, reversed(by_name)) for name in names]
        except Failure as failure:
            if self.organisation is None:
                hidden = "An organisation's labels need a token with the scope read:organization."
                raise Failure(failure.code, f"{failure.message} {hidden}") from None
            raise
        return [by_name[name] for name in dict.fromkeys(exact_names)]

    def split_names(self, names: Sequence[str], also: Iterable[str] = ()) -> list[str]:
        """Split "bug,docs" into two names, unless it is the name of one label."""
        whole = [*(label.name for label in self.all), *also]
        return [part for name in names for part in ([name] if is_among(name, whole) else name.split(","))]

    def pick_compatible(self, names: Sequence[str]) -> list[Label]:
        """Return the labels with these names, and refuse two that exclude each other."""
        labels = self.pick(names)
        taken: dict[str, Label] = {}
        for label in labels:
            if (group := label.exclusive_group) and taken.setdefault(group, label) is not label:
                raise Failure(Code.INVALID, f"{taken[group].name} and {label.name} exclude each other. Give one.")
        return labels


@cached
async def labels_of(repo: Repo) -> Labels:
    """Read the labels of a repository and its organisation."""

    async def of_organisation() -> Sequence[Label] | None:
        try:
            return await none_if_scope_missing(repo.gitea.get_all(Label, API / "orgs" / repo.owner / "labels"))
        except ApiError as error:
            if not error.is_not_found:  # the owner is a user
                raise
            return ()

    return Labels(*await gather(repo.gitea.get_all(Label, repo.api / "labels"), of_organisation()))


@cached
async def milestones_of(repo: Repo) -> list[Milestone]:
    return await repo.gitea.get_all(Milestone, (repo.api / "milestones").where(state="all"))


def pick_milestone(title: str, milestones: Sequence[Milestone]) -> Milestone:
    """Return the milestone with this title. If there are several, the open or else the newest one wins."""
    title = pick("milestone", title, (milestone.title for milestone in milestones))
    return max((m for m in milestones if m.title == title), key=lambda m: (m.state == "open", m.id))


async def find_user(gitea: Gitea, login: str) -> User | None:
    """Return a user or organisation, or raise if there is none. Return None if the token may not look it up."""
    try:
        return await none_if_scope_missing(gitea.get(User, API / "users" / login))
    except ApiError as error:
        if error.is_not_found:
            raise Failure(
                Code.NOT_FOUND, f"There is no user or organisation {quote_name(login)}. Check the name."
            ) from None
        raise


async def describe_own_token(gitea: Gitea) -> TokenInfo | None:
    """Return the token's scopes and user, which need no scope to read. Only Gitea from 1.27 tells them."""
    try:
        return await gitea.get(TokenInfo, API / "token")
    except ApiError:
        return None


async def my_user(gitea: Gitea) -> User:
    return await gitea.site_reads.once("user", lambda: gitea.get(User, API / "user"))


async def my_login(gitea: Gitea) -> str:
    """Return the login of the token's user, even if the token lacks the scope read:user."""
    try:
        return (await my_user(gitea)).login
    except ApiError as error:
        if error.code is not Code.SCOPE:
            raise
        if token := await describe_own_token(gitea):
            return token.login
        # Without read:user, an issue that the user opened still tells the name.
        opened = (API / "repos" / "issues" / "search").where(created=True, state="all")
        issues = await none_if_scope_missing(gitea.get_pages(Issue, opened, count=1))
        if issues and issues.items:
            return issues.items[0].author
        raise


async def resolve_login(gitea: Gitea, name: str) -> str:
    """Return the login for a name as typed: with or without its @, or @me."""
    name = name.strip()
    return await my_login(gitea) if name.lower() == ME else name.removeprefix("@")


@cached
async def users_for(repo: Repo, role: str) -> list[User]:
    """Return those who can take the `role` of "assignee" or "reviewer"."""
    return await repo.gitea.get_list(User, repo.api / f"{role}s")


async def pick_users(repo: Repo, role: str, names: Sequence[str], also: Iterable[User] = ()) -> list[str]:
    """Return the logins for these names, which must be able to take the `role` of "assignee" or "reviewer"."""
    if not names:
        return []
    logins = await gather_all(resolve_login(repo.gitea, name) for name in names)
    try:
        users = await users_for(repo, role)
    except ApiError as error:
        if error.code is not Code.FORBIDDEN or role != "reviewer":
            raise
        # The author of a pull request may ask for a review, but may not list the reviewers.
        users = list(filter(None, await gather_all(find_user(repo.gitea, login) for login in logins)))
    known = [user.login for user in (*users, *also)]
    # A name with a space is no login.
    logins = [(login_by_full_name(users, login) if " " in login else "") or login for login in logins]
    return list(dict.fromkeys(pick(f"possible {role}", login, known) for login in logins))


def login_by_full_name(users: Sequence[User], full_name: str) -> str:
    """Return the login of the only user with this full name, or ""."""
    named = [user.login for user in users if is_same_name(user.full_name, full_name)]
    return named[0] if len(named) == 1 else ""


async def pick_reviewers(repo: Repo, names: Sequence[str], also: Collection[str] = ()) -> list[str]:
    """Return the logins of these reviewers. A team is written `organisation/team`."""
    teams = [name.strip().removeprefix("@") for name in names if "/" in name]
    people, known = await gather(
        pick_users(
            repo,
            "reviewer",
            [name for name in names if "/" not in name],
            [User(login=name) for name in also if "/" not in name],
        ),
        repo.gitea.get_or_none(list[Team], repo.api / "teams", absent=(404, 405)) if teams else skip(),
    )
    choices = [*(f"{repo.owner}/{team.name}" for team in known or ()), *(name for name in also if "/" in name)]
    return [*people, *dict.fromkeys(pick("team with access called", name, choices) for name in teams)]


async def find_own(gitea: Gitea, texts: Sequence[Written]) -> Written | None:
    """Return the first of these texts that the token's user wrote."""
    me = await my_login(gitea) if texts else ""
    return next((text for text in texts if text.author == me), None)


async def find_release(repo: Repo, tag: str) -> Release | None:
    route = repo.api / "releases" / "tags" / tag
    try:
        return await repo.gitea.get_or_none(Release, route)
    except ApiError as error:
        if not (error.is_unknown_route and route.has_encoded_slash):
            raise
    releases = await repo.gitea.get_all(Release, repo.api / "releases")
    return next((release for release in releases if release.tag_name == tag), None)


async def get_release(repo: Repo, tag: str) -> Release:
    """Return the release with this tag. "latest" is the newest that is neither a draft nor a pre-release."""
    release = await find_release(repo, tag.strip())
    if not release and tag.strip().lower() == "latest":
        release = await repo.gitea.get_or_none(Release, repo.api / "releases" / "latest")
    if release:
        return release
    by_tag = {
        found.tag_name: found for found in (await repo.gitea.get_pages(Release, repo.api / "releases", count=200)).items
    }
    return by_tag[pick("release", tag, by_tag)]
