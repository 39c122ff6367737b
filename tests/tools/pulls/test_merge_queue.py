"""A bot's pull requests are read, approved and merged together, under a protection that wants each up to date."""

import time
from concurrent.futures import CancelledError
from contextlib import suppress

import pytest
from mcp.types import Implementation
from steps import Pull, new_branch, put

from gitea_mcp_py.config.sources import load_settings
from gitea_mcp_py.server import clients
from gitea_mcp_py.setup import shell
from lab.project import eventually
from lab.proxy import Answer, Fault
from lab.runner import StatusBot
from lab.server import running_gitea

exhaustive = pytest.mark.exhaustive
PATIENT = {"client_info": Implementation(name="claude-code", version="1")}
QUEUE = {"update_branch": True, "wait_seconds": 240}


def bots_pulls(project, count, files=lambda _: {}, **rule):
    project.push({"lock": "".join(f"package {number}\n\n\n\n" for number in range(count))})
    wanted = {"rule_name": "main", "required_approvals": 1, "block_on_outdated_branch": True}
    checks = {"enable_status_check": True, "status_check_contexts": ["ci"]}
    pulls = [Pull(project, files=files(number)) for number in range(count)]
    project.api("POST", "/branch_protections", wanted | checks | rule)
    for pull in pulls:
        project.status(pull.sha, "ci", "success")
    return pulls


def approve(mcp, pulls):
    numbers = [pull.number for pull in pulls]
    diffs = mcp.get_pull_request_diff(numbers=numbers)
    assert all(pull.file in diffs for pull in pulls)
    assert mcp.review_pull_request(numbers=numbers, event="approve").startswith(f"{len(pulls)} of {len(pulls)} ")
    return [f"#{number}" for number in numbers]


def merged(pulls):
    return [pull.get()["merged"] for pull in pulls]


def assert_each_was_tested_on_its_base(project, pulls):
    for pull in pulls:
        base, head = (
            parent["sha"] for parent in project.get(f"/git/commits/{pull.get()['merge_commit_sha']}")["parents"]
        )
        assert project.get(f"/commits?sha={base}&not={head}") == []
        assert project.get(f"/commits/{head}/status")["state"] == "success"


@pytest.fixture
def hasty(connect, project, monkeypatch):
    """Connects a client whose limit for one call leaves two seconds for a wait."""
    monkeypatch.setitem(clients.KNOWN_CLIENTS, "hasty", clients.ClientTraits(17))
    return lambda: connect(project, client={"client_info": Implementation(name="hasty", version="1")})


def test_each_is_updated_and_tested_in_turn_and_one_that_fails_is_left_out(project, connect):
    pulls, mcp = bots_pulls(project, 3), connect(project, client=PATIENT)
    with StatusBot(project, lambda pull: "failure" if pull["number"] == 2 else "success"):
        text = mcp.fails("merge_pull_request", pulls=approve(mcp, pulls), **QUEUE)
    assert text.startswith(f"PARTIAL: 2 of 3 merged\n{project.name}#2: main was merged into its branch.")
    assert "failing checks: ci" in text and merged(pulls) == [True, False, True]
    assert_each_was_tested_on_its_base(project, pulls[::2])


@exhaustive
@pytest.mark.parametrize("is_strict", [True, False])
@pytest.mark.exhaustive
def test_a_branch_is_updated_only_if_the_protection_demands_it_and_only_if_asked(project, connect, is_strict):
    pulls = bots_pulls(project, 3, block_on_outdated_branch=is_strict)
    mcp = connect(project, client=PATIENT)
    names = approve(mcp, pulls)
    if is_strict:
        assert mcp.fails("merge_pull_request", pulls=names).count("Set update_branch") == 2
        assert merged(pulls) == [True, False, False]
    else:
        assert mcp.merge_pull_request(pulls=names, **QUEUE).startswith("3 of 3 merged")
    assert [project.head(pull.branch) for pull in pulls] == [pull.sha for pull in pulls]


@exhaustive
def test_an_approval_is_for_the_head_that_was_shown(project, mcp):
    pulls = bots_pulls(project, 3)
    mcp.get_pull_request_diff(numbers=[1, 2])
    pulls[1].push({"unread": "1\n"})
    text = mcp.fails("review_pull_request", numbers=[1, 2, 3], event="approve")
    assert text.startswith("PARTIAL: 1 of 3") and "Someone has pushed to #2" in text and "not read #3" in text
    assert [len(pull.get("/reviews")) for pull in pulls] == [1, 0, 0]


