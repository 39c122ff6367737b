"""The changes of a pull request's fields and reviewers, which several tools make."""

from collections.abc import Collection, Sequence

from gitea_mcp_py.gitea.drafts import NO_PREFIX_FOUND, is_draft
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import get_pull, requested_reviewers, reviews_of
from gitea_mcp_py.output.words import join_parts, short_sha
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, Sent, SetChange, Waiver, Writer
from gitea_mcp_py.toolkit.writes.change import describe_difference, differences
from gitea_mcp_py.tools.issues.fields import Expected, issue_fields, text_patch
from gitea_mcp_py.tools.issues.rendering import describe_branches, describe_triage


def plan_pull_edit(repo: Repo, pull: Pull, expected: Expected, base: str = "") -> Change[Pull]:
    """Plan to send those of the title, body, state and base that differ from the current ones."""
    patch = text_patch(pull, expected._replace(title=expected.title and clean_title(expected.title)))
    patches = [patch]
    if base not in ("", pull.base.ref):  # Gitea would close it first, and then refuse to move it
        patches = [{"base": base}, patch] if patch.get("state") == "closed" else [patch | {"base": base}]
    return Change(
        what=f"the edit of #{pull.number}",
        before=pull,
        requests=[Request("PATCH", repo.api / "pulls" / pull.number, body) for body in patches],
        read=lambda _: get_pull(repo, pull.number),
        expected={**expected._asdict(), "base": base or None},
        fields=pull_fields,
    )


def pull_fields(pull: Pull) -> dict[str, object]:
    return {**issue_fields(pull), "base": pull.base.ref}


async def make_draft(writer: Writer, repo: Repo, pull: Pull, titles: Sequence[str]) -> Pull:
    """Try each title until one makes the pull request a draft. The last is the plain one, which stays if none does."""
    for title in titles:
        if not is_draft(pull):
            pull = await writer.make(plan_pull_edit(repo, pull, Expected(title=title)))
    if not is_draft(pull):
        writer.not_done.append(describe_difference("draft", True, False))
        writer.advice = NO_PREFIX_FOUND
    return pull


def plan_review_requests(repo: Repo, number: int, requested: set[str], wanted: SetChange) -> Change[set[str]]:
    """Plan to add and remove requests for review. `requested` are the users and teams that are asked now."""
    route = repo.api / "pulls" / number / "requested_reviewers"
    steps = (("DELETE", wanted.remove & requested), ("POST", wanted.add - requested))

    async def read(_: Sent) -> set[str]:
        return requested_reviewers(repo, await reviews_of(repo, number))

    return Change(
        what="the change of reviewers",
        before=requested,
        requests=[Request(method, route, reviewer_fields(people)) for method, people in steps if people],
        read=read,
        problems=lambda stored: differences({"reviewers": wanted}, {"reviewers": stored}),
        waives=[Waiver.OWN_CHECKS],  # it deletes only the requests that were named
    )


def reviewer_fields(names: Collection[str]) -> dict[str, list[str]]:
    return {
        "reviewers": sorted(name for name in names if "/" not in name),
        "team_reviewers": sorted(name.partition("/")[2] for name in names if "/" in name),
    }


def summarise_pull(repo: Repo, pull: Pull, requested: set[str]) -> str:
    facts = join_parts(
        "draft" if is_draft(pull) and pull.state == "open" else pull.status,
        describe_branches(pull),
        f"head_sha {short_sha(pull.head.sha)}",
        describe_triage(pull),
        "review requested from " + " ".join(f"@{login}" for login in sorted(requested)) if requested else "",
    )
    return f"{repo}#{pull.number} ({facts}) {repo.link('pulls', pull.number)}"
