"""Finds the code owners whose approval a pull request lacks, by the rules with which Gitea 28 blocks a merge."""

import re
from collections.abc import Collection, Sequence

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Model, Pull, User
from gitea_mcp_py.gitea.pulls import changed_files
from gitea_mcp_py.gitea.trees import find_entry, read_blob
from gitea_mcp_py.output.words import decode
from gitea_mcp_py.text.patterns import LinePattern
from gitea_mcp_py.toolkit import Repo

FILES = ("CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS")
WORD_OR_COMMENT = re.compile(r"(?:\\.|[^\s#\\])+|#.*")


class OwningTeam(Model):
    id: int
    name: str


async def awaited_code_owners(repo: Repo, pull: Pull, approvers: Collection[str]) -> list[str]:
    """Return the owners of each rule that covers a changed file, and that none of its people has approved.

    Raise if that cannot be told, as for a pattern that RE2 lacks or a team that the user may not see.
    """
    rules, files = await gather(_read_rules(repo, pull.base.sha), changed_files(repo, pull.number))
    paths = [file.filename for file in files]
    awaited = []
    for pattern, *owners in rules:
        if _covers_any(pattern, paths):
            people = set().union(*await gather_all(_people_of(repo, owner) for owner in owners)) - {pull.author}
            if people and people.isdisjoint(approvers):
                awaited.append(" or ".join(owners))
    return list(dict.fromkeys(awaited))


async def _read_rules(repo: Repo, commit: str) -> list[list[str]]:
    """Return the words of each line that has a pattern and an owner. A fork's file does not count."""
    entry = next(filter(None, await gather_all(find_entry(repo, commit, path) for path in FILES)), None)
    if not entry or (await repo.info()).parent:
        return []
    rules = []
    for line in decode(await read_blob(repo, commit, entry)).splitlines():
        words = [re.sub(r"\\(.)", r"\1", word) for word in WORD_OR_COMMENT.findall(line) if word[0] != "#"]
        if len(words) > 1:
            rules.append(words)
    return rules


def _covers_any(pattern: str, paths: Sequence[str]) -> bool:
    regex = LinePattern(f"^{pattern.removeprefix('!').removeprefix('/')}$")
    matching = len(list(regex.lines("".join(f"{path}\n" for path in paths).encode())))
    return matching < len(paths) if pattern.startswith("!") else matching > 0


async def _people_of(repo: Repo, owner: str) -> set[str]:
    """Return the logins that `@user` or `@organisation/team` stands for. Gitea ignores a name that it does not know."""
    name, _, team_name = owner.removeprefix("@").partition("/")
    if not team_name:
        user = await repo.gitea.get_or_none(User, API / "users" / name)
        return {user.login} if user else set()
    for team in await repo.gitea.get_all(OwningTeam, API / "orgs" / name / "teams"):
        if team.name == team_name:
            return {user.login for user in await repo.gitea.get_all(User, API / "teams" / team.id / "members")}
    return set()
