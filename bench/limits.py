"""An input past each limit that docs/results.md states. It must end as the docs say, within the caps."""

import base64
import io
import zipfile
from collections.abc import Iterator, Mapping

from bench.heavy import Heavy, measure_each
from lab.bulk import lines_of, many_files, push_bulk
from lab.project import Project
from lab.proxy import Fault, Proxy, running_proxy
from lab.runner import Runner, workflow
from lab.seeding import add_comments, add_issues, add_labels, repeat_last_task
from lab.server import LabGitea, running_gitea

REFUSED = "TOO_LARGE"
WITHOUT_GIT = {"PATH": ""}


def run() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        small = Project(gitea, "small")
        small.issue()
        measure_each(small, list(cases(gitea, proxy)))


def cases(gitea: LabGitea, proxy: Proxy) -> Iterator[Heavy]:
    yield from _arguments(Project(gitea, "arguments"))
    yield from _commits(Project(gitea, "commits"), Project(gitea, "replaced"))
    yield from _lists(Project(gitea, "lists"), Project(gitea, "wordy"))
    yield from _files(Project(gitea, "files"))
    yield from _trees_and_histories(Project(gitea, "trees"), Project(gitea, "history"))
    yield from _conflicts(Project(gitea, "conflicts"))
    yield from _zips(Project(gitea, "zips"))
    yield from _checks(Project(gitea, "checks"))
    yield from _time(Project(gitea, "stalled"), proxy)


def _refused(name: str, tool: str, project: Project, **arguments: object) -> Heavy:
    return Heavy(name, tool, {"repo": project.name, **arguments}, REFUSED)


def _arguments(project: Project) -> Iterator[Heavy]:
    names = [f"name-{number}" for number in range(101)]
    yield _refused("51 commits to pick", "cherry_pick", project, commits=names[:51], branch="main")
    yield _refused("101 branches to delete", "delete_branches", project, branches=names)
    yield _refused("51 paths", "get_file_contents", project, paths=names[:51])
    yield _refused("101 issues", "update_issues", project, numbers=list(range(1, 102)), state="closed")
    yield _refused("51 issues to read", "get_issue", project, numbers=list(range(1, 52)))
    yield _refused("51 issues to create", "create_issues", project, issues=[{"title": name} for name in names[:51]])
    yield _refused("51 merges", "merge_pull_request", project, pulls=[f"#{number}" for number in range(1, 52)])
    requests = [{"method": "DELETE", "path": f"/repos/{project.name}/labels/{number}"} for number in range(101)]
    yield Heavy("101 requests", "api_write", {"requests": requests}, REFUSED)
    comments = [{"path": name, "line": 1, "body": "No."} for name in names]
    yield _refused("101 line comments", "review_pull_request", project, number=1, event="comment", comments=comments)
    yield _refused("An argument of 1 MB", "search_code", project, pattern="(a*)*" * 200_000, regex=True)
    yield _refused("A pattern of 9,000 characters", "search_code", project, pattern="(a*)*" * 1_800, regex=True)
    yield _refused("A glob of 9,000 characters", "get_repository_tree", project, glob="{a,b}" * 1_800)
    yield _refused("201 lines of context", "search_code", project, pattern="a", context=201)
    yield _refused("A query of 1,800 words", "list_issues", project, query="word " * 1_800)
    yield Heavy("A request of 40 MB", "search_api", {"query": "a" * 40_000_000}, "HTTP 413")


