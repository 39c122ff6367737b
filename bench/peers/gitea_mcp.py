"""Gitea's own server of 26 March 2026, with its 49 grouped tools. It cannot read a commit's statuses."""

from collections.abc import Collection, Iterable, Iterator

from bench.peers.adapter import PAGE, Adapter, CiJob, Commit, File, Json, Pull


class GiteaMcp(Adapter):
    flags = ("-t", "stdio", "-H")
    who_am_i = "get_me"
    page_size = "perPage"

    def list_issues(self, state: str = "open", **filters: object) -> list[Json]:
        """List issues and pull requests, which it cannot tell apart but by their addresses."""
        return list(self.pages(self.ask, "list_issues", state=state, **filters))

    def list_open_issues(self) -> list[Json]:
        return self.list_issues()

    def search_issues(self, words: str = "", **filters: str) -> list[Json]:
        """Search all the owner's repositories."""
        return list(self.pages(self.call, "search_issues", query=words, owner=self.owner, **filters))

    def list_plans(self, **_: str) -> list[Json]:
        """List the owner's open issues with their assignees and milestones, which only a read of each one shows."""
        found = self.search_issues(state="open", type="issues")
        issues = [(row["repository"], self.at(row["repository"]).read_issue(row["number"])) for row in found]
        return [issue | {"repo": repo, "milestone": issue.get("milestone", {}).get("title")} for repo, issue in issues]

    def read_issue(self, number: int) -> Json:
        return self.ask("issue_read", method="get", index=number)

    def read_issues(self, numbers: Iterable[int]) -> list[Json]:
        return [self.read_issue(number) for number in numbers]

    def read_comments(self, number: int) -> list[Json]:
        return self.ask("issue_read", method="get_comments", index=number)

    def read_thread(self, number: int) -> None:
        self.read_issue(number)
        self.read_comments(number)

    def read_comment(self, number: int, comment: int) -> str:
        return next(one["body"] for one in self.read_comments(number) if one["id"] == comment)

    def comment(self, number: int, body: str) -> None:
        self.ask("issue_write", method="add_comment", index=number, body=body)

    def edit_comment(self, comment: int, body: str) -> None:
        self.ask("issue_write", method="edit_comment", commentID=comment, body=body)

    def close_issue(self, number: int) -> None:
        self.ask("issue_write", method="update", index=number, state="closed")

    def update_issue(self, number: int, milestone: int = 0, assignee: str = "") -> None:
        changes = ({"milestone": milestone} if milestone else {}) | ({"assignees": [assignee]} if assignee else {})
        self.ask("issue_write", method="update", index=number, **changes)

    def label_ids(self, *, with_the_owners: bool = False) -> dict[str, int]:
        labels = self.ask("label_read", method="list_repo_labels")
        if with_the_owners:
            labels += self.call("label_read", method="list_org_labels", org=self.owner)
        return {label["name"]: label["id"] for label in labels}

    def create_label(self, name: str, colour: str) -> int:
        return self.ask("label_write", method="create_repo_label", name=name, color=colour)["id"]

    def add_labels(self, number: int, ids: list[int]) -> None:
        self.ask("issue_write", method="add_labels", index=number, labels=ids)

    def replace_labels(self, number: int, ids: list[int]) -> None:
        self.ask("issue_write", method="replace_labels", index=number, labels=ids)

    def milestone_id(self, title: str) -> int:
        return self.ask("milestone_read", method="list", name=title)[0]["id"]

    def create_milestone(self, title: str) -> int:
        return self.ask("milestone_write", method="create", title=title)["id"]

    def list_pulls(self, state: str) -> list[Pull]:
        return [
            Pull(row["number"], row["user"], row["head"], row["merged"], row["created_at"], row["updated_at"])
            for row in self.pages(self.ask, "list_pull_requests", state=state)
        ]

    def read_pull(self, number: int) -> Json:
        return self.ask("pull_request_read", method="get", index=number)

    def read_feedback(self, number: int) -> list[Json]:
        """Read a pull request's comments and reviews. Return the reviews."""
        self.read_comments(number)
        return self.list_reviews(number)

    def read_pull_and_feedback(self, number: int) -> list[Json]:
        """Return the reviews."""
        self.read_pull(number)
        return self.read_feedback(number)

    def read_diff(self, number: int) -> str:
        return self.ask("pull_request_read", method="get_diff", index=number)

    def list_reviews(self, number: int) -> list[Json]:
        return self.ask("pull_request_read", method="get_reviews", index=number)

    def read_review_comments(self, number: int, review: int) -> None:
        self.ask("pull_request_read", method="get_review_comments", index=number, review_id=review)

    def reviewed_commit(self, number: int, user: str) -> str:
        """Find it by the time of the user's last review, since its reviews do not name their commits."""
        then = max(review["submitted_at"] for review in self.list_reviews(number) if review["user"] == user)
        return next(
            commit.sha for commit in self.list_commits(f"refs/pull/{number}/head", size=5) if commit.date <= then
        )

    def review(self, number: int, state: str, body: str = "", remarks: Iterable[tuple[str, int, str]] = ()) -> None:
        comments = [{"path": path, "new_line_num": line, "body": text} for path, line, text in remarks]
        texts = ({"body": body} if body else {}) | ({"comments": comments} if comments else {})
        self.ask("pull_request_review_write", method="create", index=number, state=state, **texts)

    def open_pull(self, head: str, base: str, title: str) -> Json:
        return self.ask("pull_request_write", method="create", head=head, base=base, title=title, body="")

    def merge(self, number: int, style: str = "merge") -> None:
        options = {} if style == "merge" else {"merge_style": style}
        self.merge_when_possible("pull_request_write", method="merge", index=number, **options)

    def list_root(self) -> list[str]:
        return [entry["name"] for entry in self.ask("get_dir_contents", ref="main", filePath="")]

    def list_files(self) -> list[Json]:
        return self.ask("get_repository_tree", tree_sha="main", recursive=True, perPage=1000)["tree"]

    def read_file(self, path: str, ref: str = "main") -> File:
        found = self.ask("get_file_contents", ref=ref, filePath=path)
        return File(self.decode(found["content"]), found["sha"])

    def read_text(self, path: str, ref: str = "main") -> str:
        return self.read_file(path, ref).text

    def read_lines(self, path: str, lines: range, ref: str = "main") -> list[str]:
        return self.read_text(path, ref).split("\n")[lines.start - 1 : lines.stop - 1]

    def write_file(self, path: str, file: File, branch: str, message: str, start: str = "") -> None:
        """Replace the blob `file.sha`. With `start`, the branch is a new one from there."""
        if start:
            self.create_branch(branch, start)
        change = {"filePath": path, "content": file.text, "sha": file.sha, "message": message}
        self.ask("create_or_update_file", **change, branch_name=branch)

    def delete_file(self, path: str, sha: str, branch: str, message: str, start: str = "") -> None:
        if start:
            self.create_branch(branch, start)
        self.ask("delete_file", filePath=path, sha=sha, message=message, branch_name=branch)

    def list_commits(self, ref: str = "main", path: str = "", size: int = PAGE) -> Iterator[Commit]:
        """Yield the history. With a smaller size, yield only so many commits."""
        filters = {"sha": ref} | ({"path": path} if path else {})
        if size < PAGE:
            return map(_commit, self.ask("list_commits", **filters, page=1, perPage=size))
        return map(_commit, self.pages(self.ask, "list_commits", **filters))

    def read_commit(self, sha: str) -> Commit:
        return _commit(self.ask("get_commit", sha=sha))

    def branch_tips(self) -> dict[str, str]:
        return {branch["name"]: branch["commit_sha"] for branch in self.list_branches()}

    def is_protected(self, name: str) -> bool:
        return any(branch["name"] == name and branch["protected"] for branch in self.list_branches())

    def side_branch_dates(self) -> list[str]:
        return [self.read_commit(sha).date for name, sha in self.branch_tips().items() if name != "main"]

    def list_tags(self) -> list[Json]:
        return list(self.pages(self.ask, "list_tags"))

    def commit_of_tag(self, tag: str) -> str:
        return self.ask("get_tag", tag_name=tag)["commit_sha"]

    def create_release(self, tag: str, notes: str) -> None:
        self.ask("create_release", tag_name=tag, target="main", title=tag, body=notes)

    def read_release(self, tag: str) -> Json:
        return next(release for release in self.ask("list_releases") if release["tag_name"] == tag)

    def edit_release(self, release: Json, notes: str) -> None:
        """Delete it and create it again, since no tool edits one. That would lose its assets."""
        self.ask("delete_release", id=release["id"])
        self.create_release(release["tag_name"], notes)

    def list_wiki_pages(self) -> dict[str, str]:
        """Return each page's name, by its title."""
        return {page["title"]: page["sub_url"] for page in self.ask("wiki_read", method="list")}

    def read_wiki_page(self, name: str) -> str:
        return self.decode(self.ask("wiki_read", method="get", pageName=name)["content_base64"])

    def write_wiki_page(self, name: str, title: str, text: str) -> None:
        self.ask("wiki_write", method="update", pageName=name, title=title, content=text)

    def list_jobs(self, **filters: object) -> list[Json]:
        return self.ask("actions_run_read", method="list_jobs", perPage=PAGE, **filters).get("jobs", [])

    def list_jobs_of_run(self, run: int) -> list[Json]:
        return self.ask("actions_run_read", method="list_run_jobs", run_id=run)["jobs"]

    def failed_job_of_pull(self, _number: int) -> int:
        """Take the repository's only failed job, which saves reading the pull request and the runs."""
        [job] = self.list_jobs(status="failure")
        return job["id"]

    def jobs_of(self, commits: Collection[str] = ()) -> list[CiJob]:
        """List every attempt at a job on these commits, or on any, oldest first."""
        runs = self.ask("actions_run_read", method="list_runs", perPage=PAGE)["workflow_runs"]
        shas = {run["id"]: run["head_sha"] for run in runs}
        jobs = [
            CiJob(job["id"], job["name"], shas[job["run_id"]], job["conclusion"] == "failure")
            for job in self.list_jobs()
        ]
        return [job for job in jobs if not commits or job.commit in commits]

    def recent_jobs(self) -> list[CiJob]:
        return self.jobs_of()

    def read_log(self, job: int, lines: int) -> str:
        return self.ask("actions_run_read", method="get_job_log_preview", job_id=job, tail_lines=lines)["log"]


def _commit(row: Json) -> Commit:
    return Commit(row["sha"], row["author"]["name"], row["author"]["date"], row["message"])
