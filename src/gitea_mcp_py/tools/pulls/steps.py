"""The steps that opening and changing a pull request share."""

from collections.abc import Collection, Sequence

from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.pulls import get_pull, reviews_of, standing
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import joined, short
from gitea_mcp_py.toolkit.outcome import Stored, change
from gitea_mcp_py.toolkit.parameters import checked_title
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.tools.issues.drafts import is_draft
from gitea_mcp_py.tools.issues.expected import Expected, body_change
from gitea_mcp_py.tools.issues.rendering import branches, triage


async def edit_pull(repo: Repo, pull: Pull, title: str, expected: Expected, base: str) -> Stored[Pull]:
    patch: dict[str, object] = {}
    if title not in ("", pull.title):
        patch["title"] = checked_title(title)
    if expected.state not in (None, pull.state):
        patch["state"] = expected.state
    if base not in ("", pull.base.ref):
        patch["base"] = base
    if expected.body not in (None, pull.body):
        patch |= body_change(pull, expected.body or "")
    if not patch:
        return Stored(pull, None)
    return await change(
        repo.gitea.write("PATCH", repo.api / "pulls" / pull.number, patch), lambda: get_pull(repo, pull.number)
    )


async def made_a_draft(repo: Repo, pull: Pull, other_titles: Sequence[str], plain_title: str) -> Pull:
    """Tries each title until one makes a draft. If none does, no useless prefix is left on it."""
    for title in [*other_titles, plain_title]:
        if is_draft(pull):
            break
        pull = (await edit_pull(repo, pull, title, Expected(), "")).state
    return pull


async def request_reviews(repo: Repo, number: int, wanted: SetChange) -> Stored[set[str]]:
    async def requested() -> set[str]:
        return requested_reviewers(repo, await reviews_of(repo, number))

    async def send() -> None:
        for method, people in (("DELETE", wanted.remove & present), ("POST", wanted.add - present)):
            if people:
                route = repo.api / "pulls" / number / "requested_reviewers"
                await repo.gitea.write(method, route, reviewer_fields(people))

    present = await requested()
    return Stored(present, None) if wanted.applied_to(present) == present else await change(send(), requested)


def reviewer_fields(names: Collection[str]) -> dict[str, list[str]]:
    return {
        "reviewers": sorted(name for name in names if "/" not in name),
        "team_reviewers": sorted(name.partition("/")[2] for name in names if "/" in name),
    }


def requested_reviewers(repo: Repo, reviews: Sequence[Review]) -> set[str]:
    """Gitea's own `requested_reviewers` also holds those who have reviewed."""
    requests = [review for review in standing(reviews) if review.state == "REQUEST_REVIEW"]
    return {f"{repo.owner}/{review.team}" if review.team else review.author for review in requests}


def pull_account(repo: Repo, pull: Pull, requested: set[str]) -> str:
    facts = joined(
        "draft" if is_draft(pull) and pull.state == "open" else pull.status,
        branches(pull),
        f"head_sha {short(pull.head.sha)}",
        triage(pull),
        requested and "review requested from " + " ".join(f"@{login}" for login in sorted(requested)),
    )
    return f"{repo}#{pull.number} ({facts}) {repo.link('pulls', pull.number)}"
