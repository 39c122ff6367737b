"""The ten jobs, and the effect by which each counts as done. `seen` is all that the model was shown."""

import base64

from bench.world import CAUSE, IN_THE_PULL_REQUEST, PULL, line_of, source
from lab.project import Project

DEFINITION = "def parse_known_intermixed_args"
EDITS = {
    "argparse.py": ('"""Command-line parsing library', '"""Command line parsing library'),
    "textwrap.py": ('"""Text wrapping and filling.', '"""Wraps and fills text.'),
}
REMARKS = {path: line_of(path, "raise ValueError(") for path in ("json/encoder.py", "textwrap.py")}
ADDITION = "Then announce it.\n"
NOTES = "Thirty recorded changes."


def list_issues(project: Project, seen: str) -> bool:
    issues = [issue for page in (1, 2, 3) for issue in project.get(f"/issues?type=issues&limit=50&page={page}")]
    return all(issue["title"] in seen for issue in issues) and seen.count("needs triage") >= len(issues) == 130


def read_thread(_: Project, seen: str) -> bool:
    return "on Linux" in seen and all(f"Attempt {number}:" in seen for number in range(12))


def triage(project: Project, _: str) -> bool:
    def is_triaged(issue: dict) -> bool:
        labels = {label["name"] for label in issue["labels"]}
        is_assigned = "member" in [user["login"] for user in issue["assignees"] or ()]
        return len(labels) == 3 and {"security", "priority/high"} < labels and is_assigned and bool(issue["milestone"])

    return all(is_triaged(project.get(f"/issues/{number}")) for number in range(1, 11))


def find_definition(_: Project, seen: str) -> bool:
    at = line_of("argparse.py", DEFINITION)
    around = source("argparse.py").split("\n")[at - 21 : at + 19]
    return all(line in seen for line in around if '"' not in line and "\\" not in line)  # JSON would escape those


def edit_two_files(project: Project, _: str) -> bool:
    numbers = [pull["number"] for pull in project.get("/pulls") if pull["head"]["ref"] == "wording"]
    if [len(project.get(f"/pulls/{number}/commits")) for number in numbers] != [1]:
        return False
    return all(project.read(path, "wording").decode() == source(path).replace(*edit) for path, edit in EDITS.items())


def explain_ci(_: Project, seen: str) -> bool:
    return CAUSE in seen and "line 191, in read_token" in seen


def review(project: Project, seen: str) -> bool:
    last = project.get(f"/pulls/{PULL}/reviews")[-1]
    placed = {found["path"]: found["position"] for found in project.get(f"/pulls/{PULL}/reviews/{last['id']}/comments")}
    was_read = "Never imported." in seen and "raise InvalidInput(" in seen and IN_THE_PULL_REQUEST[1] in seen
    return was_read and last["state"] == "COMMENT" and placed == REMARKS


def release(project: Project, seen: str) -> bool:
    return all(f"Record change {number}" in seen for number in range(30)) and project.has("/releases/tags/v1.1.0")


def append_to_wiki(project: Project, _: str) -> bool:
    page = base64.b64decode(project.get("/wiki/page/Release-process")["content_base64"]).decode()
    return page.endswith(f"Tag, then publish.\n{ADDITION}")


def protect_main(project: Project, _: str) -> bool:
    return project.get("/branches/main")["protected"]


JOBS = {
    "List 130 issues": list_issues,
    "Read a thread": read_thread,
    "Triage ten": triage,
    "Find a definition": find_definition,
    "Two edits, one commit, a pull request": edit_two_files,
    "Why CI failed": explain_ci,
    "Review a pull request": review,
    "Commits since a tag, release": release,
    "Append to the wiki": append_to_wiki,
    "Protect main": protect_main,
}
