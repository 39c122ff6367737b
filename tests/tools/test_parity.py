"""Runs the calls of docs/from-gitea-mcp.md, in the page's order, on one repository."""

import json
import re
from pathlib import Path

import pytest
from samples import b64

from lab.project import eventually
from lab.runner import Runner, workflow
from lab.server import running_gitea

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "from-gitea-mcp.md"
FAILURE = ("failure", ["error: boom"])
ROW = re.compile(r"^\| (`[^|]+) \| `(\w+) ?(.*?)` \|(.*)\|$", re.MULTILINE)


def prepare(project, runner):
    """What the page's numbers and names stand for. On a new Gitea, ids start at 1."""
    gitea = project.gitea
    project.push({"a.txt": "one\n", ".gitea/workflows/ci.yml": workflow("test", on="[push, workflow_dispatch]")})
    runner.run(test=FAILURE)
    project.label("bug")
    for title in ("Crash", "Blocker"):
        project.issue(title, user="member", body="@owner")
    project.comment(1, "First")
    project.push({"a.txt": "two\n"}, branch="fix")
    project.pull("fix", user="member")
    project.push({"b.txt": "b\n"}, branch="next")
    remark = {"path": "a.txt", "new_position": 1, "body": "Why?"}
    project.api("POST", "/pulls/3/reviews", {"event": "REQUEST_CHANGES", "body": "No", "comments": [remark]})
    project.api("POST", "/wiki/new", {"title": "Home", "content_base64": b64("Hi")})
    release = project.api("POST", "/releases", {"tag_name": "v1"})
    project.api("POST", f"/releases/{release['id']}/assets", files={"attachment": ("notes.txt", b"notes")})
    gitea.request("PUT", f"{gitea.url}/api/packages/acme/generic/tool/1.0/tool.txt", content=b"x").raise_for_status()
    eventually(lambda: gitea.api("GET", "/notifications"))
    return {
        "<uuid>": lambda: project.get("/issues/1/assets")[0]["uuid"],
        "<comment>": lambda: project.get("/pulls/3/reviews/1/comments")[0]["id"],
        "<job>": lambda: project.jobs(1)["test"]["id"],
        "<sha>": lambda: project.head("fix"),
        "<blob>": lambda: project.get("/contents/a.txt")["sha"],
        "<pending>": lambda: project.api("POST", "/pulls/3/reviews", {"event": "PENDING", "body": "Draft"})["id"],
        "<notification>": lambda: gitea.api("GET", "/notifications?all=true")[0]["id"],
        "<time>": lambda: project.get("/issues/1/times")[-1]["id"],
    }


@pytest.mark.needs("serve logs by id")
def test_each_mapped_call_works_or_names_the_version_it_needs(new_project, connect):
    rows = ROW.findall(PAGE.read_text(encoding="utf-8").partition("## Tools")[2])
    assert len(rows) > 130
    with running_gitea() as gitea:
        project = new_project(gitea)
        values = prepare(project, runner := Runner(project)) | {
            "R/": lambda: f"/repos/{project.name}/",
            '"R"': lambda: f'"/repos/{project.name}"',
            "<name>": lambda: project.name.split("/")[1],
        }
        careful, bold = connect(project, "owner"), connect(project, "owner", allow_dangerous=True)
        wrong = []
        for theirs, tool, written, note in rows:
            for placeholder, value in values.items():
                if placeholder in written:
                    written = written.replace(placeholder, str(value()))
            arguments = json.loads(written or "{}")
            if "Guarded" in note and not careful.call(tool, **arguments).text.startswith("BLOCKED"):
                wrong.append(f"{theirs} is not guarded")
            result = (bold if "Guarded" in note else careful).insists(tool, **arguments)
            expected_error = "NOT_FOUND" if "artifacts/1" in written else ""  # the simulated runner uploads none
            if "Needs Gitea" in note and (gitea.series == "gitea-1.25" or result.text.startswith("UNSUPPORTED")):
                expected_error = "UNSUPPORTED"
            if result.failed != bool(expected_error) or not result.text.startswith(expected_error):
                wrong.append(f"{theirs}: {result.text}")
            while "rerun" in theirs and project.runs()[0].outcome != "failure":  # the next row needs it to have ended
                runner.take().finish(*FAILURE)
    assert not wrong, "\n".join(wrong)
