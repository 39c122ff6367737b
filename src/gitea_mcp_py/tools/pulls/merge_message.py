"""The body that Gitea's merge form offers. Its API would leave that out, and with it the co-authors."""

import re
from collections.abc import Sequence

from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.models import Commit, Pull, Review
from gitea_mcp_py.gitea.pulls import current_reviews
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can, public_site
from gitea_mcp_py.gitea.trees import find_entry, read_blob
from gitea_mcp_py.output.words import decode

VARIABLE = re.compile(r"\$\{([^}]*)\}|\$(\w+)")
ENDS_IN_TRAILERS = re.compile(r"(?:\A|\n\n)(?:[\w-]+[ \t]*:[^\n]+(?:\n[ \t][^\n]+)*(?:\n|\Z))++\Z")
CLOSING = re.compile(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)")
COMMITS_READ = 250


async def default_merge_body(repo: Repo, pull: Pull, style: str, reviews: Sequence[Review]) -> str:
    """Return the message body that Gitea's merge form offers. Its API would leave that out, and the co-authors too."""
    template, site, squash_text = await gather(
        _read_merge_template(repo, style), public_site(repo.gitea), _squash_message(repo, pull, style)
    )
    approvers = [review.user for review in current_reviews(reviews) if review.state == "APPROVED" and review.user]
    reviewed_on = f"Reviewed-on: {site}/{pull.base.repository}/pulls/{pull.number}"
    reviewed_by = "".join(f"Reviewed-by: {user.full_name or user.login} <{user.email}>\n" for user in approvers)
    if template is None:
        return f"{squash_text}{reviewed_on}\n{reviewed_by}"
    values = {**_template_variables(pull), "ReviewedOn": reviewed_on, "ReviewedBy": reviewed_by}
    body = template.partition("\n")[2].strip()
    return squash_text + VARIABLE.sub(lambda found: values.get(found[1] or found[2], ""), body)


async def _read_merge_template(repo: Repo, style: str) -> str | None:
    revision, has_own_folder = await gather(repo.resolve(), can(repo.gitea, Ability.FORGEJO_FOLDER))
    for folder in (".forgejo", ".gitea") if has_own_folder else (".gitea",):
        path = f"{folder}/default_merge_message/{style.upper()}_TEMPLATE.md"
        if entry := await find_entry(repo, revision.sha, path):
            return decode(await read_blob(repo, revision.sha, entry))
    return None


async def _squash_message(repo: Repo, pull: Pull, style: str) -> str:
    """Return the description and a trailer for each co-author, or "" if the style is not squash."""
    if style != "squash":
        return ""
    commits = (
        await repo.gitea.get_pages(Commit, repo.commits_route(pull.head.sha, pull.merge_base), count=COMMITS_READ)
    ).items
    others = [commit.details.author for commit in commits if commit.author != pull.author]
    trailers = "".join(dict.fromkeys(f"Co-authored-by: {author.name} <{author.email}>\n" for author in others))
    description = pull.body.strip()
    if not description:
        return trailers
    if ENDS_IN_TRAILERS.search(description):
        return f"{description}\n{trailers}"
    if trailers and await can(repo.gitea, Ability.RULE_IN_SQUASH_MESSAGE):
        return f"{description}\n\n---------\n\n{trailers}"
    return f"{description}\n\n{trailers}"


def _template_variables(pull: Pull) -> dict[str, str]:
    base_owner, _, base_name = pull.base.repository.partition("/")
    head_owner, _, head_name = pull.head.repository.partition("/")
    closed = dict.fromkeys(CLOSING.findall(f"{pull.title}\n{pull.body}"))
    return {
        "BaseRepoOwnerName": base_owner,
        "BaseRepoName": base_name,
        "BaseBranch": pull.base.ref,
        "HeadRepoOwnerName": head_owner,
        "HeadRepoName": head_name,
        "HeadBranch": pull.head.label,
        "PullRequestTitle": pull.title,
        "PullRequestDescription": pull.body,
        "PullRequestPosterName": pull.author,
        "PullRequestIndex": str(pull.number),
        "PullRequestReference": f"#{pull.number}",
        "ClosingIssues": ", ".join(f"close #{number}" for number in closed),
    }
