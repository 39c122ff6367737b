"""The verdict on CI, where servers differ or where their statuses mislead."""

import re

import pytest
from steps import Pull, create, put

from lab.project import Project, eventually
from lab.runner import Runner, workflow
from lab.server import ORGANISATION, SITE_ADMIN

CI = ".gitea/workflows/ci.yml"
ERROR = "main.c:6:6: error: no member named 'retries'"
ONLY_SOURCE = "{pull_request: {paths: ['src/**']}}"

everywhere = pytest.mark.recorded("gitea-1.27", "forgejo-16")
on_newer_gitea = pytest.mark.recorded("gitea-1.27")


def start(project, files):
    """Make the first commit, which starts no run, and return a runner."""
    project.push(files, "Start [skip ci]")
    return Runner(project)


def open_pull(project, **fields):
    pull = Pull(project, **fields)
    eventually(lambda: pull.get()["mergeable"])
    return pull


def head(text):
    return text.partition("\n")[0]


def merge(mcp, pull):
    return mcp.call("merge_pull_request", number=pull.number, head_sha=pull.sha).text


def assert_refused(mcp, pull, reason="failing checks"):
    text = merge(mcp, pull)
    assert text.startswith("CONFLICT") and reason in text, text
    assert not pull.get()["merged"]


def assert_merged(mcp, pull):
    text = merge(mcp, pull)
    assert pull.get()["merged"], text


def require(project, *contexts):
    rule = {"rule_name": "main", "enable_push": True, "enable_status_check": True, "status_check_contexts": contexts}
    project.api("POST", "/branch_protections", rule)


def finish_in_order(runner, *results):
    jobs = sorted((runner.take() for _ in results), key=lambda job: int(job.context["run_id"]))
    for job, result in zip(jobs, results, strict=True):
        job.finish(result, [ERROR] if result == "failure" else [])


@on_newer_gitea
@pytest.mark.needs("run scoped workflows")
def test_a_scoped_workflow_does_not_replace_its_local_namesake(project, mcp):
    runner = start(project, {CI: workflow("test", on="pull_request")})
    source = Project(project.gitea, project.name.partition("/")[2] + "-source")
    source.push({".gitea/scoped_workflows/ci.yml": workflow("test", on="pull_request")})
    settings = f"/org/{ORGANISATION}/settings/actions/scoped-workflows"
    with project.gitea.browser("owner") as web:
        web.post(f"{settings}/add", data={"repo_name": source.name.partition("/")[2]}).raise_for_status()
    try:
        pull = open_pull(project)
        finish_in_order(runner, "failure", "success")
        project.gitea.flush_queues()  # once its source is gone, Gitea would post the status under another name
    finally:
        source.api("DELETE", "")
    assert head(mcp.get_ci_status(pull_number=1)).endswith("failing (1 failed, 1 passed)")
    assert_refused(mcp, pull)


@everywhere
@pytest.mark.parametrize(("by_push", "by_schedule"), [("failure", "success"), ("success", "failure")])
def test_a_scheduled_run_decides_nothing(project, connect, by_push, by_schedule):
    runner = start(project, {"a": "1"})
    put(project, {CI: workflow("test", on="{push: {}, schedule: [{cron: '@every 1s'}]}")})
    runner.take().finish(by_push)

    def scheduled_job():
        project.gitea.api("POST", "/admin/cron/start_schedule_tasks", user=SITE_ADMIN)
        return runner.take_all()

    for job in eventually(scheduled_job):
        job.finish(by_schedule)
    verdict = "failing (1 failed)" if by_push == "failure" else "passing (1 passed)"
    if not project.gitea.can("keep scheduled runs out of statuses"):
        # Gitea 1.25 lets the scheduled run overwrite the commit's status, and the verdict is never greener than that.
        eventually(lambda: project.get("/commits/main/status")["state"] == by_schedule)
        verdict = "failing (1 failed, 1 passed)"
    for mcp in (connect(project), connect(project, "owner")):
        text = mcp.get_ci_status()
        assert head(text).endswith(verdict), text
        assert "flaky" not in mcp.list_runs()
    project.api("PATCH", "", {"archived": True})  # ends the schedule


