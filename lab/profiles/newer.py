"""What Gitea 1.26 and 1.27 change, apart from Actions."""

import sqlite3
import threading
from dataclasses import replace

from lab.profiles import backstage
from lab.profiles.description import Description
from lab.profiles.engine import ANY_REQUEST, Request, adds, edited, on, read, refusal
from lab.profiles.replies import reply_on_line
from lab.proxy import Answer

MERGE_FIELDS = {
    "Do": "do",
    "MergeCommitID": "merge_commit_id",
    "MergeMessageField": "merge_message_field",
    "MergeTitleField": "merge_title_field",
}
ISSUE_EDITS = ("PATCH R/issues/{index}", "PATCH R/pulls/{index}")
# The real server checks and writes in one step.
ONE_EDIT_AT_A_TIME = threading.RLock()


@on(ANY_REQUEST)
def always_paged(request: Request) -> Answer:
    """Without `page`, a list gives its first page. Gitea 1.25 gives the whole timeline then, and some other lists."""
    is_paged = request.operation and "page" in request.profile.real.parameters(request.operation)
    if is_paged and request.parameter("page") in ("", "0"):
        request = request.where(page=1)
    return request.send()


def _describe_content_version(description: Description) -> None:
    for definition in ("Issue", "PullRequest", "EditIssueOption", "EditPullRequestOption"):
        description.add_fields(definition, content_version="integer")


@on(ANY_REQUEST, describe=_describe_content_version)
def content_version(request: Request) -> Answer:
    """Gitea 1.25 counts the edits of a body too, but only for its web pages."""
    if request.operation not in ISSUE_EDITS:
        return _with_versions(request)
    with ONE_EDIT_AT_A_TIME:
        expected = request.data.get("content_version")
        if expected is not None:
            current = read(_with_versions(replace(request, method="GET", body=b"")))
            if current and current["content_version"] != expected:
                return refusal(409, "the issue is already changed")
        return _with_versions(request)


def _with_versions(request: Request) -> Answer:
    def add_versions(data: object) -> None:
        for issue in request.objects(data, "Issue", "PullRequest"):
            repository = issue["base"]["repo_id"] if "base" in issue else issue["repository"]["id"]
            query = 'SELECT content_version FROM issue WHERE repo_id = ? AND "index" = ?'
            [stored] = backstage.sql(request.gitea, query, repository, issue["number"])
            issue["content_version"] = stored["content_version"] or 0

    return edited(request.send(), add_versions) if request.operation else request.send()


def _describe_merge_fields(description: Description) -> None:
    options = description.definitions["MergePullRequestOption"]
    options["properties"] = {MERGE_FIELDS.get(name, name): shape for name, shape in options["properties"].items()}
    options["required"] = ["do"]


@on("POST R/pulls/{index}/merge", describe=_describe_merge_fields)
def renamed_merge_fields(request: Request) -> Answer:
    """Only the names in the description count, which is the strictest reading of it."""
    old_names = {new: old for old, new in MERGE_FIELDS.items()}
    body = {old_names.get(name, name): value for name, value in request.data.items() if name not in MERGE_FIELDS}
    return request.carrying(body).send()


@adds({"POST R/pulls/{index}/comments/{id}/replies": "Reply to a pull request review comment"}, body="string")
def replies(request: Request) -> Answer:
    for review in request.to("GET R/pulls/{index}/reviews").every_item():
        for comment in read(request.to(f"GET R/pulls/{{index}}/reviews/{review['id']}/comments").send()) or []:
            if str(comment["id"]) == request.values["id"]:
                place = {"new_position": comment["position"], "old_position": comment["original_position"]}
                reply = {"path": comment["path"], "body": request.data["body"], **place}
                return reply_on_line(request, reply, status=201)
    return refusal(404, "not found")


@adds(
    {
        "POST R/pulls/comments/{id}/resolve": "Resolve a pull request review comment",
        "POST R/pulls/comments/{id}/unresolve": "Unresolve a pull request review comment",
    }
)
def resolves_threads(request: Request) -> Answer:
    repository = request.to("GET R").send()
    if repository.status != 200:
        return repository
    if not read(repository)["permissions"]["push"]:
        return refusal(403, "user should have permission to resolve comment")
    resolver = 0 if request.path.endswith("/unresolve") else _token_of(request)["uid"]
    statement = """
        UPDATE comment SET resolve_doer_id = ?
        WHERE id = ? AND line != 0 AND issue_id IN (SELECT id FROM issue WHERE repo_id = ?) RETURNING id
    """
    changed = backstage.sql(request.gitea, statement, resolver, request.values["id"], read(repository)["id"])
    return Answer(204) if changed else refusal(404, "not found")


@adds(
    {
        "POST R/issues/{index}/assignees": "Add assignees to an issue",
        "DELETE R/issues/{index}/assignees": "Remove assignees from an issue",
    },
    assignees="array",
)
def single_assignees(request: Request) -> Answer:
    with ONE_EDIT_AT_A_TIME:
        issue = request.to("GET R/issues/{index}").send()
        if issue.status != 200:
            return issue
        present, named = {user["login"] for user in read(issue)["assignees"] or []}, set(request.data["assignees"])
        wanted = present | named if request.method == "POST" else present - named
        answer = request.to("PATCH R/issues/{index}").carrying({"assignees": sorted(wanted)}).send()
    return replace(answer, status=200) if answer.status == 201 and request.method == "DELETE" else answer


@adds({"GET /token": "Get the currently authenticated token"})
def describes_its_token(request: Request) -> Answer:
    token = _token_of(request)
    if not token:
        return refusal(401, "token is required")
    user = {"id": token["uid"], "login": token["login"]}
    return Answer.of({"id": token["id"], "name": token["name"], "scopes": token["scope"].split(","), "user": user})


def _token_of(request: Request) -> sqlite3.Row | None:
    query = "SELECT t.*, user.name AS login FROM access_token t JOIN user ON user.id = uid WHERE token_last_eight = ?"
    return next(iter(backstage.sql(request.gitea, query, request.headers.get("authorization", "")[-8:])), None)


def _describe_compare_output(description: Description) -> None:
    description.add_parameters("GET R/compare/{basehead}", output="string")


@on("GET R/compare/{basehead}", describe=_describe_compare_output)
def compare_as_diff(request: Request) -> Answer:
    answer = request.send()
    if answer.status != 200 or request.parameter("output") != "diff":
        return answer
    diff = backstage.git(
        request.gitea, request.repository, "diff", "-M", "--end-of-options", request.values["basehead"]
    )
    return Answer(200, diff, {"Content-Type": "text/plain; charset=utf-8"})
