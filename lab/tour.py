"""One pass along the main paths, for the requests that they make. tests/places checks what they do."""

from collections.abc import Iterator
from typing import Any

from lab.project import Project, eventually
from lab.runner import Runner, workflow
from lab.session import Session

FILE = "src/app/a.txt"


def tour(mcp: Session, project: Project) -> Iterator[str]:
    """Yields the first line of each failure, and goes on."""
    for tool, arguments in _calls(project):
        result = mcp.call(tool, **arguments)
        if result.failed:
            yield f"{tool}: {result.text.splitlines()[0]}"


def _calls(project: Project) -> Iterator[tuple[str, dict[str, Any]]]:
    triggers = "{push: {branches: [main]}, workflow_dispatch: {}}"
    project.push({FILE: "one\n", "old.txt": "old\n", ".gitea/workflows/ci.yml": workflow("test", on=triggers)})
    Runner(project).run(test=("failure", ["error: it broke"]))
    project.label("bug")
    project.api("POST", "/milestones", {"title": "v1"})
    edits = [{"old_string": "one", "new_string": "two"}]

    yield "get_me", {}
    yield "get_repo", {}
    yield "search_repos", {"query": "tour", "owner": "acme"}
    yield "list_notifications", {"all": True}
    yield "create_issue", {"title": "Crash", "body": "one", "labels": ["bug"], "assignees": ["@me"], "milestone": "v1"}
    yield "list_issues", {"query": "crash", "labels": ["bug"], "author": "@me", "milestone": "v1", "since": "7d"}
    yield "list_issues", {"repo": "*", "assignee": "@me"}
    yield "update_issues", {"numbers": [1], "edits": edits, "add_assignees": ["owner"], "state": "closed"}
    yield "add_comment", {"number": 1, "body": "Done."}
    [*_, comment] = project.get("/issues/1/comments")
    yield "update_comment", {"comment_id": comment["id"], "body": "Done at last."}
    yield "update_issues", {"numbers": [1], "add_labels": ["new"], "milestone": "v2", "create_missing": True}
    yield "list_issues", {"similar_to": 1}
    yield "list_issues", {"mentioned": "@me", "until": "1d", "state": "all"}
    yield "get_issue", {"number": 1}

    yield "get_file_contents", {"path": FILE}
    yield "get_file_contents", {"paths": [FILE, "old.txt"]}
    yield "get_repository_tree", {}
    yield "search_code", {"pattern": "one"}
    files = [{"action": "edit", "path": FILE, "edits": edits}, {"action": "rename", "path": "old.txt", "new_path": "b"}]
    yield "commit_files", {"message": "Count on", "new_branch": "fix/a", "files": files}
    yield "create_branch", {"branch": "fix/b"}
    yield "list_refs", {}
    yield "list_commits", {"path": FILE, "since": "7d"}
    yield "get_commit", {"ref": "fix/a"}
    yield "compare_commits", {"base": "main", "head": "fix/a", "diff": True}

    yield "get_ci_status", {}
    yield "get_job_log", {"job_id": project.get("/actions/jobs")["jobs"][0]["id"]}
    yield "list_runs", {"job": "test"}
    yield "run_workflow", {"workflow": "ci.yml"}

    yield "create_pull_request", {"head": "fix/a", "title": "Count on", "draft": True, "reviewers": ["owner"]}
    yield "update_pull_request", {"number": 2, "draft": False, "body": "Why not."}
    yield "list_pull_requests", {"author": "@me", "base": "main", "labels": ["bug"]}
    yield "get_pull_request_diff", {"number": 2}
    yield "review_pull_request", {"number": 2, "event": "comment", "comments": [{"path": FILE, "line": 1, "body": "?"}]}
    review = max(found["id"] for found in project.get("/pulls/2/reviews"))
    [comment] = project.get(f"/pulls/2/reviews/{review}/comments")
    yield "add_comment", {"number": 2, "body": "Yes.", "reply_to": comment["id"]}
    yield "get_pull_request", {"number": 2}
    yield "get_pull_request_diff", {"number": 2, "since": "my_review"}
    eventually(lambda: project.get("/pulls/2")["mergeable"])
    merge = {"style": "squash", "title": "Count on", "delete_branch": True, "ignore_checks": True}
    yield "merge_pull_request", {"number": 2, "head_sha": project.head("fix/a"), **merge}
    yield "list_pull_requests", {"state": "merged", "since": "7d", "query": "count"}

    yield "blame", {"path": FILE}
    yield "list_commits", {"ref": "*", "changed": "two", "author": "@me"}
    yield "list_refs", {"contains": "#2"}
    yield "list_refs", {"merged": True}
    yield "cherry_pick", {"commits": ["#2"], "revert": True, "new_branch": "undo"}
    yield "delete_branches", {"branches": ["fix/b"]}

    yield "write_wiki_page", {"title": "Home", "content": "one\n"}
    yield "write_wiki_page", {"title": "Home", "edits": edits}
    yield "get_wiki_page", {"title": "Home"}
    yield "get_wiki_page", {"query": "two"}
    yield "create_release", {"tag": "v1", "body": "The notes."}
    yield "update_release", {"tag": "v1", "title": "The first"}
    yield "upload_attachment", {"name": "sums.txt", "release": "v1", "content": "abc"}
    yield "list_releases", {"tag": "v1"}
