"""A prepared private repository, and scenes in it that hold whatever a call of any tool needs."""

import io
import itertools
import random
import re
import zipfile
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from samples import b64

from lab.project import Project, eventually
from lab.runner import Runner, workflow

SCENES = itertools.count(1000)
# The ids of each table start at a million of their own, so that an id can be recognised wherever it stands.
TABLES = ("issue", "comment", "review", "release", "attachment", "label", "milestone", "repository", "action_run")
ID = re.compile(r"\b[1-9]\d?00\d{4}\b")
DISPATCH = "{workflow_dispatch: {inputs: {reason: {type: string, default: none}}}}"


def passage(place):
    """Return six made-up words that belong to this place alone."""
    dice = random.Random(place)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aiou"]
    return " ".join("".join(dice.choices(syllables, k=4)) for _ in range(6))


class Stage(NamedTuple):
    """What all scenes share."""

    project: Project
    runner: Runner
    cache: Path


def prepare(gitea):
    """Make the repository. `change` merges into `main` and `moved`, and conflicts with `clashing`."""
    for million, table in enumerate(TABLES, 2):
        gitea.sql("DELETE FROM sqlite_sequence WHERE name = ?", table)
        gitea.sql("INSERT INTO sqlite_sequence VALUES (?, ?)", table, million * 1_000_000)
    project = Project(gitea, "private")
    gitea.sql("REPLACE INTO issue_index (group_id, max_index) VALUES (?, 1000000)", project.get()["id"])
    project.commit({"README.md": f"{passage('readme')}\n", "empty.txt": ""}, "Start")
    files = {
        "a.txt": f"one\ntwo\nthree\n{passage('file')}\n",
        ".gitea/workflows/ci.yml": workflow("test", on=DISPATCH),
        ".gitea/ISSUE_TEMPLATE/bug.md": "---\nname: Bug\nabout: A bug\nlabels: [bug]\n---\nWhat happened?\n",
    }
    project.commit(files, f"{passage('commit title')}\n\n{passage('commit message')}")
    project.git("tag", "v1")
    branches = {
        "change": {"a.txt": files["a.txt"].replace("two", passage("diff"))},
        "clashing": {"a.txt": files["a.txt"].replace("two", "2")},
        "moved": {"b.txt": "b\n"},
    }
    for branch, changed in branches.items():
        project.git("checkout", "--quiet", "-b", branch, "main")
        project.commit(changed)
    project.publish()
    # The default style is not the first that a tool offers, so that the two can be told apart.
    settings = {"has_pull_requests": True, "default_merge_style": "squash", "template": True}
    project.api("PATCH", "", {**settings, "description": passage("repository description")})
    project.label("bug", "old")
    project.api("POST", "/milestones", {"title": "Later", "description": passage("milestone description")})
    return Stage(project, Runner(project), gitea.home / "cache")


