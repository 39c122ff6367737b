import io
import zipfile

import pytest
from inline_snapshot import snapshot
from samples import b64
from steps import create

from gitea_mcp_py.tools.attachments import archives
from lab.profiles import Profile
from lab.profiles.backstage import browser
from lab.profiles.engine import on, read
from lab.profiles.servers import GITEA_1_27
from lab.project import eventually
from lab.proxy import Answer, Fault
from lab.runner import Runner, workflow

LONG = "".join(f"line {number}\n" for number in range(1, 9_001))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def newest_run(project):
    return project.get("/actions/runs")["workflow_runs"][0]["id"]


@pytest.fixture(scope="module")
def history(new_project):
    """`test` fails on main and passes when it is rerun. Then it fails on a branch, and leaves an artifact."""
    project = new_project()
    project.first = project.push({".gitea/workflows/ci.yml": workflow("lint", "test")})
    runner = Runner(project)
    runner.run(lint=("success", []), test=("failure", ["error: no"]))
    with browser(project.gitea, "owner") as web:
        web.post(f"/{project.name}/actions/runs/1/jobs/1/rerun").raise_for_status()
    runner.run(test=("success", []))
    project.push({"a": "1"}, branch="change")
    for _ in range(2):
        job = runner.take()
        if job.name == "test":
            job.upload("report", zipped({"out/junit.xml": "<failure/>\n", "long.txt": LONG}))
        job.finish("failure" if job.name == "test" else "success")
    return project


def test_a_member_sees_which_job_is_flaky(connect, history, steady):
    text = connect(history).list_runs()
    assert f"flaky: it did both on {history.first[:10]}" in text
    assert steady(text) == snapshot("""\
Runs of acme/app: 2, judged by the jobs that have started
ci.yml / lint: 2 passed, 0 failed
ci.yml / test: 1 passed, 2 failed; flaky: it did both on sha
failure run 2 (ci.yml, push, change at sha) DATE: lint success, test failure
success run 1 (ci.yml, push, main at sha) DATE: lint success, test failure then success\
""")


@pytest.mark.parametrize(
    ("arguments", "runs"),
    [
        ({"ref": "change"}, 1),
        ({"status": "success"}, 1),
        ({"workflow": "CI", "job": "Lint"}, 2),
        ({"since": "2099-01-01"}, 0),
    ],
)
def test_filters(connect, history, arguments, runs):
    text = connect(history, "owner").list_runs(**arguments)
    assert text.count("run_id") == runs and ("test" in text) == ("job" not in arguments and runs > 0)


@pytest.mark.parametrize("argument", ["ref", "workflow", "job"])
def test_an_unknown_name_is_not_an_empty_list(connect, history, argument):
    assert connect(history).fails("list_runs", **{argument: "nothing"}).startswith("NOT_FOUND")


def test_two_jobs_of_one_name_are_not_one_flaky_job(project, mcp):
    twins = workflow("a", "b").replace("    runs-on", "    name: test\n    runs-on")
    project.push({".gitea/workflows/ci.yml": twins})
    Runner(project).run(a=("failure", []), b=("success", []))
    text = mcp.list_runs()
    assert "flaky" not in text and "\nfailure run 1" in text


def test_a_run_with_a_job_still_to_start_is_no_success(project, connect):
    project.push({".gitea/workflows/ci.yml": workflow("lint", "test")})
    mcp = connect(project, "owner")
    assert "\nwaiting run_id" in eventually(lambda: project.get("/actions/runs")["workflow_runs"] and mcp.list_runs())
    Runner(project).take().finish("success")
    assert mcp.list_runs(status="success").startswith(f"Runs of {project.name}: 0")


def test_an_artifact_is_named_and_read(connect, history):
    mcp = connect(history)
    url = mcp.get_ci_status(run_id=connect(history, "owner").list_runs(ref="change").split("run_id ")[1].split()[0])
    url = url.split("Artifact ")[1].split()[0]
    assert mcp.rows("get_attachment", url=url) == ["out/junit.xml (11 B)", "long.txt (89 KB)"]
    assert mcp.rows("get_attachment", url=url, member="out/junit.xml") == ["1\t<failure/>"]
    whole = mcp.rows("get_attachment", url=url, member="long.txt")
    assert whole == [f"{number}\tline {number}" for number in range(1, 9_001)]
    assert "Nearest: out/junit.xml" in mcp.fails("get_attachment", url=url, member="junit.xml")
    link = f"{history.gitea.url}/{history.name}/actions/runs/2/artifacts/report"
    assert "zip of 2 files" in connect(history, "owner").get_attachment(url=link)
    assert connect(history, "outsider").fails("get_attachment", url=url).startswith("NOT_FOUND")
    assert connect(history, scopes="issue").fails("get_attachment", url=url).startswith("BLOCKED")


