import re

import pytest
from inline_snapshot import snapshot

from lab.project import eventually
from lab.runner import Runner, workflow

LOG = [
    f"tests/test_errors.py::test_error_{number} \x1b[32mPASSED\x1b[0m with some padding" for number in range(1, 20_001)
]
LOG[8_999] = "src/main.c:6:6: \x1b[31merror:\x1b[0m no member named 'retries'"
INPUTS = "{workflow_dispatch: {inputs: {target: {required: true, type: choice, options: [Staging, live]}, dry: {type: boolean, default: true}}}}"


def red_project(new_project, **options):
    project = new_project(**options)
    project.push({"a": "1"})
    sha = project.push({".gitea/workflows/ci.yml": workflow("lint", "test")}, branch="change")
    project.pull("change")
    Runner(project).run(lint=("success", ["fine"]), test=("failure", LOG))
    project.status(
        sha, "ci/woodpecker", "success", description="Pipeline passed", target_url="https://ci.example.com/7"
    )
    project.run_id = project.runs()[-1].id
    project.job_id = project.jobs(project.run_id)["test"]["id"]
    return project


@pytest.fixture(scope="module")
def red(new_project):
    return red_project(new_project, private=False)


def test_the_cause_is_found_in_the_middle_of_a_long_log(connect, red, steady):
    mcp = connect(red, "owner")
    text = mcp.get_ci_status(pull_number=1)
    shown, _, rerun = text.partition("\nTo rerun the failed jobs: run_workflow ")
    assert rerun == (f'{{"rerun":{red.run_id}}}' if red.gitea.can("rerun jobs") else "")
    assert steady(shown) == snapshot("""\
acme/app#1 at sha: failing (1 failed, 2 passed)
failure ci / test (push) (job_id ID, run_id ID)
Log of ci / test (push) (20001 lines):
```
9000	src/main.c:6:6: error: no member named 'retries'
19997	tests/test_errors.py::test_error_19997 PASSED with some padding
19998	tests/test_errors.py::test_error_19998 PASSED with some padding
19999	tests/test_errors.py::test_error_19999 PASSED with some padding
20000	tests/test_errors.py::test_error_20000 PASSED with some padding
20001	Job ended
```
success ci / lint (push) (job_id ID, run_id ID)
success ci/woodpecker (https://ci.example.com/7): Pipeline passed\
""")
    assert mcp.get_ci_status(ref="change").split("\n")[1:] == text.split("\n")[1:]


@pytest.mark.lacks("list runs for members")
def test_a_member_gets_every_check_and_an_account_of_the_missing_log(connect, new_project, steady):
    red = red_project(new_project)
    mcp = connect(red)
    assert steady(mcp.get_ci_status(pull_number=1)) == snapshot("""\
acme/app#1 at sha: failing (1 failed, 2 passed)
failure ci / test (push) (HOST/acme/app/actions/runs/1/jobs/1)
A log cannot be read: this Gitea tells a run's run_id only to the repository's owners (1.26 lifts that), and a log is found by that id, not by the number in a link. Open the link in a browser, ask an owner for the run_id, or use an owner's token.
success ci / lint (push)
success ci/woodpecker (https://ci.example.com/7): Pipeline passed\
""")
    assert "no member named" in mcp.get_ci_status(run_id=red.run_id)


@pytest.mark.lacks("link runs by id")
@pytest.mark.needs("list runs")
def test_a_run_id_is_shown_with_the_number_in_its_links(connect, red, new_project):
    later = red_project(new_project)
    assert later.run_id > 1 and "In links, this is run 1." in connect(later, "owner").get_ci_status(run_id=later.run_id)


def test_a_member_gets_the_log_of_a_public_repository(connect, red):
    assert "9000\tsrc/main.c" in connect(red).get_ci_status(pull_number=1)


@pytest.mark.needs("store a skipped status")
def test_no_checks_is_not_passing(project, mcp):
    sha = project.push({"a": "1"})
    assert "no checks, which is not the same as passing" in mcp.get_ci_status()
    project.status(sha, "docs", "skipped")
    assert "nothing ran (1 skipped)" in mcp.get_ci_status()
    project.api("PATCH", "", {"has_actions": False})
    assert "nothing ran" in mcp.get_ci_status()


def test_a_log_by_range_by_pattern_and_whole(connect, red, monkeypatch):
    mcp = connect(red, max_output_bytes=200_000)
    plain = [re.sub(r"\x1b\[\d+m", "", line) for line in [*LOG, "Job ended"]]
    assert mcp.rows("get_job_log", job_id=red.job_id, start_line=9000, end_line=9000) == [f"9000\t{plain[8999]}"]
    assert mcp.rows("get_job_log", job_id=red.job_id, pattern="ERROR: no", context=1) == [
        f"8999-{plain[8998]}",
        f"9000:{plain[8999]}",
        f"9001-{plain[9000]}",
    ]
    assert mcp.rows("get_job_log", job_id=red.job_id) == [f"{number}\t{line}" for number, line in enumerate(plain, 1)]
    assert (
        mcp.get_job_log(job_id=red.job_id, pattern="passed", end_line=10).split("\n")[0].endswith(": 10 matching lines")
    )

    monkeypatch.setattr("gitea_mcp_py.tools.ci.job_logs.ROWS_IN_A_BATCH", 3000)
    rows = mcp.rows("get_job_log", job_id=red.job_id, pattern="5 passed", context=2)
    assert [int(re.match(r"\d+", row)[0]) for row in rows] == [
        number for number in range(1, 20_000) if 3 <= number % 10 <= 7
    ]