@everywhere
@pytest.mark.parametrize("results", [("success", "failure"), ("failure", "success")], ids="_".join)
def test_both_runs_for_a_pull_request_count(project, connect, mcp, results):
    runner = start(project, {CI: workflow("test", on="[pull_request, pull_request_target]")})
    pull = open_pull(project)
    finish_in_order(runner, *results)
    for session in (mcp, connect(project, "owner")):
        assert head(session.get_ci_status(pull_number=1)).endswith("failing (1 failed, 1 passed)")
    assert_refused(mcp, pull)


@everywhere
def test_a_run_for_another_branch_does_not_repair_main(project, connect):
    runner = start(project, {CI: workflow("deploy")})
    put(project, {"a": "1"})
    runner.take().finish("failure", [ERROR])
    project.gitea.flush_queues()  # a queue reports the failure once more, and must not do so after the next run
    project.api("POST", "/branches", {"new_branch_name": "copy"})
    runner.take().finish("skipped")
    for mcp in (connect(project), connect(project, "owner")):
        assert "failing (1 failed" in head(mcp.get_ci_status(ref="main"))
        assert "failing" not in head(mcp.get_ci_status(ref="copy"))


@on_newer_gitea
@pytest.mark.needs("keep attempts")
def test_a_link_to_an_earlier_attempt_shows_that_attempt(project, mcp):
    runner = start(project, {CI: workflow("test")})
    put(project, {"a": "1"})
    runner.take().finish("failure", [ERROR])
    [run], failed_job = project.runs(), project.job_path("main", "test")
    mcp.run_workflow(rerun=run.id)
    runner.take().finish("success", ["fine"])
    assert head(mcp.get_ci_status(repo=project.link(run.path))).endswith("passing (1 passed)")
    for path in (f"{run.path}/attempts/1", failed_job):
        text = mcp.get_ci_status(repo=project.link(path))
        assert "attempt 1" in head(text) and head(text).endswith("failing (1 failed)") and ERROR in text
        assert ERROR in mcp.get_job_log(repo=project.link(path))


@everywhere
def test_a_bot_for_issues_is_mentioned_and_decides_nothing(project, connect):
    runner = start(project, {CI: workflow("test"), ".gitea/workflows/bot.yml": workflow("greet", on="issues")})
    put(project, {"a": "1"})
    runner.take().finish("success")
    project.issue()
    runner.take().finish("failure", [ERROR])
    assert head(connect(project).get_ci_status()).endswith("passing (1 passed)")
    text = connect(project, "owner").get_ci_status()
    assert head(text).endswith("passing (1 passed)") and re.search(r"not counted.*bot\.yml", text)


@everywhere
def test_a_run_that_was_started_by_hand_counts_for_its_ref_alone(project, mcp):
    runner = start(project, {CI: workflow("deploy", on="workflow_dispatch")})
    project.api("POST", "/branches", {"new_branch_name": "copy"})
    mcp.run_workflow(workflow="ci.yml", ref="copy")
    runner.take().finish("failure", [ERROR])
    assert head(mcp.get_ci_status(ref="copy")).endswith("failing (1 failed)")
    assert "no checks" in head(mcp.get_ci_status(ref="main"))
    mcp.run_workflow(workflow="ci.yml", ref="copy")
    runner.take().finish("success")
    assert head(mcp.get_ci_status(ref="copy")).endswith("passing (1 passed)")


@on_newer_gitea
@pytest.mark.needs("forgive jobs")
def test_a_run_is_judged_by_its_own_conclusion_and_a_commit_by_its_status(project, mcp):
    runner = start(project, {CI: workflow("test", "lint") + "    continue-on-error: true\n"})
    put(project, {"a": "1"})
    runner.run(test=("success", []), lint=("failure", [ERROR]))
    text = mcp.get_ci_status(run_id=project.runs()[0].id)
    assert head(text).endswith("passing (1 passed, 1 failed with continue-on-error)")
    assert project.get("/commits/main/status")["state"] == "failure"
    assert head(mcp.get_ci_status()).endswith("failing (1 failed, 1 passed)")


