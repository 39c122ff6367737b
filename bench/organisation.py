"""An organisation of thirty repositories, with the work in progress that jobs 31 to 50 start from."""

import base64
import threading
from dataclasses import dataclass, field

from bench.world import COMPLAINTS, source
from lab.project import Project, eventually
from lab.runner import Runner, workflow
from lab.server import UNITS, LabGitea

REPOSITORY_COUNT = 30
USES_OLD_IMAGE = range(1, 13)
HAS_BOT_PULL = range(13, 28)
RED_BOT_PULLS = (14, 18, 22, 26)
RED, UNPROTECTED, UNLICENSED, STALE = (3, 28), (2, 5, 29), (5, 7), (4, 9, 16)
SHARED_WITH_LEAVER = (6, 11)
OLD_IMAGE, NEW_IMAGE = "python:3.11-slim", "python:3.13-slim"
MODULES = 24
PACKAGE_VERSIONS = 16
LEAVER = "outsider"
MY_BRANCH, IMAGE_BRANCH = "my-search", "python-3.13"
FEEDBACK = "Please add a test."
CI_SECONDS = 8


@dataclass
class Organisation:
    app: Project
    services: dict[int, Project]
    stack: list[int] = field(default_factory=list)
    behind: int = 0
    to_review: int = 0
    untriaged: list[int] = field(default_factory=list)
    leavers_issues: list[int] = field(default_factory=list)

    def names(self, numbers: tuple[int, ...] | range) -> set[str]:
        return {self.services[number].name for number in numbers}

    def my_pull(self) -> dict:
        """Return the pull request of the branch that is checked out."""
        return next(pull for pull in self.app.get("/pulls?state=all") if pull["head"]["ref"] == MY_BRANCH)

    def give_feedback(self) -> None:
        self.app.comment(self.my_pull()["number"], FEEDBACK, "member")

    def start_ci(self) -> threading.Timer:
        """Run CI again on the branch that is checked out. Return a thread that ends when it has passed."""
        sha = self.app.head(MY_BRANCH)
        self.app.status(sha, "build", "pending")
        timer = threading.Timer(CI_SECONDS, self.app.status, (sha, "build", "success"))
        timer.start()
        return timer

    def test_the_new_image(self) -> None:
        for number in USES_OLD_IMAGE:
            project = self.services[number]
            project.status(project.head(IMAGE_BRANCH), "build", "failure" if number in RED else "success")
        self.wait_until_mergeable(USES_OLD_IMAGE)

    def wait_until_mergeable(self, numbers: range) -> None:
        eventually(lambda: all(self.services[number].get("/pulls/1")["mergeable"] for number in numbers))


def commit(project: Project, files: dict[str, str], user: str = "owner", **fields: object) -> str:
    """Add files through the API, which is quicker than a push."""
    changes = [
        {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
        for path, text in files.items()
    ]
    return project.api("POST", "/contents", {"files": changes, "message": "Add files", **fields}, user=user)["commit"][
        "sha"
    ]


def open_pull(
    project: Project, branch: str, state: str, base: str = "main", user: str = "owner", title: str = ""
) -> int:
    sha = commit(project, {f"{branch}.txt": "text\n"}, user, branch=base, new_branch=branch)
    project.status(sha, "build", state)
    return project.pull(branch, title or f"Work on {branch}", base=base, user=user)


def build_organisation(gitea: LabGitea) -> Organisation:
    """The user of the jobs is `owner`, who leads the team and is no site admin."""
    built = Organisation(_app(gitea), {number: _service(gitea, number) for number in range(1, REPOSITORY_COUNT)})
    app = built.app
    for branch, base in (("schema", "main"), ("api", "schema"), ("ui", "api")):
        built.stack.append(open_pull(app, branch, "success", base))
    built.behind = open_pull(app, "docs", "success")
    built.to_review = open_pull(app, "cache", "success", user="member")
    app.api("POST", f"/pulls/{built.to_review}/requested_reviewers", {"reviewers": ["owner"]}, user="member")
    app.label("bug", "question", "enhancement")
    for number in range(12):
        body = f"It happens with this code:\n\n```python\n{source('csv.py')[number * 200 : number * 200 + 200]}\n```"
        built.untriaged.append(
            app.issue(f"csv: {COMPLAINTS[number % len(COMPLAINTS)]} ({number})", body=body, user="reader")
        )
    app.comment(built.untriaged[0], "@owner, is this known?", "member")

    team = gitea.api("POST", "/orgs/acme/teams", {"name": "contractors", "permission": "write", "units": UNITS})
    gitea.api("PUT", f"/teams/{team['id']}/members/{LEAVER}")
    gitea.api("PUT", f"/teams/{team['id']}/repos/{app.name}")
    for number in SHARED_WITH_LEAVER:
        built.services[number].api("PUT", f"/collaborators/{LEAVER}", {"permission": "write"})
    built.leavers_issues = [app.issue(f"Migrate part {part}", assignees=[LEAVER]) for part in (1, 2, 3)]
    for version in range(PACKAGE_VERSIONS):
        address = f"{gitea.url}/api/packages/acme/generic/app/1.{version}.0/app.tar"
        gitea.http.put(address, content=b"build", auth=("owner", gitea.tokens["owner"])).raise_for_status()
    built.services[1].api("PATCH", "", {"template": True})
    eventually(lambda: all(app.get(f"/pulls/{number}")["mergeable"] for number in built.stack))
    return built


def _app(gitea: LabGitea) -> Project:
    app = Project(gitea, "app")
    uses = "from db import load_user\n\n\ndef view_{0}(key):\n    return load_user(key), load_user_groups(key)\n"
    modules = {f"app/view_{number}.py": uses.format(number) for number in range(MODULES)}
    app.status(app.push({"LICENSE": "MIT License\n", **modules}), "build", "success")
    app.api("POST", "/branch_protections", {"rule_name": "main", "enable_push": True})
    app.push({".gitea/workflows/package.yml": workflow("package")}, branch="packaging")
    job = Runner(app).take()
    for name in ("wheel", "docs"):
        job.upload(name, b"archive")
    job.finish("success")
    app.git("remote", "add", "origin", app.link(".git"))
    app.status(app.push({"search.py": "TODO\n"}, "Add search", branch=MY_BRANCH), "build", "failure")
    return app


def _service(gitea: LabGitea, number: int) -> Project:
    project = Project(gitea, f"service-{number}")
    files = {"Dockerfile": f"FROM {OLD_IMAGE if number in USES_OLD_IMAGE else NEW_IMAGE}\n"}
    files |= {} if number in UNLICENSED else {"LICENSE": "MIT License\n"}
    project.status(commit(project, files), "build", "failure" if number in RED else "success")
    eventually(lambda: project.has("/branches/main"))
    if number not in UNPROTECTED:
        project.api("POST", "/branch_protections", {"rule_name": "main"})
    if number in STALE:
        long_ago = dict.fromkeys(("author", "committer"), "2024-01-01T00:00:00Z")
        commit(project, {"spike": "text\n"}, branch="main", new_branch="spike", dates=long_ago)
    if number in HAS_BOT_PULL:
        state = "failure" if number in RED_BOT_PULLS else "success"
        open_pull(project, "bump-httpx", state, user="member", title="Update httpx to 0.29")
    return project