@pytest.mark.parametrize(
    ("archive", "limits", "member", "answer"),
    [
        (zipped({"a.txt": "text"}), {}, "", "1\ttext"),
        (zipped({"a.txt": "text" * 3_000}), {}, "", "zip of 1 file"),
        (zipped(dict.fromkeys("abc", "")), {"MOST_ENTRIES": 2}, "", "TOO_LARGE"),
        (zipped(dict.fromkeys("abcdef", "")), {"LARGEST_DIRECTORY": 100}, "", "TOO_LARGE"),
        (zipped({"a.txt": "text"}), {"LARGEST_ARCHIVE": 50}, "", "TOO_LARGE"),
        (zipped({"a.txt": "0" * 9_000}), {"LARGEST_MEMBER": 8_000}, "a.txt", "TOO_LARGE"),
        (zipped({"a.txt": "text"}, zipfile.ZIP_BZIP2), {}, "a.txt", "UNSUPPORTED"),
        (zipped({"a.txt": "text"})[:-30], {}, "", "damaged"),
    ],
    ids=["one small file", "fits", "entries", "directory", "archive", "member", "bzip2", "cut"],
)
def test_an_attached_zip_is_read_within_limits(connect, history, monkeypatch, archive, limits, member, answer):
    mcp, number = connect(history), history.issue()
    mcp.upload_attachment(number=number, name="files.zip", content=b64(archive), encoding="base64")
    for name, limit in limits.items():
        monkeypatch.setattr(archives, name, limit)
    uuid = history.get(f"/issues/{number}/assets")[0]["uuid"]
    assert answer in mcp.call("get_attachment", url=f"/attachments/{uuid}", member=member).text


def test_a_rerun_says_which_version_can(connect, history):
    assert "needs Gitea 1.26" in connect(history).fails("run_workflow", rerun=newest_run(history))


def test_failed_jobs_are_rerun(project, connect, proxy):
    project.push({".gitea/workflows/ci.yml": workflow("lint", "test", on="[push, workflow_dispatch]")})
    runner = Runner(project)
    runner.run(lint=("success", []), test=("failure", ["error: no"]))
    proxy.rule = Profile(proxy, project.gitea, *GITEA_1_27)
    mcp, run = connect(project, host=proxy.url), newest_run(project)
    assert mcp.get_ci_status(run_id=run).endswith(f"run_workflow with rerun {run}")
    assert mcp.run_workflow(rerun=run).startswith("Rerunning test of")
    assert "has not ended" in mcp.fails("run_workflow", rerun=run)
    runner.run(test=("success", []))
    eventually(lambda: project.get(f"/actions/runs/{run}")["status"] == "completed")
    assert "no failed job" in mcp.fails("run_workflow", rerun=run)
    assert f"run_id {run + 1}" in mcp.run_workflow(workflow="ci")


def test_the_servers_steps_name_the_failed_one(connect, history, proxy):
    @on("GET R/actions/runs/{run}/jobs")
    def with_steps(request):
        data = read(request.send())
        for job in data["jobs"]:
            times = {"started_at": job["started_at"], "completed_at": job["completed_at"]}
            job["steps"] = [
                {"name": "Set up", "conclusion": "success"},
                {"name": "Check", "conclusion": "failure", **times},
            ]
        return Answer.of(data)

    proxy.rule = Profile(proxy, history.gitea, with_steps)
    assert 'step "Check"' in connect(history, host=proxy.url).get_ci_status(run_id=newest_run(history))


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("on: push\njobs:\n  a:\n    runs-on: x\n   steps: []\n", "Line 5"),
        ("on: push\njobs:\n  a:\n    steps:\n      - run: echo a: b\n", "Line 5"),
        ("on: push\njobs:\n  a:\n    runs-on: x\n    runs-on: y\n", 'Line 5: the key "runs-on" is there twice'),
        ("on: push\njobs:\n  - a\n", "Line 3: jobs must hold"),
        ("on: push\njobs:\n  a:\n    steps:\n      run: make\n", "Line 5: steps must be a list"),
        ("[" * 150, "nested too deeply"),
    ],
    ids=["indent", "colon", "twice", "jobs", "steps", "deep"],
)
def test_a_workflow_that_gitea_could_not_parse_is_refused(connect, history, source, problem):
    files = [create(".gitea/workflows/new.yaml", source), create("other.yaml", source)]
    assert problem in connect(history).fails("commit_files", message="Add", new_branch="broken", files=files)
    assert not history.has("/branches/broken")


def test_a_sound_workflow_is_committed(project, mcp):
    source = "\ufeffon:\tpush\r\njobs:\r\n  a: &a\r\n    steps:\r\n      - run: make\r\n  b: *a\r\n"
    mcp.commit_files(
        message="Add", branch="main", files=[create(".gitea/workflows/a.yml", source), create("a.yml", "[")]
    )
    assert project.read(".gitea/workflows/a.yml").decode() == source


@pytest.mark.parametrize("is_done", [True, False])
def test_a_rerun_without_an_answer_is_judged_by_its_jobs(project, connect, proxy, is_done):
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    Runner(project).run(test=("failure", ["error: no"]))
    newer = Profile(proxy, project.gitea, *GITEA_1_27)

    def rule(seen):
        if seen.method == "GET":
            return newer(seen)
        if is_done:
            newer(seen)
        return Fault.RESET

    proxy.rule = rule
    result = connect(project, host=proxy.url).call("run_workflow", rerun=newest_run(project))
    assert result.text.startswith("Rerunning test of" if is_done else "OUTCOME_UNKNOWN")
    assert (project.get("/actions/jobs")["jobs"][0]["status"] != "completed") == is_done
    assert len(proxy.writes) == 1


def test_a_cancelled_run_is_not_said_to_have_failed(project, mcp):
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    Runner(project).run(test=("cancelled", []))
    assert ": not passing (1 cancelled)" in mcp.get_ci_status(run_id=newest_run(project))