@on_newer_gitea
@pytest.mark.needs("expand reusable workflows")
def test_the_caller_of_a_reusable_workflow_is_no_second_failure(project, mcp):
    caller = "name: ci\non: push\njobs:\n  call:\n    uses: ./.gitea/workflows/shared.yml\n"
    runner = start(project, {CI: caller, ".gitea/workflows/shared.yml": workflow("inner", on="workflow_call")})
    put(project, {"a": "1"})
    runner.take().finish("failure", [ERROR])
    eventually(lambda: project.runs()[0].outcome == "failure")
    for text in (mcp.get_ci_status(), mcp.get_ci_status(run_id=project.runs()[0].id)):
        assert head(text).endswith("failing (1 failed)") and ERROR in text and "there is none" not in text


@everywhere
def test_a_required_check_that_its_filter_leaves_out_is_not_awaited(project, mcp):
    start(project, {CI: workflow("test", on=ONLY_SOURCE)})
    require(project, "ci / test (pull_request)")
    pull = open_pull(project)
    if project.gitea.can("report filtered checks as skipped"):
        eventually(lambda: project.get(f"/commits/{pull.sha}/statuses"))
        assert_merged(mcp, pull)
    else:
        assert head(mcp.get_ci_status(pull_number=1, wait_seconds=30)).endswith("not passing (1 missing)")
        assert_refused(mcp, pull, "should have run and did not")


@everywhere
@pytest.mark.parametrize("is_required", [True, False])
def test_a_warning_is_judged_as_the_server_judges_it(project, connect, is_required):
    start(project, {"a": "1"})
    require(project, "lint" if is_required else "build")
    pull, mcp = open_pull(project), connect(project, "owner")
    project.status(pull.sha, "build", "success")
    project.status(pull.sha, "lint", "warning")
    state = project.get(f"/commits/{pull.sha}/status")["state"]
    is_ready = "is ready" in head(mcp.get_pull_request(number=1))
    accepted = project.gitea.request("POST", f"/repos/{project.name}/pulls/1/merge", {"Do": "merge"}, user="member")
    assert is_ready == (accepted.is_success and state != "failure")


@on_newer_gitea
@pytest.mark.needs("queue runs by concurrency group")
def test_a_run_that_waits_for_its_group_is_not_said_to_need_approval(project, mcp):
    runner = start(project, {CI: "concurrency: {group: all}\n" + workflow("test", on="pull_request")})
    open_pull(project)
    runner.take()
    second = open_pull(project)
    eventually(lambda: project.get(f"/commits/{second.sha}/statuses"))
    text = mcp.get_ci_status(pull_number=second.number)
    assert head(text).endswith("pending (1 pending)") and "waiting ci / test" in text and "approv" not in text


@on_newer_gitea
@pytest.mark.lacks("use its own workflow parser")
def test_a_job_that_needs_an_unknown_one_is_explained(project, connect):
    start(project, {CI: workflow("test", on="pull_request") + "    needs: ghost\n"})
    pull = open_pull(project)
    eventually(lambda: project.get(f"/commits/{pull.sha}/statuses"))
    text = connect(project, "owner").get_ci_status(pull_number=1)
    assert "ci.yml needs a job that it does not define: ghost." in text and "approv" not in text


@everywhere
def test_the_runs_of_a_branch_include_those_of_its_pull_request(project, mcp):
    runner = start(project, {CI: workflow("test", on="[push, pull_request]")})
    pull = open_pull(project)
    for job in (runner.take(), runner.take()):
        job.finish("success" if job.context["event_name"] == "push" else "failure")
    [_, _, row] = mcp.list_runs(ref=pull.branch, status="failure").split("\n")
    assert row.startswith("failure run") and "pull_request, #1" in row

    project.rerun(next(run.path for run in project.runs() if run.outcome == "failure"))
    runner.take().finish("success")
    assert f"flaky: it did both on {pull.sha[:10]}" in mcp.list_runs()
    assert head(mcp.get_ci_status(pull_number=1)).endswith("passing (2 passed)")


