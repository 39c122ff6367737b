"""A team's repository to measure on. Its code is this interpreter's standard library."""

import base64
import random
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.project import Project, eventually
from lab.runner import Runner, workflow
from lab.server import LabGitea, running_gitea

LIBRARY = Path(sysconfig.get_path("stdlib"))
NOT_SOURCE = ("__pycache__", "site-packages", "lib-dynload", "config-*", "_bundled", "_sysconfigdata*")
IN_THE_PULL_REQUEST = ("csv.py", "http/client.py", "json/decoder.py", "json/encoder.py", "shlex.py", "textwrap.py")
COMPLAINTS = ("crash on empty input", "slow with large files", "docs are unclear")
CAUSE = "NameError: name 'InvalidInput' is not defined"
PULL = 131


@contextmanager
def world() -> Iterator[Project]:
    with running_gitea() as gitea:
        yield build_world(gitea)


def build_world(gitea: LabGitea) -> Project:
    project = Project(gitea, "stdlib")
    _code(project)
    _issues(project)
    _pull_request(project)
    page = base64.b64encode(b"# Release process\n\nTag, then publish.\n").decode()
    project.api("POST", "/wiki/new", {"title": "Release process", "content_base64": page})
    project.api("POST", "/releases", {"tag_name": "v1.0.0", "name": "1.0.0", "body": "First release."})
    return project


def source(path: str) -> str:
    return (LIBRARY / path).read_text(encoding="utf-8")


def line_of(path: str, text: str) -> int:
    return source(path).partition(text)[0].count("\n") + 1


def _code(project: Project) -> None:
    shutil.copytree(LIBRARY, project.clone, ignore=shutil.ignore_patterns(*NOT_SOURCE), dirs_exist_ok=True)
    project.commit({"README.md": "# stdlib\n"}, "Import the library")
    project.git("tag", "v1.0.0")
    for number in range(30):
        project.commit({"CHANGES.txt": "change\n" * (number + 1)}, f"Record change {number}\n\nWhy it was needed.")
    changed = {path: source(path).replace("raise ValueError(", "raise InvalidInput(") for path in IN_THE_PULL_REQUEST}
    changed[".gitea/workflows/ci.yml"] = workflow("lint", "test")
    project.push(changed, "Raise InvalidInput for bad input", branch="feature/clearer-errors")


def _issues(project: Project) -> None:
    kinds = project.label("bug", "enhancement", "docs")
    triage, *_ = project.label("needs triage", "good first issue", "priority/high", "priority/low")
    milestone = project.api("POST", "/milestones", {"title": "v1.1"})["id"]
    modules, choice = sorted(file.name for file in LIBRARY.glob("[a-z]*.py")), random.Random(1)
    for number in range(1, PULL):
        module = modules[number % len(modules)]
        project.issue(
            f"{module.removesuffix('.py')}: {choice.choice(COMPLAINTS)}",
            body=f"Seen in `{module}` on Linux.\n\n```python\n{source(module)[:500]}\n```",
            labels=[kinds[number % 3], triage],
            milestone=0 if number % 4 else milestone,
            assignees=[] if number % 5 else ["member"],
            user=("owner", "member")[number % 2],
        )
    for number in range(12):
        text = f"Attempt {number}: it still happens after clearing the cache and restarting the worker."
        project.comment(7, text, ("owner", "member")[number % 2])


def _pull_request(project: Project) -> None:
    project.pull("feature/clearer-errors", "Raise InvalidInput for bad input", body="Closes #7.", user="member")
    remark = {"path": "shlex.py", "new_position": line_of("shlex.py", "raise ValueError("), "body": "Never imported."}
    project.api("POST", f"/pulls/{PULL}/reviews", {"event": "REQUEST_CHANGES", "body": "Nearly.", "comments": [remark]})
    project.comment(PULL, "CI is red, looking into it.", "member")
    log = [
        f"test/test_mod{number // 100}.py::test_case_{number} PASSED [{number // 200:3}%]" for number in range(20_000)
    ]
    log += [
        f"{' FAILURES ':=^60}",
        f"{' test_no_closing_quote ':_^60}",
        "Traceback (most recent call last):",
        '  File "test/test_shlex.py", line 41, in test_no_closing_quote',
        "    shlex.split('\"a')",
        '  File "shlex.py", line 191, in read_token',
        '    raise InvalidInput("No closing quotation")',
        CAUSE,
        "FAILED test/test_shlex.py::test_no_closing_quote - NameError",
        "==== 1 failed, 20000 passed ====",
        *(f"Uploading coverage chunk {number}/300 to the artifact store ... ok" for number in range(300)),
    ]
    Runner(project).run(lint=("success", ["All checks passed!"]), test=("failure", log))
    eventually(lambda: project.get(f"/pulls/{PULL}")["mergeable"])
