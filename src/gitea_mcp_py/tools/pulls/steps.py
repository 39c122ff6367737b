"""The steps that opening and changing a pull request share."""

from collections.abc import Collection, Sequence

from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.pulls import current_reviews, get_pull, reviews_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import join_parts, short_sha
from gitea_mcp_py.toolkit.outcome import WriteResult, write_and_read
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.tools.issues.drafts import is_draft
from gitea_mcp_py.tools.issues.expected import Expected, body_change
from gitea_mcp_py.tools.issues.rendering import describe_branches, describe_triage


async def edit_pull(repo: Repo, pull: Pull, title: str, expected: Expected, base: str) -> WriteResult[Pull]:
    """Send the fields that differ from the pull request's current ones, and read it back."""
    patch: dict[str, object] = {}
    if title not in ("", pull.title):
        patch["title"] = clean_title(title)
    if expected.state not in (None, pull.state):
        patch["state"] = expected.state
    if base not in ("", pull.base.ref):
        patch["base"] = base
    if expected.body not in (None, pull.body):
        patch |= body_change(pull, expected.body or "")
    if not patch:
        return WriteResult(pull, None)
    return await write_and_read(
        repo.gitea.write("PATCH", repo.api / "pulls" / pull.number, patch), lambda: get_pull(repo, pull.number)
    )


async def make_draft(repo: Repo, pull: Pull, other_titles: Sequence[str], plain_title: str) -> Pull:
    """Try each title until one makes the pull request a draft. If none does, restore the plain title."""
    for title in [*other_titles, plain_title]:
        if is_draft(pull):
            break
        pull = (await edit_pull(repo, pull, title, Expected(), "")).state
    return pull


async def request_reviews(repo: Repo, number: int, wanted: SetChange) -> WriteResult[set[str]]:
    async def requested() -> set[str]:
        return requested_reviewers(repo, await reviews_of(repo, number))

    async def send() -> None:
        for method, people in (("DELETE", wanted.remove & present), ("POST", wanted.add - present)):
            if people:
                route = repo.api / "pulls" / number / "requested_reviewers"
                await repo.gitea.write(method, route, reviewer_fields(people))

    present = await requested()
    return WriteResult(present, None) if wanted.apply(present) == present else await write_and_read(send(), requested)


def reviewer_fields(names: Collection[str]) -> dict[str, list[str]]:
    return {
        "reviewers": sorted(name for name in names if "/" not in name),
        "team_reviewers": sorted(name.partition("/")[2] for name in names if "/" in name),
    }


def requested_reviewers(repo: Repo, reviews: Sequence[Review]) -> set[str]:
    """Return the users and teams whose review is awaited. Gitea's own field also lists those who have reviewed."""
    requests = [review for review in current_reviews(reviews) if review.state == "REQUEST_REVIEW"]
    return {f"{repo.owner}/{review.team}" if review.team else review.author for review in requests}


def summarise_pull(repo: Repo, pull: Pull, requested: set[str]) -> str:
    facts = join_parts(
        "draft" if is_draft(pull) and pull.state == "open" else pull.status,
        describe_branches(pull),
        f"head_sha {short_sha(pull.head.sha)}",
        describe_triage(pull),
        "review requested from " + " ".join(f"@{login}" for login in sorted(requested)) if requested else "",
    )
    return f"{repo}#{pull.number} ({facts}) {repo.link('pulls', pull.number)}"
