"""What Forgejo does in its own way, apart from Actions."""

import re
from typing import Any

from lab.profiles import backstage
from lab.profiles.description import Json
from lab.profiles.engine import Request, adds, edited, listed, on, read, refusal
from lab.profiles.replies import reply_on_line
from lab.proxy import Answer

REVIEW_COMMENTS = "R/pulls/{index}/reviews/{id}/comments"


@on("POST R/pulls/{index}/merge")
def merges_then_refuses_deletion(request: Request) -> Answer:
    """Where Gitea keeps a branch in silence, Forgejo answers 403, though it has merged."""
    answer = request.send()
    if answer.status != 200 or not request.data.get("delete_branch_after_merge"):
        return answer
    head = read(request.to("GET R/pulls/{index}").as_site_admin().send())["head"]
    if not head["repo"]:
        return answer
    branch = read(request.to(f"GET /repos/{head['repo']['full_name']}/branches/{head['label']}").as_site_admin().send())
    if not branch:
        return answer
    if branch["name"] == head["repo"]["default_branch"]:
        return refusal(403, "the head branch is the default branch")
    if branch["protected"]:
        return refusal(403, "the head branch is protected")
    return refusal(403, "insufficient permission to delete head branch")


@on(f"GET {REVIEW_COMMENTS}", f"POST {REVIEW_COMMENTS}")
def blamed_positions(request: Request) -> Answer:
    """A comment's position is the number that its line had in the commit that wrote the line."""
    if request.method == "POST":  # a reply joins a thread by the position that was read
        reply = request.data
        for comment in read(request.to(f"GET {REVIEW_COMMENTS}").send()) or []:
            if (comment["path"], _blamed_line(request, comment)) == (reply["path"], reply.get("new_position")):
                request = request.carrying(reply | {"new_position": comment["position"]})

    def blame(data: Any) -> None:
        for comment in data if isinstance(data, list) else [data]:
            comment["position"] = _blamed_line(request, comment)

    return edited(request.send(), blame)


def _blamed_line(request: Request, comment: Json) -> int:
    line = comment["position"]
    if not line:
        return line
    review = read(request.to(f"GET R/pulls/{{index}}/reviews/{comment['pull_request_review_id']}").send())
    arguments = ["--porcelain", f"-L{line},{line}", review["commit_id"], "--", comment["path"]]
    blamed = backstage.git(request.gitea, request.repository, "blame", *arguments)
    return int(blamed.split()[1]) if blamed else line


@adds(
    {f"POST {REVIEW_COMMENTS}": "Add a new comment to a pull request review"},
    body="string",
    path="string",
    new_position="integer",
    old_position="integer",
)
def adds_to_reviews(request: Request) -> Answer:
    review = request.to("GET R/pulls/{index}/reviews/{id}").send()
    return reply_on_line(request, request.data, status=200) if review.status == 200 else review


@adds({f"DELETE {REVIEW_COMMENTS}/{{comment}}": "Delete a pull review comment"})
def deletes_review_comments(request: Request) -> Answer:
    return request.to("DELETE R/issues/comments/{comment}").send()


@adds(
    {
        "POST R/sync_fork": "Syncs the default branch of a fork with the base branch",
        "POST R/sync_fork/{branch}": "Syncs a fork branch with the base branch",
    }
)
def syncs_forks(request: Request) -> Answer:
    repository = request.to("GET R").send()
    if repository.status != 200:
        return repository
    branch = request.values.get("branch") or read(repository)["default_branch"]
    answer = request.to("POST R/merge-upstream").carrying({"branch": branch, "ff_only": True}).send()
    return Answer(204) if answer.status == 200 else answer


@on("GET R/issues", "GET /repos/issues/search")
def minus_means_not(request: Request) -> Answer:
    """Played for a query of one term. A backslash, quotes or a plus before it make the minus a plain character."""
    query = request.parameter("q").strip()
    if not query:
        return request.send()
    unsigned = query[1:] if query[0] in "+-" else query
    term = re.sub(r'\\([-+\\"])|"', lambda found: found[1] or "", unsigned)
    answer = request.where(q=term).send()
    if not query.startswith("-") or answer.status != 200:
        return answer
    unwanted = {issue["id"] for issue in request.where(q=term).every_item()}
    others = [issue for issue in request.where(q=None).every_item() if issue["id"] not in unwanted]
    return listed(request.page_of(others), len(others))
