import io
import re
import zipfile

import pytest
from inline_snapshot import snapshot
from samples import b64

from gitea_mcp_py.tools.attachments import download
from lab.project import eventually
from lab.proxy import Fault
from lab.runner import Runner, workflow

LONG = "".join(f"line {number}\n" for number in range(1, 9_001))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def newest_run(project):
    return project.runs()[-1].id


@pytest.fixture(scope="module")
def history(new_project):
    """`test` fails on main and passes when it is rerun. Then it fails on a branch, and leaves an artifact."""
    project = new_project()
    project.first = project.push({".gitea/workflows/ci.yml": workflow("lint", "test")})
    runner = Runner(project)
    runner.run(lint=("success", []), test=("failure", ["error: no"]))
    project.rerun(project.job_path("main", "test"))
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
    head, _, rows = steady(text).partition("\n")
    assert head.endswith(
        ": 2" if history.gitea.can("list runs for members") else "judged by the jobs that have started"
    )
    assert re.sub(r"run(_id ID| \d)", "run", rows) == snapshot("""\
ci.yml / lint: 2 passed, 0 failed
ci.yml / test: 1 passed, 2 failed; flaky: it did both on sha
failure run (ci.yml, push, change at sha) DATE: lint success, test failure
success run (ci.yml, push, main at sha) DATE: lint success, test failure then success\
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
    assert "flaky" not in text and "\nfailure run" in text


def test_a_run_with_a_job_still_to_start_is_no_success(project, connect):
    project.push({".gitea/workflows/ci.yml": workflow("lint", "test")})
    mcp = connect(project, "owner")
    assert "\nwaiting run_id" in eventually(lambda: project.runs() and mcp.list_runs())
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
    link = history.link(f"{history.runs()[-1].path}/artifacts/report")
    assert "zip of 2 files" in connect(history, "owner").get_attachment(url=link)
    assert connect(history, "outsider").fails("get_attachment", url=url).startswith("NOT_FOUND")
    assert connect(history, scopes="issue").fails("get_attachment", url=url).startswith("BLOCKED")


@pytest.mark.parametrize(
    ("archive", "limits", "member", "answer"),
    [
        (zipped({"a.txt": "text"}), {}, "", "1\ttext"),
        (zipped({"a.txt": "text" * 3_000}), {}, "", "zip of 1 file"),
        (zipped(dict.fromkeys("abc", "")), {"MAX_ENTRIES": 2}, "", "TOO_LARGE"),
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
        monkeypatch.setattr(download, name, limit)
    uuid = history.get(f"/issues/{number}/assets")[0]["uuid"]
    assert answer in mcp.call("get_attachment", url=f"/attachments/{uuid}", member=member).text


@pytest.mark.lacks("rerun jobs")
def test_a_rerun_says_which_version_can(gitea, connect, history):
    assert f"needs {'Forgejo 17' if gitea.is_forgejo else 'Gitea 1.26'}" in connect(history).fails(
        "run_workflow", rerun=newest_run(history)
    )


@pytest.mark.needs("rerun jobs")
@pytest.mark.recorded("gitea-1.27")
def test_failed_jobs_are_rerun(project, mcp):
    project.push({".gitea/workflows/ci.yml": workflow("lint", "test", on="[push, workflow_dispatch]")})
    runner = Runner(project)
    runner.run(lint=("success", []), test=("failure", ["error: no"]))
    run = newest_run(project)
    assert mcp.get_ci_status(run_id=run).endswith(f'run_workflow {{"rerun":{run}}}')
    assert mcp.run_workflow(rerun=run).startswith("Rerunning test of")
    assert "has not ended" in mcp.fails("run_workflow", rerun=run)
    runner.run(test=("success", []))
    eventually(lambda: project.get(f"/actions/runs/{run}")["status"] == "completed")
    assert "no failed job" in mcp.fails("run_workflow", rerun=run)
    assert f"run_id {run + 1}" in mcp.run_workflow(workflow="ci")


@pytest.mark.needs("rerun jobs")
@pytest.mark.recorded("gitea-1.27")
@pytest.mark.parametrize("is_done", [True, False])
def test_a_rerun_without_an_answer_is_judged_by_its_jobs(project, mcp, is_done):
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    Runner(project).run(test=("failure", ["error: no"]))
    proxy, answer = project.gitea.proxy, project.gitea.proxy.rule

    def rule(seen):
        if seen.method == "GET":
            return answer(seen)
        if is_done:
            answer(seen)
        return Fault.RESET

    proxy.rule = rule
    result = mcp.call("run_workflow", rerun=newest_run(project))
    assert result.text.startswith("Rerunning test of" if is_done else "OUTCOME_UNKNOWN")
    assert (project.jobs(newest_run(project))["test"]["status"] != "completed") == is_done
    assert len(proxy.writes) == 1


def test_a_cancelled_run_is_not_said_to_have_failed(project, mcp):
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    Runner(project).run(test=("cancelled", []))
    assert ": not passing (1 cancelled)" in mcp.get_ci_status(run_id=newest_run(project))
