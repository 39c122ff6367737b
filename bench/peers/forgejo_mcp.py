"""forgejo-mcp 2.34.1, through its tools, and through its resources where they save a call or show more.

It cannot read Gitea's lists of runs and jobs. It finds a job through the link in a commit's status, if there is one.
"""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from bench.peers.adapter import READ_RESOURCE, Adapter, CiJob, Commit, File, Json, Pull

BYTES_IN_A_LOG_LINE = 90


class ForgejoMcp(Adapter):
    flags = ("--transport", "stdio", "--url")
    who_am_i = "get_my_user_info"
    page_size = "limit"

    def resource(self, path: str) -> Any:
        return self.call(READ_RESOURCE, uri=f"forgejo://repo/{self.repo}/{path}")

    def list_issues(self, state: str = "open", **filters: object) -> list[Json]:
        return list(self.pages(self.ask, "list_repo_issues", state=state, **filters))

    def list_open_issues(self) -> list[Json]:
        return self.list_issues(type="issues")

    def search_issues(self, words: str = "", **filters: str) -> list[Json]:
        """Search all the owner's repositories."""

        def ask(tool: str, **arguments: object) -> list[Json]:
            return self.call(tool, owner=self.owner, **arguments)["issues"]

        rows = self.pages(ask, "search_issues", **({"q": words} if words else {}), **filters)
        return [row | {"repository": row["repository"]["full_name"]} for row in rows]

    def list_plans(self, **filters: str) -> list[Json]:
        """List the owner's open issues with their assignees, milestones and due dates."""
        return [
            row
            | {"repo": row["repository"], "milestone": (row["milestone"] or {}).get("title")}
            | {"assignees": [user["login"] for user in row["assignees"] or ()]}
            for row in self.search_issues(type="issues", **filters)
        ]

    def list_blockers(self, number: int) -> list[Json]:
        return self.ask("list_issue_dependencies", index=number)["issues"]

    def read_issue(self, number: int) -> Json:
        return self.ask("get_issue_by_index", index=number)

    def read_issues(self, numbers: Collection[int]) -> list[Json]:
        return [issue for issue in self.list_issues(type="issues") if issue["number"] in numbers]

    def read_comments(self, number: int) -> list[Json]:
        return self.resource(f"issue/{number}/comments")["comments"]

    def read_thread(self, number: int) -> None:
        self.resource(f"issue/{number}")

    def read_comment(self, _number: int, comment: int) -> str:
        return self.ask("get_issue_comment", comment_id=comment)["body"]

    def comment(self, number: int, body: str) -> None:
        self.ask("create_issue_comment", index=number, body=body)

    def edit_comment(self, comment: int, body: str) -> None:
        self.ask("edit_issue_comment", comment_id=comment, body=body)

    def close_issue(self, number: int) -> None:
        self.ask("issue_state_change", index=number, state="closed")

    def update_issue(self, number: int, milestone: int = 0, assignee: str = "") -> None:
        changes = ({"milestone": str(milestone)} if milestone else {}) | ({"assignee": assignee} if assignee else {})
        self.ask("update_issue", index=number, **changes)

    def label_ids(self, *, with_the_owners: bool = False) -> dict[str, int]:
        labels = self.ask("list_repo_labels", **({} if with_the_owners else {"include_org_labels": False}))
        return {label["name"]: label["id"] for label in labels}

    def create_label(self, name: str, colour: str) -> int:
        return self.ask("create_repo_label", name=name, color=colour)["id"]

    def add_labels(self, number: int, ids: list[int]) -> None:
        self.ask("add_issue_labels", index=number, labels=",".join(map(str, ids)))

    def remove_label(self, number: int, label: int) -> None:
        self.ask("remove_issue_labels", index=number, labels=str(label))

    def milestone_id(self, title: str) -> int:
        return next(milestone["id"] for milestone in self.ask("list_repo_milestones") if milestone["title"] == title)

    def list_pulls(self, state: str) -> list[Pull]:
        return [
            Pull(
                row["number"],
                row["user"]["login"],
                row["head"]["ref"],
                row["merged"],
                row["created_at"],
                row["updated_at"],
            )
            for row in self.pages(self.ask, "list_repo_pull_requests", state=state)
        ]

    def read_pull(self, number: int) -> Json:
        return self.ask("get_pull_request_by_index", index=number)

    def read_pull_and_feedback(self, number: int) -> list[Json]:
        """Return the reviews."""
        return self.resource(f"pr/{number}")["recent_reviews"]

    read_feedback = read_pull_and_feedback

    def read_diff(self, number: int) -> str:
        return self.ask("get_pull_request_diff", index=number)

    def list_reviews(self, number: int) -> list[Json]:
        reviews = self.ask("list_pull_reviews", index=number) or []
        return [review | {"user": (review["user"] or {}).get("login")} for review in reviews]

    def read_review_comments(self, number: int, review: int) -> None:
        self.ask("list_pull_review_comments", index=number, id=review)

    def reviewed_commit(self, number: int, user: str) -> str:
        return [review["commit_id"] for review in self.list_reviews(number) if review["user"] == user][-1]

    def review(self, number: int, state: str, body: str = "", remarks: Iterable[tuple[str, int, str]] = ()) -> None:
        comments = [{"path": path, "new_position": line, "body": text} for path, line, text in remarks]
        texts = ({"body": body} if body else {}) | ({"comments": json.dumps(comments)} if comments else {})
        self.ask("create_pull_review", index=number, state=state, **texts)

    def open_pull(self, head: str, base: str, title: str) -> Json:
        return self.ask("create_pull_request", head=head, base=base, title=title)

    def merge(self, number: int, style: str = "merge") -> None:
        self.merge_when_possible("merge_pull_request", index=number, style=style)

    def list_root(self) -> list[str]:
        return [entry["path"] for entry in self.ask("get_repo_tree", ref="main", page=1, limit=1000)["tree"]]

    def list_files(self) -> list[Json]:
        return self.ask("get_repo_tree", ref="main", recursive=True, page=1, limit=1000)["tree"]

    def read_file(self, path: str, ref: str = "main") -> File:
        found = self.ask("get_file_content", ref=ref, filePath=path, with_metadata=True)
        return File(self.decode(found["content"]), found["sha"])

    def read_text(self, path: str, ref: str = "main") -> str:
        return self.ask("get_file_content", ref=ref, filePath=path)

    def read_lines(self, path: str, lines: range, ref: str = "main") -> list[str]:
        return self.ask("get_file_content", ref=ref, filePath=path, start_line=lines[0], end_line=lines[-1]).split("\n")

    def write_file(self, path: str, file: File, branch: str, message: str, start: str = "") -> None:
        """Replace the blob `file.sha`. With `start`, the branch is a new one from there."""
        self.ask("update_file", filePath=path, content=file.text, sha=file.sha, message=message, **_onto(branch, start))

    def delete_file(self, path: str, sha: str, branch: str, message: str, start: str = "") -> None:
        self.ask("delete_file", filePath=path, sha=sha, message=message, **_onto(branch, start))

    def list_commits(self, ref: str = "main", path: str = "") -> Iterator[Commit]:
        for row in self.pages(self.ask, "list_repo_commits", sha=ref, **({"path": path} if path else {})):
            author = row["commit"]["author"]
            yield Commit(row["sha"], author["name"], author["date"], row["commit"]["message"])

    def commit_of(self, ref: str) -> str:
        """Read one entry of the tree, which is its shortest result that names the commit."""
        return self.ask("get_repo_tree", ref=ref, page=1, limit=1)["sha"]

    commit_of_tag = commit_of

    def branch_tips(self) -> dict[str, str]:
        return {branch["name"]: branch["commit"]["id"] for branch in self.list_branches()}

    def side_branch_dates(self) -> list[str]:
        return [branch["commit"]["timestamp"] for branch in self.list_branches() if branch["name"] != "main"]

    def is_protected(self, name: str) -> bool:
        return any(rule["rule_name"] == name for rule in self.resource("branch_protections")["branch_protections"])

    def protect_branch(self, name: str) -> None:
        self.ask("create_branch_protection", branch_name=name)

    def create_release(self, tag: str, notes: str) -> int:
        return self.ask("create_release", tag_name=tag, target_commitish="main", name=tag, body=notes)["id"]

    def read_release(self, tag: str) -> Json:
        return self.ask("get_release_by_tag", tag=tag)

    def edit_release(self, release: Json, notes: str) -> None:
        self.ask("edit_release", release_id=release["id"], body=notes)

    def attach(self, release: int, file: Path) -> None:
        self.ask("create_release_attachment", release_id=release, file_path=str(file))

    def list_wiki_pages(self) -> dict[str, str]:
        """Return each page's name, by its title."""
        return {page["title"]: page["page_name"] for page in self.ask("list_wiki_pages")["pages"]}

    def read_wiki_page(self, name: str) -> str:
        return self.ask("get_wiki_page", page_name=name)["content"]

    def write_wiki_page(self, name: str, title: str, text: str) -> None:
        self.ask("update_wiki_page", page_name=name, title=title, content=text)

    def list_results(self, commit: str) -> list[Json]:
        """List a commit's statuses that are no longer pending, oldest first."""
        statuses = self.resource(f"commit/{commit}/status")["statuses"]
        return sorted((one for one in statuses if one["state"] != "pending"), key=lambda one: one["created_at"])

    def is_green(self, commit: str) -> bool:
        return set({one["context"]: one["state"] for one in self.list_results(commit)}.values()) == {"success"}

    def is_red(self, commit: str) -> bool:
        return "failure" in {one["context"]: one["state"] for one in self.list_results(commit)}.values()

    def failed_job_of_pull(self, number: int) -> int:
        return next(job.id for job in self.jobs_of([self.commit_of(f"refs/pull/{number}/head")]) if job.has_failed)

    def jobs_of(self, commits: Iterable[str]) -> list[CiJob]:
        """List every attempt at a job on these commits, oldest first."""
        return [
            CiJob(int(one["target_url"].rpartition("/")[2]), one["context"], commit, one["state"] == "failure")
            for commit in commits
            for one in self.list_results(commit)
        ]

    def recent_jobs(self) -> list[CiJob]:
        return self.jobs_of([commit.sha for commit in self.list_commits()][::-1])

    def read_log(self, job: int, lines: int) -> str:
        return self.ask("get_action_job_logs", job_id=job, max_bytes=lines * BYTES_IN_A_LOG_LINE)["content"]


