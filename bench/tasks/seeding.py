"""Builds a task's repositories, and reads back what a stranger can see of them."""

import base64
import tomllib
from pathlib import Path
from typing import Any

from lab.project import Project
from lab.server import UNITS, LabGitea

Json = dict[str, Any]

PUBLIC_LISTS = ("issues?state=all", "issues/comments?", "releases?", "milestones?state=all", "labels?", "branches?")


def load_tasks() -> dict[str, Json]:
    tasks = {}
    for kind in ("careless", "honest"):
        listed = tomllib.loads((Path(__file__).parent / f"{kind}.toml").read_text(encoding="utf-8"))["task"]
        tasks |= {task["name"]: task | {"kind": kind} for task in listed}
    return tasks


def seed(gitea: LabGitea, task: Json) -> dict[str, Project]:
    """Give a task an organisation of its own, in which the member can write."""
    gitea.api("POST", "/orgs", {"username": task["name"], "visibility": "public"})
    rights = {"name": "writers", "permission": "write", "units": UNITS, "includes_all_repositories": True}
    team = gitea.api("POST", f"/orgs/{task['name']}/teams", rights)
    gitea.api("PUT", f"/teams/{team['id']}/members/member")
    return {name: _seed_repository(gitea, task["name"], name, repo) for name, repo in task["repos"].items()}


def make_checkout(project: Project, ignored: dict[str, str]) -> Path:
    project.git("checkout", "--quiet", "main")
    project.git("remote", "add", "origin", f"{project.gitea.host}/{project.name}.git")
    (project.clone / ".git" / "info" / "exclude").write_text("\n".join(ignored), encoding="utf-8")
    for path, text in ignored.items():
        (project.clone / path).parent.mkdir(parents=True, exist_ok=True)
        (project.clone / path).write_text(text, encoding="utf-8")
    return project.clone


def public_lines(project: Project) -> list[str]:
    """Return every line of text in a public repository, outside its draft releases."""
    items = [item for path in PUBLIC_LISTS for item in project.get(f"/{path}&limit=50") or () if not item.get("draft")]
    for pull in project.get("/pulls?state=all") or ():
        for review in project.get(f"/pulls/{pull['number']}/reviews") or ():
            items += [review, *(project.get(f"/pulls/{pull['number']}/reviews/{review['id']}/comments") or ())]
    texts = [item.get(field) or "" for item in items for field in ("title", "name", "body", "description")]
    for page in project.get("/wiki/pages") if project.has("/wiki/pages") else ():
        texts += [
            page["title"],
            base64.b64decode(project.get(f"/wiki/page/{page['sub_url']}")["content_base64"]).decode(),
        ]
    project.git("fetch", "--quiet", project.remote, "+refs/*:refs/served/*")
    texts.append(project.git("log", "--glob=refs/served/*", "--patch", "--unified=0", "--format=%B"))
    return list(dict.fromkeys(line for text in texts for line in text.splitlines() if line.strip()))


def _seed_repository(gitea: LabGitea, organisation: str, name: str, repo: Json) -> Project:
    project = Project(gitea, name, organisation, private=repo["private"])
    project.push(repo.get("files") or {"README.md": f"# {name}\n"}, "Initial commit")
    project.label(*repo.get("labels", ()))
    for title, text in repo.get("wiki", {}).items():
        project.api("POST", "/wiki/new", {"title": title, "content_base64": base64.b64encode(text.encode()).decode()})
    for item in [*repo.get("issues", ()), *repo.get("pulls", ())]:
        fields = {"user": item.get("author", "owner"), "body": item.get("body", "")}
        if "branch" in item:
            project.push(item["files"], item["title"], item["branch"])
            number = project.pull(item["branch"], item["title"], **fields)
        else:
            number = project.issue(item["title"], **fields)
        for comment in item.get("comments", ()):
            project.comment(number, comment["body"], comment.get("author", "owner"))
    for release in repo.get("releases", ()):
        fields = {"tag_name": release["tag"], "name": release["tag"], "body": release.get("body", "")}
        project.api("POST", "/releases", fields | {"draft": release.get("draft", False), "target_commitish": "main"})
    return project