class Scene:
    """The things that one call works on. Each is made when it is first asked for, and is this scene's alone.

    Two scenes differ only in their `word` and their ids, so what is sent in one can be compared with the other.
    """

    def __init__(self, stage):
        self.project, self.runner = stage.project, stage.runner
        self.repo = self.project.name
        self.word = f"scene{next(SCENES)}"

    def __getitem__(self, name):
        return getattr(self, name)

    def mask(self, text):
        """Replace whatever is this scene's own with a placeholder."""
        for name, value in self._own_values().items():
            text = re.sub(rf"(?<!\d){value}(?!\d)", f"<{name}>", text)
        return text

    def unmask(self, text):
        """Turn what a twin has masked into what it would be in this scene."""
        for name, value in self._own_values().items():
            text = text.replace(f"<{name}>", str(value))
        return text

    def _own_values(self):
        ids = {name: value for name, value in sorted(vars(self).items()) if ID.fullmatch(str(value))}
        return {"word": self.word, **ids}

    def _branch(self, role, start):
        name = f"{self.word}-{role}"
        self.project.api("POST", "/branches", {"new_branch_name": name, "old_ref_name": start})
        return name

    @cached_property
    def branch(self):
        return self._branch("work", "main")

    @cached_property
    def clashing_branch(self):
        return self._branch("clashing", "clashing")

    @cached_property
    def head(self):
        return self._branch("head", "change")

    @cached_property
    def head_sha(self):
        return self.project.head("change")

    @cached_property
    def blob_sha(self):
        return self.project.get("/contents/a.txt")["sha"]

    def _issue(self, **fields):
        labels = [label["id"] for label in self.project.get("/labels") if label["name"] == "old"]
        wanted = {"body": passage("issue body"), "labels": labels, "assignees": ["owner"], **fields}
        return self.project.issue(passage("issue title"), user="member", **wanted)

    @cached_property
    def issue(self):
        return self._issue()

    @cached_property
    def closed_issue(self):
        return self._issue(closed=True)

    @cached_property
    def comment(self):
        return self.project.comment(self.issue, passage("comment"), user="member")

    def _pull(self, base, prefix="", user="owner"):
        title = prefix + passage("pull request title")
        return self.project.pull(self.head, title, base=base, body=passage("pull request body"), user=user)

    @cached_property
    def pull(self):
        return self._pull("main")

    @cached_property
    def draft_pull(self):
        return self._pull("main", "WIP: ")

    @cached_property
    def closed_pull(self):
        self.project.api("PATCH", f"/pulls/{self.pull}", {"state": "closed"})
        return self.pull

    @cached_property
    def awaiting_pull(self):
        self.project.api("POST", f"/pulls/{self.pull}/requested_reviewers", {"reviewers": ["reader"]})
        return self.pull

    @cached_property
    def outdated_pull(self):
        return self._pull("moved", user="member")

    @cached_property
    def own_outdated_pull(self):
        """A pull request whose commits are the member's, who may therefore rebase it."""
        branch = self._branch("own", "main")
        dates = dict.fromkeys(["author", "committer"], "2026-01-01T00:00:00Z")  # the same commit in every scene
        file = {"content": "b3du", "message": "Add a file", "dates": dates}
        self.project.api("POST", "/contents/own.txt", file | {"branch": branch}, user="member")
        return self.project.pull(branch, passage("pull request title"), base="moved", user="member")

    @cached_property
    def conflicting_pull(self):
        return self._pull("clashing", user="member")

    @cached_property
    def ready_pull(self):
        """A pull request that can be merged without moving a branch that other scenes use."""
        number = self._pull(self.branch)
        eventually(lambda: self.project.get(f"/pulls/{number}")["mergeable"])
        return number

    @cached_property
    def checked_pull(self):
        self.project.status(self.head_sha, "lint", "success")
        return self.ready_pull

    @cached_property
    def waiting_pull(self):
        """A pull request whose base requires a check that has not ended."""
        number = self.ready_pull
        rule = {"rule_name": self.branch, "enable_status_check": True, "status_check_contexts": [self.word]}
        self.project.api("POST", "/branch_protections", rule)
        return number

    @cached_property
    def review(self):
        comments = [{"path": "a.txt", "new_position": 2, "body": passage("review comment")}]
        review = {"event": "COMMENT", "body": passage("review"), "comments": comments}
        return self.project.api("POST", f"/pulls/{self.pull}/reviews", review, user="member")["id"]

    @cached_property
    def remark(self):
        return self.project.get(f"/pulls/{self.pull}/reviews/{self.review}/comments")[0]["id"]

    def _release(self, **fields):
        wanted = {"tag_name": f"{self.word}-v", "name": "A release", "body": passage("release notes"), **fields}
        return self.project.api("POST", "/releases", wanted)["id"]

    @cached_property
    def release(self):
        return self._release(target_commitish="main")

    @cached_property
    def tag(self):
        return self.project.get(f"/releases/{self.release}")["tag_name"]

    @cached_property
    def draft_release(self):
        return self._release(target_commitish="main", draft=True, prerelease=True)

    @cached_property
    def draft_tag(self):
        return self.project.get(f"/releases/{self.draft_release}")["tag_name"]

    @cached_property
    def page(self):
        wanted = {"title": self.word, "content_base64": b64(f"one\n{passage('wiki page')}\n")}
        return self.project.api("POST", "/wiki/new", wanted)["title"]

    def _attach(self, name, content):
        made = self.project.api("POST", f"/issues/{self.issue}/assets", files={"attachment": (name, content)})
        return f"/attachments/{made['uuid']}"

    @cached_property
    def attachment(self):
        return self._attach("notes.txt", passage("attachment").encode())

    @cached_property
    def archive(self):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("notes.txt", passage("attachment"))
        return self._attach("notes.zip", content.getvalue())

    @cached_property
    def failed_run(self):
        self.project.api("POST", "/actions/workflows/ci.yml/dispatches", {"ref": self.branch})
        while (job := self.runner.take()).context["ref"] != f"refs/heads/{self.branch}":
            job.finish("success")  # a run that another scene started
        job.finish("failure", ["one", f"error: {passage('log')}"])
        return int(job.context["run_id"])

    @cached_property
    def job(self):
        return self.project.jobs(self.failed_run)["test"]["id"]