def _commits(project: Project, to_replace: Project) -> Iterator[Heavy]:
    large = {f"large/{number}.csv": lines_of(14) for number in range(100)}
    small = {f"small/{number}.csv": b"," * 1_000 for number in range(900)}
    push_bulk(project, "main", large | small | many_files(1_001))

    def commit(name: str, *files: Mapping[str, object]) -> Heavy:
        return _refused(name, "commit_files", project, message="Change", branch="main", files=files)

    def edit(path: str, new: str) -> dict[str, object]:
        return {"action": "edit", "path": path, "edits": [{"old_string": ",", "new_string": new, "replace_all": True}]}

    yield commit("A commit of 1,001 files", {"action": "delete", "path": "src"})
    yield commit("A new file of 16 MB", {"action": "create", "path": "new.csv", "content": lines_of(16).decode()})
    yield commit("An edit that would make 42 GB", edit("large/0.csv", "x" * 100_000))
    yield commit("Edits of 100 files of 14 MB", *(edit(path, ";") for path in large))
    yield commit("900 edits that would each make 10 MB", *(edit(path, "x" * 10_000) for path in small))

    def replacing(name: str, glob: str, pattern: str, replacement: str) -> Heavy:
        change = {"pattern": pattern, "replacement": replacement, "glob": glob, "regex": True}
        return _refused(name, "replace_in_files", to_replace, message="Change", branch="main", **change)

    push_bulk(to_replace, "main", dict(list(large.items())[:10]) | small | many_files(1_001))
    yield replacing("Replacing in 1,001 files", "src/**", "^.", "x")
    yield replacing("Replacing in 10 files of 14 MB", "large/*", ",", ";")
    yield replacing("A replacement that would make 42 GB", "large/0.csv", ",", "x" * 100_000)
    yield replacing("900 replacements that would each make 10 MB", "small/*", ",", "x" * 10_000)


def _lists(project: Project, wordy: Project) -> Iterator[Heavy]:
    repo = {"repo": project.name}
    add_issues(project, ((f"Issue {number}", "It is slow.") for number in range(12_000)))
    yield Heavy("Sorting 12,000 issues", "list_issues", repo | {"sort": "oldest"}, "sorted among these only")
    yield Heavy("similar_to among them", "list_issues", repo | {"similar_to": 2}, "from the newest")
    add_labels(project, 10_001)
    yield _refused("10,001 labels", "list_issues", project, labels=["first"])

    page = {"title": "Keys", "content_base64": base64.b64encode(b"a key\n" * 1_000_000).decode()}
    project.api("POST", "/wiki/new", page)
    yield Heavy("A wiki page with a million matches", "get_wiki_page", repo | {"query": "key"}, "2001 lines")

    add_comments(wordy, wordy.issue(), ["It is slow. " * 2_500] * 1_000)
    yield _refused("A thread of 30 MB", "get_issue", wordy, number=1)
    add_issues(wordy, ((f"Issue {number}", "It is slow. " * 5_000) for number in range(5_000)))
    sorting = {"repo": wordy.name, "sort": "oldest"}
    yield Heavy("Sorting 300 MB of issues", "list_issues", sorting, "sorted among these only")


def _files(project: Project) -> Iterator[Heavy]:
    push_bulk(project, "main", {"a.txt": b"marker\n", "b.csv": lines_of(65)})
    counted = {"repo": project.name, "pattern": "marker"}
    yield Heavy("Searching a file of 65 MB", "search_code", counted, "Not searched: 1 over 64.0 MB")
    push_bulk(project, "text", {"large.csv": lines_of(510)}, start="main")
    yield _refused("A text of 510 MB", "get_file_contents", project, ref="text", path="large.csv")
    yield _refused("Blaming it", "blame", project, ref="text", path="large.csv")
    push_bulk(project, "many", dict.fromkeys((f"{number}.csv" for number in range(18)), lines_of(60)), start="main")
    yield _refused("Searching 1,080 MB", "search_code", project, ref="many", pattern="marker")
    yield _refused("A diff of 1,080 MB", "get_commit", project, ref="many")
    push_bulk(project, "line", {"bundle.js": b"a=1;" * 3_000_000}, start="main")
    yield _refused("A diff with a line of 12 MB", "get_commit", project, ref="line")
    by_api = {"repo": project.name, "base": "main", "head": "text"}
    yield Heavy("Comparing 510 MB without git", "compare_commits", by_api, "not compared", WITHOUT_GIT)
    blame = _refused("A repository over GITEA_MAX_MIRROR_MB", "blame", project, path="a.txt")
    yield blame._replace(variables={"GITEA_MAX_MIRROR_MB": "1"})