@everywhere
def test_a_dispatch_names_its_run_and_the_one_that_it_cancels(project, connect):
    group = "concurrency: {group: deploy, cancel-in-progress: true}\n"
    runner = start(project, {CI: group + workflow("deploy", on="workflow_dispatch")})
    mcp = connect(project, "owner")
    first = mcp.run_workflow(workflow="ci.yml")
    runner.take()
    second = mcp.run_workflow(workflow="ci.yml")
    earlier, later = project.runs()
    assert first.endswith(f"run_id {earlier.id} {project.link(earlier.path)}")
    assert earlier.outcome == "cancelled" or project.gitea.can("use its own workflow parser")
    assert f"run_id {later.id} " in second
    assert second.endswith(f"cancelled the unfinished run_id {earlier.id} for it.") == (earlier.outcome == "cancelled")


@everywhere
def test_a_scheduled_merge_is_shown_until_it_is_cancelled(project, mcp):
    start(project, {"a": "1"})
    require(project, "build")
    pull = open_pull(project)
    project.status(pull.sha, "build", "pending")
    mcp.merge_pull_request(number=1, head_sha=pull.sha, when_checks_pass=True)
    assert "A merge is scheduled, by @member" in mcp.get_pull_request(number=1)
    pull.api("DELETE", "/merge", user="member")
    assert "scheduled" not in mcp.get_pull_request(number=1)


@pytest.mark.parametrize(
    ("trigger", "title", "reason"),
    [
        (ONLY_SOURCE, "Docs", "the filters of ci.yml"),
        ("{push: {paths-ignore: ['*.txt']}}", "Docs", "the filters of ci.yml"),
        ("pull_request", "Docs [skip ci]", "the title has [skip ci]"),
        pytest.param("pull_request", "Off", "ci.yml is disabled", marks=pytest.mark.needs("disable workflows")),
    ],
    ids=["paths", "paths-ignore", "skip", "disabled"],
)
def test_a_pull_request_is_merged_at_once_if_no_run_will_come(project, mcp, trigger, title, reason):
    start(project, {CI: workflow("test", on=trigger)})
    if title == "Off":
        project.api("PUT", "/actions/workflows/ci.yml/disable")
    pull = open_pull(project, title=title)
    assert f"No run will come: {reason}" in mcp.get_ci_status(pull_number=1)
    assert_merged(mcp, pull)


def age(project, minutes):
    """Move what has happened to the project's pull requests into the past."""
    issues = f"(SELECT id FROM issue WHERE repo_id = {project.get()['id']})"
    project.gitea.sql(f"UPDATE comment SET created_unix = created_unix - ? WHERE issue_id IN {issues}", 60 * minutes)


def test_another_ci_system_is_awaited_from_the_last_push_and_not_from_an_approval(project, mcp):
    project.status(project.push({"a": "1"}), "ci/woodpecker/push", "success")
    old_dates = {"author": "2020-01-01T00:00:00Z", "committer": "2020-01-01T00:00:00Z"}
    pull = open_pull(project)
    pull.sha = put(project, {"b": "1"}, pull.branch, dates=old_dates)
    eventually(lambda: pull.sha in str(project.get("/issues/1/timeline")))
    assert_refused(mcp, pull, "have not reported yet: ci/woodpecker/push")

    age(project, minutes=3)
    pull.api("POST", "/reviews", {"event": "APPROVED"}, user="member")
    assert_merged(mcp, pull)


@pytest.mark.parametrize("earlier", ["success", "failure"])
def test_a_commit_that_skips_ci_gets_the_last_verdict(project, mcp, earlier):
    runner = start(project, {CI: workflow("test", on="pull_request")})
    pull = open_pull(project)
    checked = pull.sha
    runner.take().finish(earlier)
    mcp.commit_files(message="Docs [skip ci]", branch=pull.branch, files=[create("README.md")])
    pull.sha = project.head(pull.branch)
    text = mcp.get_ci_status(pull_number=1)
    assert "No run will come: the commit's message has [skip ci]." in text and "pending" not in text
    assert f"The last verdict, at {checked[:10]}, is {'passing' if earlier == 'success' else 'failing'}" in text
    (assert_merged if earlier == "success" else assert_refused)(mcp, pull)