@exhaustive
def test_a_queue_that_is_cut_goes_on_in_another_process_at_the_same_heads(project, hasty):
    pulls, first, second = bots_pulls(project, 3), hasty(), hasty()
    result = first.call("merge_pull_request", pulls=approve(first, pulls), **QUEUE)
    while project.head(pulls[1].branch) == pulls[1].sha:
        result = first.call(result.following[0], **result.following[1])
    assert not result.failed and merged(pulls) == [True, False, False]
    pulls[2].push({"unread": "1\n"})
    second.list_pull_requests(status=True)  # this shows the new head, which the Next line must not take for read
    texts = []
    with StatusBot(project):
        while result.following:
            result = second.call(result.following[0], **result.following[1])
            texts.append(result.text)
    assert "Someone has pushed to #3" in "".join(texts) and merged(pulls) == [True, True, False]


@exhaustive
def test_a_queue_that_is_cancelled_during_an_update_can_be_called_again(project, connect, proxy):
    pulls, mcp = bots_pulls(project, 3), connect(project, client=PATIENT, host=proxy.url)
    names = approve(mcp, pulls)

    def without_an_answer(seen):
        if not seen.path.endswith("/update"):
            return None
        proxy.forward(seen)
        return Fault.STALL

    proxy.rule = without_an_answer
    call = mcp.start("merge_pull_request", pulls=names, **QUEUE)
    eventually(lambda: project.head(pulls[1].branch) != pulls[1].sha)
    call.cancel()
    with suppress(CancelledError):
        call.result()
    proxy.rule = lambda _: None
    with StatusBot(project):
        assert mcp.merge_pull_request(pulls=names, **QUEUE).startswith("2 of 3 merged, 1 merged before")
    assert_each_was_tested_on_its_base(project, pulls)


@exhaustive
def test_a_push_that_comes_just_before_an_update_is_not_taken_for_ours(project, connect, proxy):
    pulls, mcp = bots_pulls(project, 2), connect(project, client=PATIENT, host=proxy.url)
    names = approve(mcp, pulls)
    proxy.rule = lambda seen: pulls[1].push({"unread": "1\n"}) if seen.path.endswith("/update") else None
    with StatusBot(project):
        assert "Someone has pushed to #2" in mcp.fails("merge_pull_request", pulls=names, **QUEUE)
    assert merged(pulls) == [True, False]


@exhaustive
def test_a_queue_survives_a_restart_of_gitea(new_project, connect):
    with running_gitea() as gitea:
        project = new_project(gitea)
        pulls, mcp = bots_pulls(project, 3), connect(project, client=PATIENT)
        call = mcp.start("merge_pull_request", pulls=approve(mcp, pulls), **QUEUE)
        eventually(lambda: project.head(pulls[1].branch) != pulls[1].sha)
        gitea.flush_queues()
        gitea.stop()
        time.sleep(8)
        gitea.start()
        with StatusBot(project):
            text = call.result().text
        assert text.startswith("3 of 3 merged"), text
        assert_each_was_tested_on_its_base(project, pulls)


@exhaustive
def test_a_merge_whose_answer_and_read_back_are_lost_is_reported_once(project, connect, proxy):
    [pull], mcp = bots_pulls(project, 1, required_approvals=0), connect(project, client=PATIENT, host=proxy.url)

    def go_away(seen):
        if not seen.path.endswith("/merge") or proxy.forward(seen).status != 200:
            return None
        back = time.monotonic() + 8
        proxy.rule = lambda _: Fault.RESET if time.monotonic() < back else None
        return Fault.RESET

    eventually(lambda: pull.get()["mergeable"])
    proxy.rule = go_away
    text = mcp.merge_pull_request(number=1, head_sha=pull.sha, wait_seconds=60)
    assert text.startswith(f"Merged {project.name}#1") and pull.get()["merge_commit_sha"] == project.head()


def bump(number):
    return {"lock": "".join(f"package {other}{' new' * (other == number)}\n\n\n\n" for other in range(3))}


@exhaustive
def test_an_approval_that_an_update_costs_is_named_and_ends_a_wait(project, connect):
    pulls, mcp = bots_pulls(project, 3, bump, dismiss_stale_approvals=True), connect(project, client=PATIENT)
    names = approve(mcp, pulls)
    text = mcp.fails("merge_pull_request", pulls=names[:2], **QUEUE)
    assert "0 of 1 required approvals (that of @member was dismissed)" in text and "Not merged yet" not in text
    assert "dismissed the approval of @member" in mcp.update_pull_request(number=3, update_branch=True)
    assert "To do: get a new approval" in mcp.get_pull_request(number=3, wait_seconds=240)


@exhaustive
def test_an_approval_just_after_a_push_is_not_dismissed_with_the_old_ones(project, mcp):
    [pull] = bots_pulls(project, 1, dismiss_stale_approvals=True)
    for attempt in range(3):
        sha = put(project, {"more": f"{attempt}\n"}, pull.branch)
        mcp.review_pull_request(number=1, event="approve", head_sha=sha)
        project.gitea.flush_queues()
        assert not pull.get("/reviews")[-1]["dismissed"]


