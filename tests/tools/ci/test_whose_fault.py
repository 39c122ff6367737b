"""Whether a failure is new, also on the base, or flaky, and since when a branch is red."""

import pytest
from inline_snapshot import snapshot
from steps import Pull, put

from gitea_mcp_py.tools.ci.log_chunks import strip_log_noise
from gitea_mcp_py.tools.ci.symptoms import compare, symptoms_in
from lab.logs import log_pairs
from lab.project import Project
from lab.runner import Runner, workflow

CI = ".gitea/workflows/ci.yml"
PASSED = ("success", ["3 passed"])


def failed(*tests):
    return "failure", [*(f"FAILED t.py::{test} - assert 1 == 2" for test in tests), f"{len(tests)} failed in 0.1s"]


def kind_of(pair):
    head, base = (strip_log_noise("\n".join(pair[side]).encode()).decode().split("\n") for side in ("head", "base"))
    shared = set(compare(symptoms_in(head, head), symptoms_in(base, base)).values())
    return "both" if len(shared) == 2 else "".join("old" if is_shared else "new" for is_shared in shared)


@pytest.mark.parametrize("group", ["tuning", "held_out"])
def test_real_pairs_of_logs_are_told_apart(group):
    cases = [(pair["kind"].replace("flaky", "new"), kind_of(pair)) for pair in log_pairs(group)]
    assert not [told for kind, told in cases if kind != "old" and told == "old"]
    assert sum(kind == told for kind, told in cases) >= 0.9 * len(cases)


def test_a_log_that_shows_no_error_is_not_compared():
    assert compare(symptoms_in(["done"], ["done"]), symptoms_in(["done"], ["done"])) == {}


@pytest.fixture
def runner(project):
    project.api("PATCH", "", {"private": False})  # so that a member gets the logs on every server
    project.push({CI: workflow("test")})
    return Runner(project)


def blame_in(text):
    return text.split("\n")[1].rpartition("): ")[2]


def test_the_cause_is_compared_and_not_the_name_of_the_job(project, runner, mcp, steady):
    runner.run(test=failed("test_network"))
    pull = Pull(project)
    runner.run(test=failed("test_accents"))
    assert blame_in(mcp.get_ci_status(pull_number=1)) == 'new here: "t.py::test_accents"'
    pull.push({"a": "1"})
    # The new failure is early in a long log, among many that differ from it only in a number.
    tests = [f"test_case_{number}" for number in range(3)]
    runner.run(test=("failure", [*failed(*tests)[1][:-1], *["."] * 6_000, *failed("test_network")[1]]))
    assert blame_in(mcp.get_ci_status(pull_number=1)) == snapshot(
        'new here: "t.py::test_case_0", "t.py::test_case_1", "t.py::test_case_2"; also on main: "t.py::test_network"'
    )
    pull.push({"a": "2"})
    runner.run(test=failed("test_network"))
    put(project, {"fix": "1"})
    runner.run(test=PASSED)
    assert steady(blame_in(mcp.get_ci_status(pull_number=1))) == snapshot(
        'also on main at the merge base sha: "t.py::test_network"'
    )


def test_a_test_that_fails_after_it_passed_is_flaky(project, runner, mcp):
    runner.run(test=PASSED)
    project.rerun(project.job_path("main", "test"))
    runner.run(test=failed("test_clock"))
    text = mcp.get_ci_status()
    assert blame_in(text) == 'flaky, as this commit has passed it: "t.py::test_clock"' and "since" not in text
    assert 'the flaky failure: "t.py::test_clock"' in mcp.list_runs()


def test_each_cause_is_followed_back_to_its_first_commit(project, runner, mcp, steady, monkeypatch):
    runner.run(test=PASSED)
    project.commit({"a": "1"}, "Parse accents")
    for message, tests in (("Cache", ["test_a"]), ("Tidy", ["test_a"]), ("Retry", ["test_a", "test_b"])):
        project.push({message: "1"}, message)
        runner.run(test=failed(*tests))
    assert steady(mcp.get_ci_status().rpartition("```\n")[2].partition("\nTo rerun")[0]) == snapshot("""\
Failing since sha, and not at sha: "t.py::test_b" in ci / test (push). It came with:
sha Retry (@owner)
Failing since sha, and not at sha: "t.py::test_a" in ci / test (push). It came with:
sha Cache (@owner)
sha Parse accents (@owner)\
""")
    for bound in ("LOGS_OF_A_CHECK", "COMMITS_AT_ONCE"):
        monkeypatch.setattr(f"gitea_mcp_py.tools.ci.onset.{bound}", 1)
    assert "Failing at least since" in (text := mcp.get_ci_status()) and "the search ends after 1 failure" in text