def _trees_and_histories(trees: Project, history: Project) -> Iterator[Heavy]:
    push_bulk(trees, "main", {"a.txt": b"a\n"})
    push_bulk(trees, "wide", many_files(201_000), start="main")
    yield _refused("A glob on 201,000 files", "get_repository_tree", trees, ref="wide", glob="*.md")
    yield _refused("Searching them", "search_code", trees, ref="wide", pattern="marker")
    yield _refused("A diff of them", "get_commit", trees, ref="wide")

    history.push({f"old/{number}.txt": f"same\nsame\n{number}\n" for number in range(250)})
    moved = {f"new/{number}.txt": f"same\nsame\n{number}!\n" for number in range(250)}
    history.push(moved | dict.fromkeys(f"old/{number}.txt" for number in range(250)), branch="moved")
    renames = {"repo": history.name, "base": "main", "head": "moved"}
    yield Heavy("500 files that may be renames, without git", "compare_commits", renames, "too many", WITHOUT_GIT)
    push_bulk(history, "long", {"a.txt": b"a\n"}, start="main", empty_commits=101_000)
    comparison = _refused("Comparing 101,000 commits", "compare_commits", history, base="main", head="long")
    yield comparison
    yield comparison._replace(name="The same without git", variables=WITHOUT_GIT)


def _conflicts(project: Project) -> Iterator[Heavy]:
    push_bulk(project, "main", {"a.txt": b"a\n"})
    for name, count, megabytes in (
        ("301 conflicts", 301, 0.001),
        ("A conflict of 12 MB", 1, 6),
        ("400 MB of them", 100, 2),
    ):
        for side in ("ours", "theirs"):
            files = dict.fromkeys((f"{number}.csv" for number in range(count)), lines_of(megabytes, side))
            push_bulk(project, f"{side}-{count}", files, start="main")
        number = project.pull(f"ours-{count}", base=f"theirs-{count}")
        yield _refused(name, "get_pull_request_diff", project, number=number, conflicts=True)
    yield Heavy("A pull request of 301 files", "get_pull_request", {"repo": project.name, "number": 1}, "and 251 more")


def _zips(project: Project) -> Iterator[Heavy]:
    number = project.issue()

    def attached(members: Mapping[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> str:
        with io.BytesIO() as file:
            with zipfile.ZipFile(file, "w", method) as archive:
                for name, data in members.items():
                    archive.writestr(name, data)
            upload = {"attachment": ("archive.zip", file)}
            return project.api("POST", f"/issues/{number}/assets", files=upload)["browser_download_url"]

    large = {"a.csv": lines_of(210)}
    yield _refused("A zip of 210 MB", "get_attachment", project, url=attached(large, zipfile.ZIP_STORED))
    yield _refused("A member of 210 MB", "get_attachment", project, url=attached(large), member="a.csv")
    yield _refused("A zip of 20,001 entries", "get_attachment", project, url=attached(many_files(20_001)))
    yield _refused("A zip of 200,000 entries", "get_attachment", project, url=attached(many_files(200_000)))


def _checks(project: Project) -> Iterator[Heavy]:
    repo, jobs = {"repo": project.name}, [f"test-{number}" for number in range(9)]
    project.push({".gitea/workflows/ci.yml": workflow(*jobs)})
    runner = Runner(project)
    runner.run(**dict.fromkeys(jobs, ("failure", ["a.c:1:1: error: boom"])))
    yield Heavy("Nine failed jobs", "get_ci_status", repo | {"ref": project.head()}, "Only 8 logs were read")

    project.push({".gitea/workflows/ci.yml": workflow("test")})
    runner.run(test=("failure", ("." * 5_000 for _ in range(102_000))))
    job = max(job["id"] for job in project.get("/actions/jobs")["jobs"])
    yield _refused("A log of 510 MB", "get_job_log", project, job_id=job)
    repeat_last_task(project.gitea, 2_100)
    yield Heavy("2,100 jobs", "list_runs", repo | {"since": "7d"}, "from the newest 2000 jobs")


def _time(project: Project, proxy: Proxy) -> Iterator[Heavy]:
    project.status(project.push({"a.txt": "a\n"}), "build", "pending")
    yield Heavy("wait_seconds of 1,000", "get_ci_status", {"repo": project.name, "wait_seconds": 1_000}, "pending")
    proxy.rule = lambda request: Fault.STALL if project.name in request.path else None
    yield Heavy("A Gitea that never answers", "get_repo", {"repo": project.name}, "TIMEOUT", {"GITEA_HOST": proxy.url})
