"""The writes of the fault run. Each leaves a mark of its own, which can be counted in what Gitea holds."""

import base64
import itertools
import json
import re
import threading
from collections.abc import Mapping
from contextlib import suppress

from lab.project import Project
from lab.proxy import Seen
from lab.session import Session

WRITES = (
    "add_comment",
    "create_issue",
    "update_issues",
    "commit_files",
    "write_wiki_page",
    "update_comment",
    "update_release",
    "cherry_pick",
    "update_pull_request",
    "delete_branches",
    "replace_in_files",
    "create_issues",
    "api_write",
    "merge_pull_request",
)
BATCHES = ("create_issues", "api_write", "merge_pull_request")
"""Each of these writes two items."""


def marks_of(number: int) -> list[str]:
    return [f"<{number}a>", f"<{number}b>"]


class Writes:
    def __init__(self, project: Project, tools: Mapping[int, str]) -> None:
        """`tools` has the tool of each write, by the number of its call."""
        self.project, self._tools = project, tools
        self._picks: dict[int, str] = {}
        self._pulls: dict[int, int] = {}
        self._to_merge: dict[int, list[str]] = {}
        self._fill()

    def arguments(self, number: int) -> dict[str, object]:
        mark = f"<{number}>"
        edits = [{"old_string": "END", "new_string": f"{mark}END"}]
        resolved = [{"path": "side", "take": "ours"}]
        first, second = marks_of(number)
        milestones = f"/repos/{self.project.name}/milestones"
        return {
            "add_comment": {"number": 1, "body": mark},
            "create_issue": {"title": mark, "labels": ["security", f"label-{number}"], "create_missing": True},
            "update_issues": {"numbers": [1], "edits": edits},
            "commit_files": {
                "message": "Add a mark",
                "branch": "main",
                "files": [{"action": "edit", "path": "log", "edits": edits}],
            },
            "write_wiki_page": {"title": "Log", "append": mark},
            "update_comment": {"comment_id": self._comment, "edits": edits},
            "update_release": {"tag": "v1", "edits": edits},
            "cherry_pick": {"commits": [self._picks.get(number)], "branch": "main"},
            "update_pull_request": {"number": self._pulls.get(number), "update_branch": True, "resolutions": resolved},
            "delete_branches": {"branches": [f"merged-{number}"]},
            "replace_in_files": {
                "pattern": f"word-{number}.",
                "replacement": mark,
                "message": "Mark",
                "branch": "main",
            },
            "create_issues": {"issues": [{"title": first}, {"title": second, "blocked_by": [first]}]},
            "api_write": {
                "requests": [
                    {"method": "POST", "path": milestones, "body": json.dumps({"title": title})}
                    for title in (first, second)
                ]
            },
            "merge_pull_request": {"pulls": self._to_merge.get(number), "style": "squash"},
        }[self._tools[number]] | ({} if self._tools[number] == "api_write" else {"repo": self.project.name})

    def show_pulls(self, mcp: Session) -> None:
        """Read the pull requests that are to be merged, since none is merged unread."""
        for number in itertools.chain(*self._to_merge.values()):
            mcp.get_pull_request(repo=self.project.name, number=int(number[1:]))

    def times_stored(self) -> dict[int, float]:
        """Count how often each write is stored. A batch of which only one item is stored counts a half."""
        project = self.project
        project.git("fetch", "--quiet", "--prune", project.remote, "+refs/heads/*:refs/stored/*")
        texts = self._texts()
        return {number: self._times(number, tool, texts) for number, tool in self._tools.items()}

    def doubled_labels(self) -> list[str]:
        names = [label["name"] for label in self._all("/labels")]
        return sorted({name for name in names if names.count(name) > 1})

    def _times(self, number: int, tool: str, texts: str) -> float:
        git = self.project.git
        if tool in BATCHES:
            counts = [texts.count(mark) for mark in marks_of(number)]
            return max(counts) if max(counts) > 1 else sum(counts) / len(counts)
        if tool == "delete_branches":
            return 0 if git("for-each-ref", f"refs/stored/merged-{number}") else 1
        if tool == "update_pull_request":
            is_resolved = git("show", f"refs/stored/head-{number}:side") == "ours\n"
            return int(git("rev-list", "--count", "--merges", f"refs/stored/head-{number}")) if is_resolved else -1
        if tool == "cherry_pick" and git("ls-tree", "refs/stored/main", f"picked-{number}"):
            return git("log", "--format=%s", "refs/stored/main").count(f"<{number}>")
        return texts.count(f"<{number}>")

    def _texts(self) -> str:
        project = self.project
        texts = [issue["title"] + issue["body"] for issue in self._all("/issues", "&type=issues")]
        texts += [milestone["title"] for milestone in self._all("/milestones")]
        texts += [project.git("log", "--format=%s", "refs/stored/trunk"), project.git("show", "refs/stored/main:words")]
        texts += [comment["body"] for comment in project.get("/issues/1/comments")]
        texts += [project.get("/releases/tags/v1")["body"], project.git("show", "refs/stored/main:log")]
        return "".join(texts) + base64.b64decode(project.get("/wiki/page/Log")["content_base64"]).decode()

    def _all(self, path: str, filters: str = "") -> list[dict]:
        pages = (self.project.get(f"{path}?limit=50&page={page}{filters}") for page in itertools.count(1))
        return [item for page in itertools.takewhile(bool, pages) for item in page]

    def _fill(self) -> None:
        project = self.project
        words = "".join(f"word-{number}.\n" for number in self._tools)
        project.push({"log": "END", "side": "neither\n", "words": words})
        project.git("branch", "trunk")
        for branch, text in (("base", "theirs\n"), ("head", "ours\n")):
            project.git("checkout", "--quiet", "-b", branch, "main")
            project.commit({"side": text})
        project.git("checkout", "--quiet", "-b", "picks", "main")
        for number, tool in self._tools.items():
            if tool == "cherry_pick":
                self._picks[number] = project.commit({f"picked-{number}": "\n"}, f"<{number}>")
            elif tool == "update_pull_request":
                project.git("branch", f"head-{number}", "head")
            elif tool == "delete_branches":
                project.git("branch", f"merged-{number}", "main")
        merges = [number for number, tool in self._tools.items() if tool == "merge_pull_request"]
        for mark in itertools.chain(*map(marks_of, merges)):
            project.git("checkout", "--quiet", "-b", f"merge-{mark[1:-1]}", "main")
            project.commit({f"merged-{mark[1:-1]}": "\n"})
        project.publish()
        project.issue(body="END")
        self._comment = project.comment(1, "END")
        for number, tool in self._tools.items():
            if tool == "update_pull_request":
                self._pulls[number] = project.pull(f"head-{number}", base="base")
        for number in merges:
            pulls = [project.pull(f"merge-{mark[1:-1]}", mark, base="trunk") for mark in marks_of(number)]
            self._to_merge[number] = [f"#{pull}" for pull in pulls]
        project.api("POST", "/releases", {"tag_name": "v1", "body": "END"})
        project.api("POST", "/wiki/new", {"title": "Log", "content_base64": base64.b64encode(b"Start").decode()})


