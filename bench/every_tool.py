"""A usual call of each tool on the team's repository, and one more for each way that takes other requests."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from bench import team as facts
from bench.harder_jobs import FIVE_FILES, its_commit, puzzling_line
from bench.harder_routes import CORRECTION
from bench.long_history import BUSY_FILE
from bench.team import Team
from lab.project import eventually

API = "/repos/{owner}/{repo}"


class Case(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.tool}, {self.variant}" if self.variant else self.tool


def reads(team: Team) -> Iterator[Case]:
    project = team.project
    files = {"attachment": ("trace.txt", b"It hangs here.\n")}
    attachment = project.api("POST", f"/issues/{team.original}/assets", files=files)
    [job, *_] = project.get(f"/actions/runs/{team.failed_run['id']}/jobs")["jobs"]

    yield Case("get_me", {})
    yield Case("list_notifications", {"all": True})
    yield Case("search_repos", {"query": "platform"})
    yield Case("get_inbox", {})
    yield Case("list_activity", {"since": "1h"})
    yield Case("get_repo", {})
    yield Case("get_file_contents", {"path": BUSY_FILE})
    yield Case("get_file_contents", {"paths": FIVE_FILES}, "five files")
    yield Case("get_repository_tree", {"glob": "service/*"})
    yield Case("search_code", {"pattern": facts.FUNCTION})
    yield Case("blame", {"path": BUSY_FILE, "start_line": 10, "end_line": 40})
    yield Case("list_commits", {})
    yield Case("list_commits", {"path": BUSY_FILE}, "of a file")
    yield Case("list_commits", {"query": "deadlock", "author": "Chen"}, "by words and author")
    yield Case("list_commits", {"changed": puzzling_line(project)[1], "path": BUSY_FILE}, "by changed text")
    yield Case("get_commit", {"ref": its_commit(project)})
    yield Case("compare_commits", {"base": team.release, "head": "main", "diff": True})
    yield Case("list_refs", {})
    yield Case("list_refs", {"kind": "tag", "contains": its_commit(project)}, "tags that contain a commit")
    yield Case("list_refs", {"merged": True}, "merged")
    yield Case("list_issues", {})
    yield Case("list_issues", {"query": "timeout", "labels": ["bug"]}, "by words and label")
    yield Case("list_issues", {"similar_to": team.duplicate}, "similar")
    yield Case("get_issue", {"number": team.original})
    yield Case("list_pull_requests", {})
    yield Case("list_pull_requests", {"state": "merged", "since": "7d"}, "merged this week")
    yield Case("get_pull_request", {"number": team.reviewed})
    yield Case("get_pull_request", {"number": team.conflicting}, "with a conflict and no checks")
    yield Case("get_pull_request_diff", {"number": team.reviewed})
    yield Case("get_pull_request_diff", {"number": team.reviewed, "since": "my_review"}, "since my review")
    yield Case("get_pull_request_diff", {"number": team.conflicting, "conflicts": True}, "conflicts")
    yield Case("get_ci_status", {"pull_number": team.reviewed})
    yield Case("get_ci_status", {"run_id": team.failed_run["id"]}, "of a failed run")
    yield Case("get_job_log", {"job_id": job["id"], "pattern": "error"})
    yield Case("list_runs", {"job": "test"})
    yield Case("list_releases", {})
    yield Case("get_wiki_page", {"title": facts.WIKI_PAGE})
    yield Case("get_wiki_page", {"query": "signing key"}, "by words")
    yield Case("get_attachment", {"url": attachment["browser_download_url"]})
    yield Case("search_api", {"query": "log hours"})
    yield Case("api_read", {"path": f"{API}/milestones"})


def writes(team: Team) -> Iterator[Case]:
    project = team.project
    edit = {"action": "edit", "path": "service/log.py", "edits": [{"old_string": "json", "new_string": "text"}]}
    resolutions = [{"path": facts.SETTINGS, "take": "ours"}]
    remark = {"path": "service/pool.py", "line": 2, "body": "Good."}

    yield Case("create_repo", {"repo": "member/notes"})
    yield Case("create_issue", {"title": "Crash", "labels": ["bug"], "assignees": ["@me"], "milestone": "Backlog"})
    yield Case("update_issues", {"numbers": [1], "state": "closed", "comment": "Done."})
    triage = {"add_labels": ["security"], "milestone": "Backlog", "add_assignees": ["@me"]}
    yield Case("update_issues", {"numbers": [2, 3, 5], **triage}, "triage")
    yield Case("create_issues", {"issues": [{"title": "Plan the release"}]})
    yield Case("add_comment", {"number": 2, "body": "On it."})
    yield Case("update_comment", {"comment_id": team.comment, "edits": CORRECTION})
    yield Case("upload_attachment", {"name": "sums.txt", "number": 2, "content": "abc"})
    yield Case("cherry_pick", {"commits": [f"#{team.fix}"], "branch": facts.RELEASE_BRANCH, "new_branch": "backport"})
    yield Case("cherry_pick", {"commits": [f"#{team.regretted}"], "revert": True, "new_branch": "undo"}, "revert")
    arguments = {"number": team.conflicting, "update_branch": True, "resolutions": resolutions}
    yield Case("update_pull_request", arguments, "resolving a conflict")
    yield Case("delete_branches", {"branches": team.stale_branches[-3:]})
    yield Case("create_branch", {"branch": "idea"})
    yield Case("commit_files", {"message": "Log as text", "new_branch": "logs", "files": [edit]})
    yield Case("commit_files", {"message": "Log as text", "branch": "idea", "files": [edit]}, "on a branch")
    yield Case(
        "replace_in_files",
        {"pattern": facts.FUNCTION, "replacement": "renamed", "message": "Rename", "new_branch": "renamed"},
    )
    yield Case("create_pull_request", {"head": "logs", "title": "Log as text", "reviewers": ["owner"]})
    yield Case("update_pull_request", {"number": team.conflicting, "title": "Use more workers"})
    yield Case("review_pull_request", {"number": team.reviewed, "event": "approve", "comments": [remark]})
    eventually(lambda: project.get(f"/pulls/{team.reviewed}")["mergeable"])
    yield Case("merge_pull_request", {"number": team.reviewed, "head_sha": project.head("feature/pool")})
    yield Case("run_workflow", {"workflow": "ci.yml"})
    yield Case("create_release", {"tag": "v99.0.0", "body": "The notes."})
    yield Case("update_release", {"tag": team.release, "edits": CORRECTION})
    yield Case("write_wiki_page", {"title": facts.WIKI_PAGE, "append": "Then tell the team.\n"})
    yield Case("api_write", {"method": "POST", "path": f"{API}/milestones", "body": '{"title": "Later"}'})