def test_the_failure_comes_before_the_jobs_that_it_cancelled(project, mcp):
    project.api("PATCH", "", {"private": False})
    project.push({CI: workflow(*(f"job{number}" for number in range(9)))})
    runner = Runner(project)
    runner.run(**{f"job{number}": ("cancelled", ["stopped"]) for number in range(8)}, job8=failed("test_a"))
    text = mcp.get_ci_status()
    assert "job8" in text.split("\n")[1] and text.count("Log of") == 1 and "test_a" in text


@pytest.mark.slow
def test_the_time_of_each_job_is_summed_across_repositories(gitea, connect):
    owner = gitea.api("POST", "/orgs", {"username": "timed"})["username"]
    for name, minutes in (("api", (1, 2, 9)), ("web", (30,))):
        project = Project(gitea, name, owner)
        project.push({CI: workflow("test")}, "Start [skip ci]")
        runner = Runner(project)
        for spent in minutes:
            put(project, {"a": str(spent)})
            (job := runner.take()).finish("failure" if spent == 9 else "success")
            gitea.sql("UPDATE action_task SET started = updated - ? WHERE id = ?", spent * 60, job.task)
    head, *rows = connect(project, "owner").list_runs(repo="timed/*").split("\n")
    assert head.endswith(": 42 min, 4 runs of 2 jobs")
    assert rows == [
        "timed/web ci.yml / test: 1 run, median 30 min, total 30 min",
        "timed/api ci.yml / test: 3 runs, 1 failed, median 2 min, total 12 min",
    ]


RUSTC = "error[E0308]: mismatched types\n --> l.rs:{0}:5\n  |\n{0} |     {1}\n  |     ^^^ expected `{2}`"
ESLINT = "/work/{}\n  1:7  error  {}\n\n\u2716 1 problem (1 error, 0 warnings)"


@pytest.mark.parametrize(
    ("base", "head", "kind"),
    [
        (ESLINT.format("a.js", "'x' is never used"), ESLINT.format("b.js", "'foo' is not defined"), "new"),
        (ESLINT.format("a.js", "'x' is never used"), ESLINT.format("b.js", "'x' is never used"), "new"),
        (ESLINT.format("a.js", "'x' is never used"), ESLINT.format("a.js", "'x' is never used"), "old"),
        (RUSTC.format(2, "name", "i32"), RUSTC.format(5, "size", "bool"), "new"),
        (RUSTC.format(2, "name", "i32"), RUSTC.format(15, "name", "i32"), "old"),
        ("FAILED t.py::t - assert 0xcafebabe == 1", "FAILED t.py::t - assert 0xdeadbeef == 1", "new"),
        ("FAILED t.py::t - assert '10:00:00' == x", "FAILED t.py::t - assert '00:00:00' == x", "new"),
        ("FAILED t.py::t[5s] - assert 1 == 2", "FAILED t.py::t[10ms] - assert 1 == 2", "new"),
    ],
)
def test_errors_that_differ_only_in_a_value_or_a_place_are_told_apart(base, head, kind):
    assert kind_of({"base": base.split("\n"), "head": head.split("\n")}) == kind


def test_a_new_failure_in_a_step_that_always_runs_is_named(project, mcp):
    def step(name, *lines):
        ending = ["##[error]Process completed with exit code 1."] if lines else []
        return [f"::group::Run make {name}", f"make {name}", "::endgroup::", *lines, *ending]

    steps = "[{run: make unit}, {run: make e2e, if: always()}]"
    project.api("PATCH", "", {"private": False})
    project.push({CI: f"on: [push]\njobs: {{test: {{runs-on: ubuntu-latest, steps: {steps}}}}}\n"})
    runner, old = Runner(project), step("unit", "FAILED t.py::test_old - x")
    runner.take().finish("failure", [*old, *step("e2e")], ["failure", "success"])
    project.push({"a": "1"}, branch="change")
    runner.take().finish("failure", [*old, *step("e2e", "FAILED u.py::test_new - y")], ["failure", "failure"])
    assert blame_in(mcp.get_ci_status(ref="change")) == 'new here: "u.py::test_new"; also on main: "t.py::test_old"'
