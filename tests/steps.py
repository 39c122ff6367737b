"""Steps by REST, so that tests can share a project: a push from its clone would reset every branch."""

import base64
import itertools
import threading
from urllib.parse import quote

from samples import b64

from lab.project import eventually
from lab.proxy import Answer

NUMBERS = itertools.count(1)


def unique(word):
    return f"{word}-{next(NUMBERS)}"


def edit(path, old, new):
    return {"action": "edit", "path": path, "edits": [{"old_string": old, "new_string": new}]}


def create(path, content="new\n"):
    return {"action": "create", "path": path, "content": content}


def put(project, files, branch="main", new_branch="", **fields):
    """Commit as the owner, and give the SHA."""
    changes = [_upload(project, branch, path) | {"content": b64(content)} for path, content in files.items()]
    wanted = {"files": changes, "branch": branch, "new_branch": new_branch, **fields}
    return project.api("POST", "/contents", wanted)["commit"]["sha"]


def _upload(project, branch, path):
    if project.gitea.can("upload files"):
        return {"operation": "upload", "path": path}
    old = project.gitea.request("GET", f"/repos/{project.name}/contents/{quote(path)}", params={"ref": branch})
    if old.is_success and old.json():
        return {"operation": "update", "path": path, "sha": old.json()["sha"]}
    return {"operation": "create", "path": path}


def new_branch(project, start="main"):
    return project.api("POST", "/branches", {"new_branch_name": project.unique("work"), "old_ref_name": start})["name"]


class Pull:
    """A pull request that adds one file of three lines, from a branch of its own."""

    def __init__(self, project, title="A change", base="main", start="", files=None, **fields):
        self.project, self.base, self.branch = project, base, project.unique("change")
        self.file = f"{self.branch}.txt"
        self.sha = put(project, {self.file: "one\ntwo\nthree\n", **(files or {})}, start or base, self.branch)
        self.number = project.pull(self.branch, title, base=base, **fields)

    def get(self, path="", **more):
        return self.project.get(f"/pulls/{self.number}{path}", **more)

    def api(self, method, path, body=None, **more):
        return self.project.api(method, f"/pulls/{self.number}{path}", body, **more)

    def push(self, files):
        self.sha = put(self.project, files, self.branch)
        head = f"/git/refs/pull/{self.number}/head"
        eventually(lambda: self.project.get(head)[0]["object"]["sha"] == self.sha)

    def remark(self, line, body, user="reader", event="COMMENT"):
        """A review of one comment on the file. Gives the comment's id."""
        comments = [{"path": self.file, "new_position": line, "body": body}]
        review = self.api("POST", "/reviews", {"event": event, "body": "See.", "comments": comments}, user=user)
        return self.get(f"/reviews/{review['id']}/comments", user=user)[0]["id"]

    def requested(self):
        return {review["user"]["login"] for review in self.get("/reviews") if review["state"] == "REQUEST_REVIEW"}


def write_page(project, title, text):
    page = {"title": title, "content_base64": b64(text)}
    if project.has(f"/wiki/page/{title}"):
        return project.api("PATCH", f"/wiki/page/{title}", page)
    return project.api("POST", "/wiki/new", page)


def page_text(project, title):
    return base64.b64decode(project.get(f"/wiki/page/{title}")["content_base64"]).decode()


def is_write(seen):
    return seen.method != "GET" and not seen.path.endswith("/git-upload-pack")


def at_write(proxy, rule, ordinal=1):
    """Apply the rule to one write, and hold other writes meanwhile. The event is set once the rule has run."""
    count, lock, done = itertools.count(1), threading.Lock(), threading.Event()

    def once(seen):
        if not is_write(seen):
            return None
        with lock:
            if next(count) != ordinal:
                return None
            ruling = rule(seen)
            done.set()
            return ruling

    proxy.rule = once
    return done


def no_run_yet(seen):
    """A rule for the proxy that makes the second between a push and its run last."""
    path = seen.path.partition("?")[0]
    if path.endswith("/statuses") or "/statuses/" in path:
        return Answer.of([])
    if path.endswith("/status"):
        return Answer.of({"state": "", "statuses": None, "total_count": 0})
    if path.endswith(("/actions/runs", "/actions/tasks")):
        return Answer.of({"workflow_runs": [], "total_count": 0})
    return None
