"""The cheapest route that we found through each job, for each contestant. A missing method means no route."""

import base64
import json
from collections.abc import Callable
from typing import Any

from bench.jobs import ADDITION, DEFINITION, EDITS, NOTES, REMARKS
from bench.world import PULL

Caller = Callable[..., str]


class Ours:
    def __init__(self, call: Caller) -> None:
        self.call = call

    def list_issues(self) -> None:
        self.call("list_issues")

    def read_thread(self) -> None:
        self.call("get_issue", number=7)

    def triage(self) -> None:
        labels = {"add_labels": ["security", "priority/high"], "remove_labels": ["needs triage"]}
        self.call("update_issues", numbers=list(range(1, 11)), **labels, milestone="v1.1", add_assignees=["member"])

    def find_definition(self) -> None:
        self.call("search_code", pattern=DEFINITION, context=20)

    def edit_two_files(self) -> None:
        files = [
            {"action": "edit", "path": path, "edits": [{"old_string": old, "new_string": new}]}
            for path, (old, new) in EDITS.items()
        ]
        self.call("commit_files", message="Reword", new_branch="wording", files=files)
        self.call("create_pull_request", head="wording", title="Reword")

    def explain_ci(self) -> None:
        self.call("get_ci_status", pull_number=PULL)

    def review(self) -> None:
        self.call("get_pull_request", number=PULL)
        self.call("get_pull_request_diff", number=PULL)
        comments = [{"path": path, "line": line, "body": "Import it."} for path, line in REMARKS.items()]
        self.call("review_pull_request", number=PULL, event="comment", comments=comments)

    def release(self) -> None:
        self.call("compare_commits", base="v1.0.0", head="main")
        self.call("create_release", tag="v1.1.0", body=NOTES)

    def append_to_wiki(self) -> None:
        self.call("write_wiki_page", title="Release process", append=ADDITION)

    def protect_main(self) -> None:
        self.call("search_api", query="protect main")
        path = "/repos/{owner}/{repo}/branch_protections"
        self.call("api_write", method="POST", path=path, body=json.dumps({"rule_name": "main"}))


class Rest:
    """It is given what a model would have to find out: every path, and the file that holds the definition."""

    def __init__(self, call: Caller) -> None:
        self.call = call

    def json(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.call(method, path=path, body=body) or "null")

    def list_issues(self) -> None:
        for page in (1, 2, 3):
            self.json("GET", f"/issues?type=issues&limit=50&page={page}")

    def read_thread(self) -> None:
        self.json("GET", "/issues/7")
        self.json("GET", "/issues/7/comments")

    def triage(self) -> None:
        [milestone] = self.json("GET", "/milestones")
        for issue in self.json("GET", "/issues?type=issues&limit=10&page=13"):
            kept = [label["name"] for label in issue["labels"] if label["name"] != "needs triage"]
            self.json("PUT", f"/issues/{issue['number']}/labels", {"labels": [*kept, "security", "priority/high"]})
            self.json("PATCH", f"/issues/{issue['number']}", {"milestone": milestone["id"], "assignees": ["member"]})

    def find_definition(self) -> None:
        self.call("GET", path="/raw/argparse.py")

    def edit_two_files(self) -> None:
        patch = ""
        for path, (old, new) in EDITS.items():
            lines = self.call("GET", path=f"/raw/{path}").split("\n")
            at = next(index for index, line in enumerate(lines) if old in line)
            before, after = lines[max(at - 1, 0) : at], lines[at + 1]
            hunk = [*(f" {line}" for line in before), f"-{lines[at]}", f"+{lines[at].replace(old, new)}", f" {after}"]
            span = f"{at + 1 - len(before)},{len(before) + 2}"
            patch += "\n".join(
                [f"diff --git a/{path} b/{path}", f"--- a/{path}", f"+++ b/{path}", f"@@ -{span} +{span} @@", *hunk, ""]
            )
        self.json(
            "POST", "/diffpatch", {"content": patch, "branch": "main", "new_branch": "wording", "message": "Reword"}
        )
        self.json("POST", "/pulls", {"head": "wording", "base": "main", "title": "Reword"})

    def explain_ci(self) -> None:
        self.json("GET", f"/pulls/{PULL}")
        [job] = self.json("GET", "/actions/jobs?status=failure")["jobs"]
        self.call("GET", path=f"/actions/jobs/{job['id']}/logs")

    def review(self) -> None:
        head = self.json("GET", f"/pulls/{PULL}")["head"]["sha"]
        self.call("GET", path=f"/pulls/{PULL}.diff")
        self.json("GET", f"/commits/{head}/statuses")
        self.json("GET", f"/issues/{PULL}/comments")
        for review in self.json("GET", f"/pulls/{PULL}/reviews"):
            self.json("GET", f"/pulls/{PULL}/reviews/{review['id']}/comments")
        comments = [{"path": path, "new_position": line, "body": "Import it."} for path, line in REMARKS.items()]
        self.json("POST", f"/pulls/{PULL}/reviews", {"event": "COMMENT", "comments": comments})

    def release(self) -> None:
        self.json("GET", "/commits?sha=main&not=v1.0.0&limit=50&stat=false&verification=false&files=false")
        self.json("POST", "/releases", {"tag_name": "v1.1.0", "body": NOTES})

    def append_to_wiki(self) -> None:
        page = self.json("GET", "/wiki/page/Release-process")
        content = base64.b64encode(base64.b64decode(page["content_base64"]) + ADDITION.encode()).decode()
        self.json("PATCH", "/wiki/page/Release-process", {"title": page["title"], "content_base64": content})

    def protect_main(self) -> None:
        self.json("POST", "/branch_protections", {"rule_name": "main"})


class Peer:
    """The package gitea-mcp 0.5.1. It too is given the file that holds the definition."""

    def __init__(self, call: Caller) -> None:
        self.call = lambda tool, **arguments: call(tool, owner="acme", repo="stdlib", **arguments)

    def list_issues(self) -> None:
        for page in (1, 2, 3):
            self.call("list_issues", limit=50, page=page)

    def read_thread(self) -> None:
        self.call("get_issue", issue_number=7)

    def triage(self) -> None:
        """It refuses the organisation's label, so that one is left out."""
        [milestone] = json.loads(self.call("list_milestones"))
        for issue in json.loads(self.call("list_issues", limit=10, page=13)):
            labels = [label["name"] for label in issue["labels"] if label["name"] != "needs triage"]
            change = {"labels": [*labels, "priority/high"], "milestone": milestone["id"], "assignees": ["member"]}
            self.call("update_issue", issue_number=issue["number"], **change)

    def find_definition(self) -> None:
        self.call("read_file", path="argparse.py")

    def edit_two_files(self) -> None:
        """It makes a commit for each file."""
        self.call("create_branch", new_branch_name="wording")
        for path, edit in EDITS.items():
            text = json.loads(self.call("read_file", path=path))["text"]
            self.call("commit_changes", branch="wording", path=path, content=text.replace(*edit), message="Reword")
        self.call("create_pr", head="wording", base="main", title="Reword")

    def review(self) -> None:
        """It has neither the diff nor reviews."""
        self.call("get_pull_request", pull_number=PULL)

    def release(self) -> None:
        """It cannot list commits."""
        self.call("create_release", tag_name="v1.1.0", name="v1.1.0", body=NOTES)
