"""Names to ids, before anything is written: Gitea drops what it does not know, and says nothing."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Gitea, unless_out_of_scope
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import each, nothing, together
from gitea_mcp_py.gitea.models import Authored, Issue, Label, Milestone, Team, TokenInfo, User
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among, pick
from gitea_mcp_py.output.words import quoted

Written = TypeVar("Written", bound=Authored)

ME = "@me"


@dataclass(frozen=True)
class Labels:
    own: Sequence[Label] = ()
    organisation: Sequence[Label] | None = ()
    """None where the token may not read them."""

    @property
    def all(self) -> list[Label]:
        return [*self.own, *(self.organisation or ())]

    def pick(self, names: Sequence[str], also: Iterable[Label] = ()) -> list[Label]:
        """Where two labels share a name, the repository's own is meant."""
        by_name = {label.name: label for label in reversed([*self.all, *also])}
        names = self.separated(names, by_name)
        try:
            spelt = [pick("label", name, reversed(by_name)) for name in names]
        except Failure as failure:
            if self.organisation is None:
                hidden = "An organisation's labels need a token with the scope read:organization."
                raise Failure(failure.code, f"{failure.message} {hidden}") from None
            raise
        return [by_name[name] for name in dict.fromkeys(spelt)]

    def separated(self, names: Sequence[str], also: Iterable[str] = ()) -> list[str]:
        """Models write "bug,docs" for two labels, but a label may hold a comma too."""
        whole = [*(label.name for label in self.all), *also]
        return [part for name in names for part in ([name] if is_among(name, whole) else name.split(","))]

    def pick_compatible(self, names: Sequence[str]) -> list[Label]:
        labels = self.pick(names)
        taken: dict[str, Label] = {}
        for label in labels:
            if (group := label.exclusive_group) and taken.setdefault(group, label) is not label:
                raise Failure(Code.INVALID, f"{taken[group].name} and {label.name} exclude each other. Give one.")
        return labels


async def labels_of(repo: Repo, *, wanted: object = True) -> Labels:
    """Nothing is read unless `wanted` holds something."""

    async def of_organisation() -> Sequence[Label] | None:
        try:
            return await unless_out_of_scope(repo.gitea.get_all(Label, API / "orgs" / repo.owner / "labels"))
        except ApiError as error:
            if not error.is_absent:  # the owner is a user
                raise
            return ()

    return (
        Labels(*await together(repo.gitea.get_all(Label, repo.api / "labels"), of_organisation()))
        if wanted
        else Labels()
    )


async def milestones_of(repo: Repo) -> list[Milestone]:
    return await repo.gitea.get_all(Milestone, (repo.api / "milestones").where(state="all"))


def pick_milestone(title: str, milestones: Sequence[Milestone]) -> Milestone:
    """Of two with one title, the open or else the newer one is meant."""
    title = pick("milestone", title, (milestone.title for milestone in milestones))
    return max((m for m in milestones if m.title == title), key=lambda m: (m.state == "open", m.id))


async def find_user(gitea: Gitea, login: str) -> User | None:
    """A user or organisation. An unknown name is refused; None means that the token may not ask."""
    try:
        return await unless_out_of_scope(gitea.get(User, API / "users" / login))
    except ApiError as error:
        if error.is_absent:
            raise Failure(
                Code.NOT_FOUND, f"There is no user or organisation {quoted(login)}. Check the name."
            ) from None
        raise


async def describe_own_token(gitea: Gitea) -> TokenInfo | None:
    """Return the token's scopes and user, which need no scope to read. Only Gitea from 1.27 tells them."""
    try:
        return await gitea.get(TokenInfo, API / "token")
    except ApiError:
        return None


async def my_login(gitea: Gitea) -> str:
    try:
        return (await gitea.get(User, API / "user")).login
    except ApiError as error:
        if error.code is not Code.SCOPE:
            raise
        if token := await describe_own_token(gitea):
            return token.login
        # Without read:user, an issue that the user opened still tells the name.
        opened = (API / "repos" / "issues" / "search").where(created=True, state="all")
        issues = await unless_out_of_scope(gitea.get_pages(Issue, opened, count=1))
        if issues and issues.items:
            return issues.items[0].author
        raise


async def login_of(gitea: Gitea, name: str) -> str:
    """A user's name as typed: with or without its @, or @me."""
    name = name.strip()
    return await my_login(gitea) if name.lower() == ME else name.removeprefix("@")


async def pick_users(repo: Repo, role: str, names: Sequence[str], also: Iterable[User] = ()) -> list[str]:
    """The logins of those who can take the `role`: "assignee" or "reviewer"."""
    if not names:
        return []
    users, logins = await together(
        repo.gitea.get_list(User, repo.api / f"{role}s"), each(login_of(repo.gitea, name) for name in names)
    )
    known = [user.login for user in (*users, *also)]
    return list(dict.fromkeys(pick(f"possible {role}", login, known) for login in logins))


async def pick_reviewers(repo: Repo, names: Sequence[str], also: Collection[str] = ()) -> list[str]:
    """Logins, and teams as `organisation/team`."""
    teams = [name.strip().removeprefix("@") for name in names if "/" in name]
    people, known = await together(
        pick_users(
            repo,
            "reviewer",
            [name for name in names if "/" not in name],
            [User(login=name) for name in also if "/" not in name],
        ),
        repo.gitea.get_or_none(list[Team], repo.api / "teams", absent=(404, 405)) if teams else nothing(),
    )
    choices = [*(f"{repo.owner}/{team.name}" for team in known or ()), *(name for name in also if "/" in name)]
    return [*people, *dict.fromkeys(pick("team with access called", name, choices) for name in teams)]


async def mine_among(gitea: Gitea, texts: Sequence[Written]) -> Written | None:
    me = await my_login(gitea) if texts else ""
    return next((text for text in texts if text.author == me), None)