@exhaustive
def test_one_without_checks_keeps_no_green_one_waiting(project, mcp):
    project.push({"a": "1\n"})
    unchecked, running, green = pulls = [Pull(project) for _ in range(3)]
    project.status(running.sha, "ci", "pending")
    project.status(green.sha, "ci", "success")
    mcp.list_pull_requests(status=True)
    text = mcp.fails("merge_pull_request", pulls=["#1", "#2", "#3"], wait_seconds=3)
    assert text.startswith("PARTIAL: 1 of 3 merged") and f"#{unchecked.number} has no checks so far" in text
    assert merged(pulls) == [False, False, True]


@exhaustive
@pytest.mark.usefixtures("signed_in")
def test_the_shell_does_not_exit_with_zero_until_it_is_merged(project, monkeypatch, capsys):
    project.push({"a": "1\n"})
    pull, (settings, _) = Pull(project), load_settings({}, None)
    project.status(pull.sha, "ci", "pending")
    words = [f"repo={project.name}", "number=1", f"head_sha={pull.sha}"]
    assert shell.call(settings, "merge_pull_request", [*words, "wait_seconds=1"]) == 1
    assert capsys.readouterr().err.startswith("TIMEOUT: Not merged yet")
    monkeypatch.setattr("gitea_mcp_py.toolkit.call.LONGEST_WAIT", 1)
    assert shell.call(settings, "merge_pull_request", [*words, "wait_seconds=9"]) == shell.UNFINISHED
    assert "Next: merge_pull_request" in capsys.readouterr().out


@exhaustive
def test_a_next_line_keeps_each_base_and_the_lower_one_that_failed(project, hasty):
    project.push({"a": "1\n"})
    running, lower, moved = Pull(project), Pull(project, "WIP: Not yet"), Pull(project)
    upper, mcp = Pull(project, base=lower.branch), hasty()
    for pull in (running, moved, upper):
        project.status(pull.sha, "ci", "pending" if pull is running else "success")
    mcp.list_pull_requests(status=True)
    tool, arguments = mcp.call("merge_pull_request", pulls=["#1", "#2", "#3", "#4"], wait_seconds=240).following
    project.status(running.sha, "ci", "success")
    moved.api("PATCH", "", {"base": new_branch(project)})
    text = hasty().fails(tool, **arguments)
    assert "it is stacked on #2" in text and "The base of #3 has changed" in text
    assert merged([running, moved, upper]) == [True, False, False]


@exhaustive
def test_an_update_that_gitea_keeps_refusing_is_sent_once(project, connect, proxy):
    pulls, mcp = bots_pulls(project, 3), connect(project, client=PATIENT, host=proxy.url)
    names = approve(mcp, pulls)
    proxy.rule = lambda seen: Answer(500) if seen.path.endswith("/2/update") else None
    with StatusBot(project):
        assert "#2 was not updated" in mcp.fails("merge_pull_request", pulls=names, **QUEUE)
    assert merged(pulls) == [True, False, True] and sum(seen.path.endswith("/2/update") for seen in proxy.seen) == 1


@exhaustive
def test_a_push_that_gitea_has_missed_is_made_up_for(project, connect, proxy):
    pulls, mcp = bots_pulls(project, 2), connect(project, client=PATIENT, host=proxy.url)
    names = approve(mcp, pulls)

    def with_the_old_head(seen):
        """Answer as Gitea does if it was killed before it took in the update."""
        if (
            "refs%2Fpull%2F2%2Fhead" not in seen.path
            or len(project.get("/git/commits/" + pulls[1].branch)["parents"]) < 2
        ):
            return None
        return Answer.of(project.get(f"/git/commits/{pulls[1].sha}"))

    proxy.rule = with_the_old_head
    with StatusBot(project):
        assert "an empty commit" in mcp.merge_pull_request(pulls=names, **QUEUE)
    assert_each_was_tested_on_its_base(project, pulls)


@exhaustive
def test_a_branch_that_gitea_wrongly_counts_as_behind_gets_another_push(project, connect):
    """A restart just after an update leaves Gitea with the old count."""
    pulls, mcp = bots_pulls(project, 2), connect(project, client=PATIENT)
    pull, names = pulls[0], approve(mcp, pulls)[:1]
    project.gitea.flush_queues()
    project.gitea.sql("UPDATE pull_request SET commits_behind = 1 WHERE id = ?", pull.get()["id"])
    assert "only another push" in mcp.fails("merge_pull_request", pulls=names)
    with StatusBot(project):
        assert "an empty commit" in mcp.merge_pull_request(pulls=names, **QUEUE)
    assert_each_was_tested_on_its_base(project, [pull])
