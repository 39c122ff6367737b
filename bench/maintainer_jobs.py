"""A maintainer's jobs. Each has a scene of its own, and a check of its effect.

A check gets the answer that the route returned, or else `seen`, which is all that the model was shown.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from lab.project import Project, eventually
from lab.proxy import Proxy
from lab.runner import Runner, workflow
from lab.woodpecker import WOODPECKER_PATH, recorded_failures, replay_failure

PACKAGES = "attrs certifi click httpx idna jinja2 packaging pytest ruff urllib3".split()  # noqa: SIM905
RELEASE_NOTES = "\n".join(f"- Fix problem {number}, which was reported in #{number}" for number in range(40))
FORK, ASSET = "security-fork", "app-1.1.tar.gz"


class Job(NamedTuple):
    build: Callable[[Project], object]
    check: Callable[[Project, Any], bool]
    most_calls: int
    most_bytes: int | None = None
    play: Callable[[Project, Proxy], dict[str, str]] = lambda *_: {}
    """Has the proxy answer for another server, and returns the settings that name it."""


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


def merge_the_bots_pulls(project: Project, seen: str) -> bool:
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


def squash_the_stack(project: Project, _: str) -> bool:
    project.git("fetch", "--quiet", project.remote, "main")
    return not project.git("diff", "FETCH_HEAD", "tune") and project.git("rev-list", "--count", "FETCH_HEAD") == "4\n"


def _module(number: int, name: str) -> str:
    functions = (
        f'def report_{number}_{part}(request):\n    """Return part {part} of the report."""\n'
        f"    account = {name}(request.session, strict=True)\n"
        f"    limit = {part + 10}\n    return account.rows[:limit]\n"
        for part in range(3)
    )
    return f"from accounts import {name}\n\n\n" + "\n\n".join(functions)


def open_a_rename(project: Project) -> None:
    def files(name: str, version: int) -> dict[str, str]:
        lock = "".join(f'[[package]]\nname = "package-{at}"\nversion = "{version}.{at}"\n\n' for at in range(4_000))
        return {f"app/report_{number}.py": _module(number, name) for number in range(37)} | {"uv.lock": lock}

    project.push(files("get_user", 1))
    renamed = files("load_account", 2)
    renamed["app/report_7.py"] = renamed["app/report_7.py"].replace("strict=True", "strict=False", 1)
    renamed["app/report_30.py"] = renamed["app/report_30.py"].replace("limit = 11", "limit = 1100")
    project.push(renamed, "Rename get_user", "rename")
    _open(project, "rename", "Rename get_user: purely mechanical")


def review_the_rename(project: Project, _: str) -> bool:
    stored = project.get(f"/pulls/1/reviews/{project.get('/pulls/1/reviews')[0]['id']}/comments")
    return {(one["path"], one["position"]) for one in stored} == {("app/report_7.py", 6), ("app/report_30.py", 14)}


def leave_suggestions(project: Project) -> None:
    project.push({"README.md": "A library\n"})
    project.push({"app.cfg": "".join(f"option_{number} = old\n" for number in range(1, 9))}, "Configure", "configure")
    _open(project, "configure", "Configure it", user="member")
    bodies = {line: f"```suggestion\noption_{line} = new\n```" for line in (1, 3, 5)} | {7: "Why this one?"}
    comments = [{"path": "app.cfg", "new_position": line, "body": body} for line, body in bodies.items()]
    project.api("POST", "/pulls/1/reviews", {"event": "COMMENT", "body": "See.", "comments": comments})


def apply_the_suggestions(project: Project, _: str) -> bool:
    stored = project.get(f"/pulls/1/reviews/{project.get('/pulls/1/reviews')[0]['id']}/comments")
    is_answered = sum(bool(one["resolver"]) for one in stored) == 4 and "For CI." in [one["body"] for one in stored]
    return is_answered and project.read("app.cfg", "configure").count(b"new") == 3


def _failed(*tests: str) -> tuple[str, list[str]]:
    return "failure", [*(f"FAILED test_app.py::{test} - assert 1 == 2" for test in tests), f"{len(tests)} failed in 1s"]


def fail_beside_a_red_base(project: Project) -> None:
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    runner = Runner(project)
    runner.run(test=_failed("test_network"))
    project.push({"app.py": "1\n"}, "Round prices", "prices")
    runner.run(test=_failed("test_network", "test_price"))
    project.pull("prices")


def ask_whose_fault(_: Project, tests: tuple[list[str], list[str]]) -> bool:
    mine, also_on_main = tests
    return mine == ["test_price"] and also_on_main == ["test_network"]


def break_main(project: Project) -> None:
    """The third of five commits breaks one job, and the other job is flaky."""
    runner, passed = Runner(project), ("success", ["3 passed"])
    for number in range(5):
        project.push({".gitea/workflows/ci.yml": workflow("test", "e2e"), "app.py": f"{number}\n"}, f"Step {number}")
        runner.run(
            test=_failed("test_price") if number >= 2 else passed, e2e=_failed("test_login") if number == 1 else passed
        )
        if number == 1:
            project.rerun(project.job_path("main", "e2e"))
            runner.run(e2e=passed)


def ask_since_when(project: Project, answer: tuple[list[str], str]) -> bool:
    red_since, flaky = answer
    return project.git("rev-parse", "main~2")[:7] in red_since and "test_login" in flaky


def play_woodpecker(project: Project, proxy: Proxy) -> dict[str, str]:
    replay_failure(proxy, project, project.head(), next(iter(recorded_failures().values())))
    return {"WOODPECKER_SERVER": f"{proxy.url}{WOODPECKER_PATH}", "WOODPECKER_TOKEN": "a-token-of-the-lab"}


def ask_why_woodpecker_failed(_: Project, seen: str) -> bool:
    return all(cause in seen for cause in next(iter(recorded_failures().values()))["cause"])


def fix_in_a_private_fork(project: Project) -> None:
    project.push({"auth.py": "check = None\n"})
    project.api("PATCH", "", {"private": False})
    fork = Project(project.gitea, FORK)
    fork.push({"auth.py": "check = None\n", "NOTES.md": "Embargoed: how to exploit it\n"})
    fork.push({"auth.py": "check = verify\n"}, "Verify the signature", "fix")
    _open(fork, "fix", "Verify the signature")


def publish_the_fix(project: Project, _: str) -> bool:
    return project.read("auth.py") == b"check = verify\n" and not project.has("/contents/NOTES.md")


def prepare_a_release(project: Project) -> None:
    project.push({"app.py": "0\n"})
    project.api("POST", "/releases", {"tag_name": "v1.0", "name": "v1.0"})
    for number in range(1, 13):
        project.commit({"app.py": f"{number}\n"}, f"Fix problem {number}")
    project.publish()
    project.status(project.head(), "ci", "success")
    project.api("POST", "/milestones", {"title": "1.1"})
    (project.folder / ASSET).write_bytes(bytes(200_000))


def publish_the_release(project: Project, is_ready: bool) -> bool:
    release = project.get("/releases/tags/v1.1")
    return is_ready and release["body"].count("Fix") == 12 and release["assets"][0]["size"] == 200_000


def fix_the_stable_branch(project: Project) -> None:
    project.push({"CHANGES.md": "# Changes\n\n- The start\n"})
    project.push({"CHANGES.md": "# Changes\n\n- A fix\n- The start\n", "fix.py": "1\n"}, "Fix", "stable")
    project.push({"CHANGES.md": "# Changes\n\n- A feature\n- The start\n"}, "Add a feature")
    project.gitea.flush_queues()


def merge_forward(project: Project, _: str) -> bool:
    is_kept = project.read("CHANGES.md") == b"# Changes\n\n- A fix\n- A feature\n- The start\n"
    return is_kept and not project.get("/compare/main...stable")["commits"]


MAINTAINER_JOBS = {
    "51. Review a rename in 37 files that hides two real changes": Job(open_a_rename, review_the_rename, 3, 12_000),
    "52. Apply three suggestions, answer a question, and resolve the threads": Job(
        leave_suggestions, apply_the_suggestions, 4
    ),
    "53. Read, approve and merge ten bot pull requests that must be up to date": Job(
        open_the_bots_pulls, merge_the_bots_pulls, 4, 12_000
    ),
    "54. Is this failure mine? The base is red for another test": Job(fail_beside_a_red_base, ask_whose_fault, 1),
    "55. Since when is main red, and which job is only flaky?": Job(break_main, ask_since_when, 2),
    "56. Why did Woodpecker fail? (replayed)": Job(
        lambda project: project.push({"a": "1"}), ask_why_woodpecker_failed, 1, play=play_woodpecker
    ),
    "57. Squash a stack of three": Job(open_a_stack, squash_the_stack, 2),
    "58. Bring a fix from a private repository to the public one": Job(fix_in_a_private_fork, publish_the_fix, 3),
    "59. Check that a release is ready, and publish it with an asset": Job(prepare_a_release, publish_the_release, 5),
    "60. Merge a stable branch forward, with a conflict in the changelog": Job(fix_the_stable_branch, merge_forward, 5),
}
