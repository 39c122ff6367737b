"""The message that Gitea's merge form would offer for a pull request."""

import itertools
import re
from collections.abc import Sequence

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Commit, Pull, Review, User, UserSettings
from gitea_mcp_py.gitea.pulls import base_branch, current_reviews
from gitea_mcp_py.gitea.site import can, public_site, server_of
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.gitea.trees import find_entry, read_blob
from gitea_mcp_py.output.words import decode
from gitea_mcp_py.toolkit import Repo

VARIABLE = re.compile(r"\$\{([^}]*)\}|\$(\w+)")
ENDS_IN_TRAILERS = re.compile(r"(?:\A|\n\n)(?:[\w-]+[ \t]*:[^\n]+(?:\n[ \t][^\n]+)*(?:\n|\Z))++\Z")
CLOSING = re.compile(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)")
COMMITS_READ = 250
MAX_APPROVERS = 10


async def default_merge_body(repo: Repo, pull: Pull, style: str, reviews: Sequence[Review]) -> str:
    """Return the message body that Gitea's merge form offers. Its API would leave that out, and the co-authors too."""
    template, site, squash_text, reviewed_by = await gather(
        _read_merge_template(repo, style),
        public_site(repo.gitea),
        _squash_message(repo, pull, style),
        _reviewed_by(repo, pull, reviews),
    )
    reviewed_on = f"Reviewed-on: {site}/{pull.base.repository}/pulls/{pull.number}"
    if template is None:
        return f"{squash_text}{reviewed_on}\n{reviewed_by}"
    values = {**_template_variables(pull), "ReviewedOn": reviewed_on, "ReviewedBy": reviewed_by}
    body = template.partition("\n")[2].strip()
    return squash_text + VARIABLE.sub(lambda found: values.get(found[1] or found[2], ""), body)


async def _reviewed_by(repo: Repo, pull: Pull, reviews: Sequence[Review]) -> str:
    """Return a trailer for each official approval, without any address that its owner hides.

    The API shows a hidden address to its owner and to site admins, and does not say that it is hidden.
    """
    approvals = [review for review in current_reviews(reviews) if review.state == "APPROVED" and review.official]
    if not approvals:
        return ""
    me, settings, events = await gather(
        none_if_scope_missing(repo.gitea.get(User, API / "user")),
        none_if_scope_missing(repo.gitea.get(UserSettings, API / "user" / "settings")),
        none_if_scope_missing(read_timeline(repo, pull.number, sum(review.comments_count for review in reviews))),
    )
    public_emails = {event.author: event.public_email for event in events or ()}
    trailers = []
    for user in filter(None, (review.user for review in approvals[:MAX_APPROVERS])):
        is_me = me is not None and me.login == user.login
        is_shown_to_all = settings and not settings.hide_email if is_me else me and not me.is_admin
        email = user.email if is_shown_to_all else public_emails.get(user.login, "")
        trailers.append(f"Reviewed-by: {user.full_name or user.login} <{email}>\n")
    return "".join(trailers)


async def _read_merge_template(repo: Repo, style: str) -> str | None:
    branch, server = await gather(base_branch(repo, (await repo.info()).default_branch), server_of(repo.gitea))
    folders = (".forgejo", ".gitea") if server.can(Ability.FORGEJO_FOLDER) else (".gitea",)
    names = (style.upper(), "DEFAULT") if server.can(Ability.DEFAULT_MERGE_TEMPLATE) else (style.upper(),)
    for name, folder in itertools.product(names, folders):
        path = f"{folder}/default_merge_message/{name}_TEMPLATE.md"
        if branch and (entry := await find_entry(repo, branch.sha, path)):
            return decode(await read_blob(repo, branch.sha, entry))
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
    """Return the values of the variables that Gitea offers to a template for merge messages."""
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