def test_unknown_ids(connect, red):
    mcp = connect(red)
    assert "has no job with the id 99999" in mcp.fails("get_job_log", job_id=99_999)
    assert "has no run with the id 99999" in mcp.fails("get_ci_status", run_id=99_999)
    assert mcp.fails("get_ci_status", run_id=1, pull_number=1).startswith("INVALID")


def test_waiting_for_a_job(project, connect):
    project.api("PATCH", "", {"private": False})
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    mcp = connect(project, "owner")
    queued = project.jobs(eventually(project.runs)[0].id)["test"]
    assert "(queued) has no log" in mcp.fails("get_job_log", job_id=queued["id"])
    job = Runner(project).take()
    assert "(in_progress) has no log" in mcp.fails("get_job_log", job_id=queued["id"])
    job.log(["so far"])
    assert mcp.rows("get_job_log", job_id=queued["id"]) == ["1\tso far"]
    assert "pending (1 pending)" in mcp.get_ci_status(wait_seconds=1)

    waiting = mcp.start("get_ci_status", wait_seconds=30)
    job.finish("success")
    assert "passing (1 passed)" in waiting.result().text


@pytest.fixture
def deployable(project):
    files = {
        "deploy.yml": workflow("deploy", on=INPUTS),
        "nightly.yml": workflow("x", on="[release]"),
        "broken.yml": "on: [\n",
    }
    project.push(
        {f".gitea/workflows/{name}": text for name, text in files.items()}
        | {".github/workflows/hidden.yml": files["deploy.yml"]}
    )
    return project


def test_a_dispatch_is_checked_first(deployable, proxied, proxy):
    def inputs(**values):
        return {"inputs": [{"name": name, "value": value} for name, value in values.items()]}

    wrong = [
        {},
        inputs(target="prod"),
        inputs(target="live", dyr="true"),
        inputs(target="live", dry="maybe"),
        {"ref": deployable.head()},
    ]
    wrong += [{"workflow": name} for name in ("nightly.yml", "broken.yml", "hidden.yml")]
    assert [proxied.fails("run_workflow", **{"workflow": "deploy.yml"} | arguments) for arguments in wrong] == snapshot(
        [
            'INVALID: deploy.yml needs the input "target". Add it to inputs.',
            'NOT_FOUND: There is no value of target called "prod". Choices: Staging, live.',
            'NOT_FOUND: There is no input "dyr". Nearest: dry. Choices: target, dry.',
            'NOT_FOUND: There is no value of dry called "maybe". Choices: true, false.',
            "INVALID: A workflow runs on a branch or tag, not on a bare commit. Name one.",
            "INVALID: nightly.yml cannot be started by hand. Add workflow_dispatch to its `on:`.",
            "INVALID: broken.yml cannot run until it is corrected. Line 2: did not find expected node content.",
            'NOT_FOUND: There is no workflow "hidden.yml". Nearest: deploy.yml, broken.yml. Choices: broken.yml, deploy.yml, nightly.yml.',
        ]
    )
    assert proxy.writes == []


def test_a_dispatch_gives_its_run(deployable, connect):
    inputs = [{"name": "target", "value": "staging"}, {"name": "dry", "value": False}]
    text = connect(deployable, "owner").run_workflow(workflow=".gitea/workflows/deploy.yml", inputs=inputs)
    [run] = [run for run in deployable.runs() if run.workflow == "deploy.yml"]
    assert text.endswith(f"run_id {run.id} {deployable.link(run.path)}")
    assert Runner(deployable).take().context["event"]["inputs"] == {"target": "Staging", "dry": "false"}
    for user in ("owner", "member"):
        assert "1 pending" in connect(deployable, user).get_ci_status()


@pytest.mark.lacks("list runs for members")
def test_a_member_is_told_why_the_new_runs_id_is_not_known(deployable, mcp, steady):
    text = mcp.run_workflow(workflow="deploy.yml", inputs=[{"name": "target", "value": "live"}])
    assert steady(text) == snapshot("""\
Gitea accepted the request to run deploy.yml on main (sha) HOST/acme/app/actions
Gitea may cancel an unfinished run of that workflow and ref for it, whoever started that.
Its run_id is not known: this Gitea tells a run's run_id only to the repository's owners (1.26 lifts that), and a log is found by that id, not by the number in a link. Open the link in a browser, ask an owner for the run_id, or use an owner's token.\
""")
    assert len(deployable.runs()) == 1
