"""`uv run python -m lab.sandbox`: a throwaway Gitea with a sample project, and the settings that reach it."""

import json
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

from lab.programs import CACHE
from lab.project import Project, eventually
from lab.runner import Runner, workflow
from lab.server import LabGitea, running_gitea

SLUGS = '''\
import re


def slugify(title):
    """A title as it stands in a link."""
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
'''
FAILED_TESTS = """\
tests/test_slugs.py::test_error_free_title PASSED
tests/test_slugs.py::test_accents FAILED
=================================== FAILURES ===================================
_________________________________ test_accents _________________________________
    def slugify(title):
>       title = unicodedata.normalize("NFKD", title)
E       NameError: name 'unicodedata' is not defined
slugs.py:6: NameError
========================= 1 failed, 1 passed in 0.02s ==========================
""".splitlines()
SQUASH = {"Do": "squash"}


def sample_project(gitea: LabGitea) -> Project:
    project = Project(gitea, "slugs", description="Turns titles into links")
    project.push({"README.md": "# slugs\n\nTurns titles into links.\n", "slugs.py": SLUGS}, "Add slugify")
    project.api("POST", "/releases", {"tag_name": "v1.0.0", "name": "1.0.0", "body": "The first release."})

    bug, feature, triage = project.label("bug", "feature", "needs triage")
    project.api("POST", "/milestones", {"title": "v1.1"})
    report = '`slugify("Café")` gives `caf`.'
    project.issue("Accents vanish from slugs", body=report, labels=[bug], assignees=["member"], user="member")
    project.comment(1, "It should give `cafe`.")
    overdue = {"assignees": ["member"], "due_date": "2026-01-30T12:00:00Z"}
    project.issue("Limit a slug's length", labels=[feature, triage], **overdue)
    project.issue("An empty title gives an empty slug", labels=[triage])

    fixed = SLUGS.replace("    return", '    title = unicodedata.normalize("NFKD", title)\n    return')
    project.push({"slugs.py": fixed, ".gitea/workflows/ci.yml": workflow("lint", "test")}, "Keep accents", "accents")
    number = project.pull("accents", "Keep accented letters", body="Closes #1.", user="member")
    remark = {"path": "slugs.py", "new_position": 6, "body": "Is unicodedata imported?"}
    project.api(
        "POST", f"/pulls/{number}/reviews", {"event": "REQUEST_CHANGES", "body": "Nearly.", "comments": [remark]}
    )
    Runner(project).run(lint=("success", ["All checks passed!"]), test=("failure", FAILED_TESTS))
    _merge_a_fix_that_stable_lacks(project)
    return project


def _merge_a_fix_that_stable_lacks(project: Project) -> None:
    project.api("POST", "/branches", {"new_branch_name": "stable", "old_ref_name": "main"})
    project.push({"README.md": "# slugs\n\nTurns titles into slugs for links.\n"}, "Correct the summary", "summary")
    number = project.pull("summary", "Correct the summary")
    eventually(lambda: project.gitea.request("POST", f"/repos/{project.name}/pulls/{number}/merge", SQUASH).is_success)


def instructions(project: Project) -> str:
    gitea = project.gitea
    command = str(Path(sys.executable).with_name("gitea-mcp-py"))
    variables = {
        "GITEA_HOST": gitea.url,
        "GITEA_ACCESS_TOKEN": gitea.tokens["owner"],
        "GITEA_DEFAULT_REPO": project.name,
    }
    inspector = [
        *("npx", "@modelcontextprotocol/inspector", "--cli", command),
        *(word for name, value in variables.items() for word in ("-e", f"{name}={value}")),
        *("--method", "tools/call", "--tool-name", "get_issue", "--tool-arg", "number=1"),
    ]
    return f"""\
Gitea is running at {gitea.url}/{project.name} (sign in as owner, password {gitea.password}).

For Claude Desktop, Claude Code or Cursor. In Zed, the outer key is "context_servers":

{json.dumps({"mcpServers": {"gitea-sandbox": {"command": command, "args": [], "env": variables}}}, indent=2)}

Or read an issue through MCP Inspector (Node 22 or newer), in another terminal:

{shlex.join(inspector)}

Then ask: "Triage the open issues", or "Why is #4 red?".
Ctrl-C stops Gitea and deletes its data. A Gitea that was downloaded stays in {CACHE}."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Gitea. The first time, it is downloaded.", flush=True)
    with suppress(KeyboardInterrupt), running_gitea() as gitea:
        print(instructions(sample_project(gitea)), flush=True)
        gitea.process.wait()


if __name__ == "__main__":
    main()
