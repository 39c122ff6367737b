"""A repository on the lab's Gitea, with a local clone through which git itself fills and checks it."""

import itertools
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from lab.server import ORGANISATION, LabGitea

T = TypeVar("T")
Files = Mapping[str, str | bytes | None]


def eventually(check: Callable[[], T], seconds: float = 60) -> T:
    """Gitea does much of its work in queues."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError("Gitea did not get there")
        time.sleep(0.05)
    return result


class Run(NamedTuple):
    id: int
    workflow: str
    event: str
    outcome: str
    path: str
    """Of its web page, below the repository."""


def _run(data: dict[str, Any]) -> Run:
    workflow = data.get("workflow_id") or data["path"].partition("@")[0]
    path = "/actions/" + data["html_url"].partition("/actions/")[2]
    event = data.get("trigger_event") or data["event"]
    return Run(data["id"], workflow, event, data.get("conclusion") or data["status"], path)


class Project:
    def __init__(self, gitea: LabGitea, name: str, organisation: str = ORGANISATION, **options: object) -> None:
        self.gitea = gitea
        self.name = f"{organisation}/{name}"
        self.folder = gitea.home / "clones" / organisation / name
        self.remote = gitea.url.replace("//", f"//owner:{gitea.tokens['owner']}@") + f"/{self.name}.git"
        self._numbers = itertools.count(1)
        gitea.api("POST", f"/orgs/{organisation}/repos", {"name": name, "private": True, **options})

    def link(self, path: str = "") -> str:
        """Return the address of one of its web pages, as a user would paste it."""
        return f"{self.gitea.host}/{self.name}{path}"

    def unique(self, word: str) -> str:
        return f"{word}-{next(self._numbers)}"

    def api(self, method: str, path: str, body: object = None, **more: Any) -> Any:
        return self.gitea.api(method, f"/repos/{self.name}{path}", body, **more)

    def get(self, path: str = "", **more: Any) -> Any:
        return self.api("GET", path, **more)

    def has(self, path: str) -> bool:
        return self.gitea.request("GET", f"/repos/{self.name}{path}").is_success

    def label(self, *names: str) -> list[int]:
        labels = [{"name": name, "color": "#1d76db", "exclusive": "/" in name} for name in names]
        return [self.api("POST", "/labels", label)["id"] for label in labels]

    def issue(self, title: str = "An issue", *, user: str = "owner", **fields: object) -> int:
        return self.api("POST", "/issues", {"title": title, **fields}, user=user)["number"]

    def comment(self, number: int, body: str, user: str = "owner") -> int:
        return self.api("POST", f"/issues/{number}/comments", {"body": body}, user=user)["id"]

    def pull(self, head: str, title: str = "A change", *, user: str = "owner", **fields: object) -> int:
        return self.api("POST", "/pulls", {"head": head, "base": "main", "title": title, **fields}, user=user)["number"]

    def status(self, sha: str, context: str, state: str, **fields: object) -> None:
        self.api("POST", f"/statuses/{sha}", {"context": context, "state": state, **fields})

    def runs(self) -> list[Run]:
        """Return the runs of Actions, oldest first."""
        listed = self.get("/actions/runs?limit=50")["workflow_runs"] or []
        return sorted(map(_run, listed))

    def jobs(self, run_id: int) -> dict[str, dict[str, Any]]:
        listed = self.get(f"/actions/runs/{run_id}/jobs")
        return {job["name"]: job for job in (listed if self.gitea.is_forgejo else listed["jobs"])}

    def job_path(self, branch: str, name: str) -> str:
        """Return the path below the repository of the web page that a job's last status links to."""
        statuses = self.get(f"/commits/{self.head(branch)}/statuses?limit=50")
        last = max((status for status in statuses if f"/ {name} (" in status["context"]), key=itemgetter("id"))
        return last["target_url"].partition(self.name)[2]

    def rerun(self, path: str) -> None:
        """Press the button on the web page of a run or job."""
        with self.gitea.browser("owner") as web:
            web.post(f"/{self.name}{path}/rerun").raise_for_status()

    def read(self, path: str, ref: str = "main") -> bytes:
        sha = self.get(f"/git/commits/{quote(ref, safe='')}")["sha"]
        return self.gitea.request("GET", f"/repos/{self.name}/media/{quote(path)}?ref={sha}").raise_for_status().content

    def head(self, branch: str = "main") -> str:
        return self.get(f"/git/commits/{quote(f'refs/heads/{branch}', safe='')}")["sha"]

    @cached_property
    def clone(self) -> Path:
        self.folder.mkdir(parents=True)
        self.gitea.run_git(
            self.folder,
            "init",
            "--quiet",
            "--initial-branch=main",
            f"--object-format={self.get()['object_format_name']}",
        )
        return self.folder

    def git(self, *arguments: str, check: bool = True) -> str:
        return self.gitea.run_git(self.clone, *arguments, check=check)

    def commit(self, files: Files, message: str = "Change files") -> str:
        """Commit in the clone. None deletes a file."""
        for path, content in files.items():
            file = self.clone / path
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD").strip()

    def publish(self) -> None:
        """Push every branch and tag. The first push brings main alone, which makes it the default."""
        if self.get()["empty"]:
            self.git("push", "--quiet", self.remote, "main")
            eventually(lambda: not self.get()["empty"])
            if self.git("for-each-ref").count("\n") == 1:
                return
        self.git("push", "--quiet", "--force", self.remote, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")

    def push(self, files: Files, message: str = "Change files", branch: str = "main") -> str:
        """Commit to a branch, which starts from main if it is new, and publish."""
        if branches := self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split():
            self.git("checkout", "--quiet", *([branch] if branch in branches else ["-b", branch, "main"]))
        sha = self.commit(files, message)
        self.publish()
        return sha