@everywhere
def test_a_job_that_no_runner_takes_names_its_label_and_its_wait(project, connect):
    start(project, {CI: workflow("test").replace("lab", "gpu")})
    sha = put(project, {"a": "1"})
    eventually(lambda: project.get(f"/commits/{sha}/statuses"))
    for mcp in (connect(project), connect(project, "owner")):
        text = mcp.get_ci_status()
        assert re.search(r"has waited \d+ s for a runner with the label gpu$", text), text


@pytest.mark.lacks("use its own workflow parser")
@pytest.mark.parametrize("mistake", ["env: [a]\n", "jobs: [\n"], ids=["shape", "syntax"])
def test_a_pull_request_that_breaks_a_workflow_is_held_back_but_later_ones_are_not(project, mcp, mistake):
    sound = workflow("test", on="pull_request")
    runner = start(project, {CI: sound, ".gitea/workflows/lint.yml": sound.replace("name: ci", "name: lint")})
    breaking = Pull(project, files={CI: mistake + sound})
    runner.take().finish("success")
    assert "missing ci.yml: it should have run, and did not. Line " in mcp.get_ci_status(pull_number=1)
    assert_refused(mcp, breaking, "should have run and did not: ci.yml")

    put(project, {CI: mistake + sound})
    later = open_pull(project)
    runner.take().finish("success")
    assert "ci.yml should have run, and did not. Line " in mcp.get_ci_status(pull_number=later.number)
    assert_merged(mcp, later)


@everywhere
def test_a_workflow_without_a_name_counts_once(project, connect):
    project.api("PATCH", "", {"private": False})
    runner = start(project, {CI: workflow("lint", "test").replace("name: ci\n", "")})
    put(project, {"a": "1"})
    runner.run(lint=("success", []), test=("failure", [ERROR]))
    for mcp in (connect(project), connect(project, "owner")):
        text = mcp.get_ci_status()
        assert head(text).endswith("failing (1 failed, 1 passed)") and ERROR in text and "out of reach" not in text


@everywhere
def test_an_artifact_of_the_older_action_is_read_where_it_can_be(project, connect, mcp):
    runner = start(project, {CI: workflow("test")})
    put(project, {"a": "1"})
    job = runner.take()
    job.upload_v3("report", "junit.xml", b"<failure/>\n")
    job.finish("failure")
    link = project.link(f"{project.runs()[0].path}/artifacts/report")
    text = connect(project, "owner").call("get_attachment", url=link).text
    assert ("<failure/>" if project.gitea.is_forgejo else "upload-artifact@v3") in text

    project.api("PATCH", "", {"private": False})
    assert "<failure/>" in mcp.get_attachment(url=link)
    assert mcp.fails("get_attachment", url=f"{link}s").startswith("NOT_FOUND")


@pytest.mark.recorded("forgejo-16", "gitea-1.22")
@pytest.mark.lacks("serve logs by id")
def test_without_a_log_api_a_public_log_is_read_and_a_private_one_is_linked(project, mcp):
    runner = start(project, {CI: workflow("test")})
    put(project, {"a": "1"})
    runner.take().finish("failure", [ERROR])
    link = project.link(project.job_path("main", "test"))
    text = mcp.get_ci_status()
    assert text.endswith(f"logs only to a signed-in browser. Open {link}") and "there is none" not in text

    project.api("PATCH", "", {"private": False})
    assert ERROR in mcp.get_ci_status()


@on_newer_gitea
@pytest.mark.needs("serve logs by id")
def test_a_forgiven_step_is_not_the_cause(project, connect):
    steps = "      - {name: Lint, run: lint, continue-on-error: true}\n      - {name: Test, run: check}\n"
    runner = start(project, {CI: workflow("test") + steps})
    put(project, {"a": "1"})

    def step(script, *output):
        return [f"::group::Run {script}", script, "shell: bash -e {0}", "::endgroup::", *output]

    failed = "##[error]Process completed with exit code 1."
    log = [
        "Complete job name: test",
        *step("make", "ERROR: refused"),
        *step("lint", ERROR, failed),
        *step("check", failed),
    ]
    runner.take().finish("failure", log, ["success", "failure", "failure"])
    text = connect(project, "owner").get_ci_status()
    assert f'(18 lines, step "Test"):\n```\n14\t$ check\n17\t{failed}\n```' in text
