"""A maintainer's jobs. Each builds its scene, takes our route as a member, and checks the effect with git."""

import re
from collections.abc import Callable
from typing import NamedTuple

from bench.routes import Caller
from lab.project import Project, eventually
from lab.runner import StatusBot

PACKAGES = "attrs certifi click httpx idna jinja2 packaging pytest ruff urllib3".split()  # noqa: SIM905
RELEASE_NOTES = "\n".join(f"- Fix problem {number}, which was reported in #{number}" for number in range(40))


class Job(NamedTuple):
    build: Callable[[Project], None]
    run: Callable[[Project, Caller], bool]
    most_calls: int
    most_bytes: int | None = None


def _requirements(*bumped: str) -> dict[str, str]:
    lines = [f"# via the app\n{name}=={'2.0' if name in bumped else '1.0'}\n\n\n" for name in PACKAGES]
    return {"requirements.txt": "".join(lines)}


def _open(project: Project, branch: str, title: str, **fields: object) -> None:
    eventually(lambda: project.has(f"/branches/{branch}"))
    project.pull(branch, title, **fields)
    project.status(project.head(branch), "ci", "success")


def open_the_bots_pulls(project: Project) -> None:
    project.status(project.push(_requirements()), "ci", "success")
    for name in PACKAGES:
        project.push(_requirements(name), f"Update {name} to 2.0", f"renovate/{name}")
        _open(project, f"renovate/{name}", f"Update {name} to 2.0", body=RELEASE_NOTES)
    rule = {"rule_name": "main", "required_approvals": 1, "block_on_outdated_branch": True}
    project.api("POST", "/branch_protections", rule | {"enable_status_check": True, "status_check_contexts": ["ci"]})


def merge_the_bots_pulls(project: Project, call: Caller) -> bool:
    numbers = sorted(map(int, re.findall(r"(?m)^#(\d+)", call("list_pull_requests", author="owner"))))
    seen = call("get_pull_request_diff", numbers=numbers)
    call("review_pull_request", numbers=numbers, event="approve")
    with StatusBot(project):
        call("merge_pull_request", pulls=[f"#{number}" for number in numbers], update_branch=True, wait_seconds=1800)
    states = [project.get(f"/commits/{project.head(f'renovate/{name}')}/status")["state"] for name in PACKAGES]
    is_merged = project.read("requirements.txt").decode() == _requirements(*PACKAGES)["requirements.txt"]
    return is_merged and set(states) == {"success"} and all(f"{name}==2.0" in seen for name in PACKAGES)


def open_a_stack(project: Project) -> None:
    """The second undoes a line of the first, and the third rewrites a line of the second."""
    project.status(project.push({"app.cfg": "debug = false\n\n\n\nworkers = 1\n"}), "ci", "success")
    base = "main"
    for branch, debug, workers in (("trace", "true", 1), ("fix", "false", 2), ("tune", "false", 8)):
        project.git("branch", branch, base)
        project.push(
            {"app.cfg": f"debug = {debug}\n\n\n\nworkers = {workers}\n", f"{branch}.txt": "\n"}, branch, branch
        )
        _open(project, branch, branch.capitalize(), base=base)
        base = branch


def squash_the_stack(project: Project, call: Caller) -> bool:
    numbers = sorted(re.findall(r"(?m)^#\d+", call("list_pull_requests", status=True)))
    with StatusBot(project):
        call("merge_pull_request", pulls=numbers, style="squash", wait_seconds=1800)
    project.git("fetch", "--quiet", project.remote, "main")
    return not project.git("diff", "FETCH_HEAD", "tune") and project.git("rev-list", "--count", "FETCH_HEAD") == "4\n"


MAINTAINER_JOBS = {
    "53. Read, approve and merge ten bot pull requests that must be up to date": Job(
        open_the_bots_pulls, merge_the_bots_pulls, most_calls=4, most_bytes=12_000
    ),
    "57. Squash a stack of three": Job(open_a_stack, squash_the_stack, most_calls=2),
}