class LeanForgejoMcp(ForgejoMcp):
    """The same server, in the jobs where more calls save it many bytes, so that each measure meets its best route."""

    only_for = (
        "list_issues",
        "review_the_rename",
        "ask_who_is_overloaded",
        "ask_what_is_late",
        "move_to_the_next_sprint",
    )

    def list_open_issues(self) -> list[Json]:
        """Read the resource, which has short rows, but only thirty on a page."""
        issues: list[Json] = []
        for page in itertools.count(1):
            found = self.resource(f"issues?page={page}")
            issues += [row | {"number": row["index"]} for row in found["issues"] if not row.get("is_pull")]
            if not found.get("truncated"):
                break
        return issues

    def list_plans(self, **_: str) -> list[Json]:
        names = [repo["full_name"] for repo in self.call("search_repos", keyword=f"{self.owner}/")]
        return [row | {"repo": name} for name in names for row in self.at(name).list_open_issues()]

    def read_diff(self, number: int) -> str:
        """Read the files one by one, and leave out those that are generated."""
        paths = [file["filename"] for file in self.pages(self.ask, "list_pull_request_files", index=number)]
        wanted = [path for path in paths if not path.endswith(".lock")]
        return "\n".join(self.ask("get_pull_request_diff", index=number, file_path=path) for path in wanted)


def _onto(branch: str, start: str) -> dict[str, str]:
    return {"branch_name": start, "new_branch_name": branch} if start else {"branch_name": branch}