class Rival:
    """A second writer, who pushes to a branch just before our write to it arrives."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self.pushed: list[tuple[str, str]] = []
        """The branch and the mark of each push that Gitea took."""

    def get_ahead_of(self, request: Seen) -> None:
        if request.path.endswith("/git-receive-pack") and (named := re.search(rb"refs/heads/([\w-]+)", request.body)):
            self._push(named[1].decode())
        elif request.method == "POST" and request.path.endswith("/contents"):
            self._push("main")

    def lost(self) -> list[str]:
        """Ask after `Writes.times_stored`, which fetches the branches."""
        with self._lock:
            return [
                f"{mark} on {branch}"
                for branch, mark in self.pushed
                if mark not in self._project.git("show", f"refs/stored/{branch}:log", check=False)
            ]

    def _push(self, branch: str) -> None:
        project = self._project
        with self._lock, suppress(RuntimeError):  # we were first after all, or Gitea is down
            mark = f"(rival {next(self._numbers)})"
            project.git("fetch", "--quiet", "--no-tags", project.remote, branch)
            project.git("checkout", "--quiet", "--detach", "FETCH_HEAD")
            lease = f"--force-with-lease={branch}:{project.git('rev-parse', 'HEAD').strip()}"
            project.commit({"log": mark.encode() + (project.clone / "log").read_bytes()})
            project.git("push", "--quiet", lease, project.remote, f"HEAD:refs/heads/{branch}")
            self.pushed.append((branch, mark))
