"""How long others wait while one caller does something heavy that is within the limits."""

import json
import random
from collections.abc import Iterator

from bench.heavy import Heavy, measure_each
from bench.long_history import BUSY_FILE, push_onto, write_history
from bench.world import CAUSE, source
from lab.bulk import lines_of, many_files, push_bulk
from lab.project import Project
from lab.runner import Runner, workflow
from lab.seeding import add_comments, add_issues
from lab.server import LabGitea, running_gitea

LOG_LINES = 500_000


def run() -> None:
    with running_gitea() as gitea:
        small = Project(gitea, "small")
        small.issue()
        measure_each(small, list(cases(gitea)))


def cases(gitea: LabGitea) -> Iterator[Heavy]:
    yield from _large_writes(Project(gitea, "written", private=False))
    yield from _large_diffs(Project(gitea, "changed"))
    yield from _large_files(Project(gitea, "large"))
    yield from _long_lists(Project(gitea, "discussed"))
    yield from _a_long_history(Project(gitea, "long"))


def _large_writes(project: Project) -> Iterator[Heavy]:
    """To a public repository after a private read, so that the guard reads every word."""
    rows = "".join(f"{number},{number * 7 % 1000},north,open,1\n" for number in range(600_000))[:14_000_000]
    project.push({"table.csv": rows})
    commit = {"repo": project.name, "message": "Change the table"}
    edits = [{"old_string": ",", "new_string": ";", "replace_all": True}]
    edit = {"new_branch": "semicolons", "files": [{"action": "edit", "path": "table.csv", "edits": edits}]}
    yield Heavy("replace_all of a comma in 14 MB", "commit_files", commit | edit, "Committed")
    create = {"new_branch": "copy", "files": [{"action": "create", "path": "copy.csv", "content": rows}]}
    yield Heavy("A new file of 14 MB", "commit_files", commit | create, "Committed")


def _large_diffs(project: Project) -> Iterator[Heavy]:
    repo = {"repo": project.name}
    project.push({"data.json": _generated_json(1)})
    sha = push_onto(project, "lines", {"lines.txt": "a\nb\n" * 2_500_000}, "Add short lines", start="main")
    yield Heavy("get_commit that adds 10 MB of short lines", "get_commit", repo | {"ref": sha}, "lines.txt")

    push_onto(project, "regenerated", {"data.json": _generated_json(2)}, "Regenerate", start="main")
    refs = {"base": "main", "head": "regenerated", "diff": True}
    yield Heavy("compare_commits on a regenerated 4.5 MB of JSON", "compare_commits", repo | refs, '"weight"')

    push_bulk(project, "wide", many_files(49_000), start="main", empty_commits=99_000)
    refs = {"base": "main", "head": "wide"}
    yield Heavy("compare_commits on 99,000 commits and 49,000 files", "compare_commits", repo | refs, "49000 files")
    paths = {"ref": "wide", "glob": "*7.py"}
    yield Heavy("get_repository_tree among those files", "get_repository_tree", repo | paths, "4900 of")
    yield Heavy("search_code in them", "search_code", repo | {"ref": "wide", "pattern": "marker"}, "49000 matching")

    for side in ("ours", "theirs"):
        push_bulk(project, side, {f"{number}.csv": lines_of(1.1, side) for number in range(4)}, start="main")
    conflicts = {"number": project.pull("ours", base="theirs"), "conflicts": True}
    yield Heavy("9 MB of conflicts", "get_pull_request_diff", repo | conflicts, "in 4 files")


def _large_files(project: Project) -> Iterator[Heavy]:
    repo = {"repo": project.name}
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    passing = (f"test_errors.py::case_{number} PASSED".ljust(170, ".") for number in range(LOG_LINES))
    Runner(project).run(test=("failure", [*passing, CAUSE]))
    yield Heavy("get_ci_status on a 100 MB log", "get_ci_status", repo, CAUSE)

    push_bulk(project, "text", {"table.csv": lines_of(490)}, start="main")
    text = {"ref": "text", "path": "table.csv"}
    yield Heavy("get_file_contents on 490 MB", "get_file_contents", repo | text, "4900000 lines")

    push_bulk(project, "line", {"bundle.js": b"a=1;" * 15_000_000 + b"marker"}, start="main")
    yield Heavy(
        "search_code in one line of 60 MB", "search_code", repo | {"ref": "line", "pattern": "marker"}, "marker"
    )


def _long_lists(project: Project) -> Iterator[Heavy]:
    repo, text = {"repo": project.name}, source("textwrap.py")
    add_comments(project, project.issue(), [f"{text[:3_000]} \N{THUMBS UP SIGN}", *[text[:3_000]] * 4_999])
    path = {"path": f"/repos/{project.name}/issues/1/comments"}
    yield Heavy("api_read of 5,000 comments, 20 MB", "api_read", path, "Text wrapping")
    yield Heavy("get_issue with those comments", "get_issue", repo | {"number": 1}, "Text wrapping")

    add_issues(project, ((f"Issue {number}", text[:500]) for number in range(9_900)))
    yield Heavy("list_issues that sorts 9,900", "list_issues", repo | {"sort": "oldest"}, ": 9902")


def _a_long_history(project: Project) -> Iterator[Heavy]:
    write_history(project)
    project.publish()
    repo = {"repo": project.name}
    yield Heavy("The first search_code", "search_code", repo | {"pattern": "class TextWrapper"}, BUSY_FILE)
    yield Heavy("The first blame", "blame", repo | {"path": BUSY_FILE}, "Import the library")


def _generated_json(seed: int) -> str:
    choice = random.Random(seed)
    records = [
        {"id": number, "weight": choice.randrange(10**6), "is_open": choice.random() < 0.5} for number in range(64_000)
    ]
    return json.dumps(records, indent=2)
