"""A merge gives the base exactly a pull request's own change, however those below it were merged."""

import pytest
from histories import hide_git, merge_pull
from steps import Pull, new_branch, put

from lab.project import eventually
from lab.runner import Runner, workflow

exhaustive = pytest.mark.exhaustive


def settings(debug="false", port=80):
    return {"settings": f"debug = {debug}\n\n\n\n\nport = {port}\n"}


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push(settings())
    project.api("PATCH", "", {"has_pull_requests": True, "allow_fast_forward_only_merge": True})
    return project


@pytest.fixture
def base(project):
    return new_branch(project)


def stack(project, base, *changes, **fields):
    pulls = []
    for files in changes:
        pulls.append(Pull(project, base=pulls[-1].branch if pulls else base, files=files, **fields))
    return pulls


def read(mcp, *pulls):
    mcp.get_pull_request(numbers=[pull.number for pull in pulls])
    return [f"#{pull.number}" for pull in pulls]


def settings_of(project, branch):
    return {"settings": project.read("settings", branch).decode()}


def delete(project, branch, path):
    sha = project.get(f"/contents/{path}?ref={branch}")["sha"]
    project.api("DELETE", f"/contents/{path}", {"branch": branch, "sha": sha})


@pytest.mark.parametrize(
    "style", ["squash", *(pytest.param(style, marks=exhaustive) for style in ("merge", "rebase", "rebase-merge"))]
)
def test_what_an_upper_one_undoes_stays_undone(mcp, project, base, style):
    pulls = stack(project, base, settings("true"), settings("false", 81), settings("maybe", 81))
    put(project, {"elsewhere": "1\n"}, base)
    assert mcp.merge_pull_request(pulls=read(mcp, *pulls[:2]), style=style).startswith("2 of 2 merged")
    assert settings_of(project, base) == settings("false", 81)
    mcp.merge_pull_request(pulls=read(mcp, pulls[2]), style=style)
    assert settings_of(project, base) == settings("maybe", 81)
    assert all(project.read(pull.file, base) for pull in pulls)


@exhaustive
@pytest.mark.parametrize("is_declared", [True, False])
def test_a_later_fix_of_the_lower_one_is_kept_whoever_merged_it(mcp, project, base, is_declared):
    [lower] = stack(project, base, {"oops": "1\n", **settings("true")})
    upper = Pull(project, base=lower.branch if is_declared else base, start=lower.branch, files=settings("false"))
    delete(project, lower.branch, "oops")
    project.gitea.flush_queues()
    merge_pull(project, lower.number, "squash")
    read(mcp, upper)
    text = mcp.merge_pull_request(number=upper.number, style="squash", base=base)
    assert f"which held the old commits of #{lower.number}" in text
    assert settings_of(project, base) == settings("false") and not project.has(f"/contents/oops?ref={base}")


@exhaustive
def test_one_that_was_squashed_into_the_lower_branch_counts_too(mcp, project, base):
    first, second, third = stack(project, base, {}, settings("true"), settings("false", 81))
    merge_pull(project, second.number, "squash")
    project.gitea.flush_queues()
    merge_pull(project, first.number, "squash")
    read(mcp, third)
    mcp.merge_pull_request(number=third.number, style="squash", base=base)
    assert settings_of(project, base) == settings("false", 81)


@exhaustive
def test_a_conflict_with_old_commits_is_none(mcp, project, base):
    lower, upper = stack(project, base, settings("true"), settings("verbose"))
    merge_pull(project, lower.number, "squash")
    upper.api("PATCH", "", {"base": base})
    assert "is ready to merge" in mcp.get_pull_request(number=upper.number)
    assert f"the old commits of the merged #{lower.number}" in mcp.get_pull_request_diff(number=upper.number)
    assert "no conflict" in mcp.get_pull_request_diff(number=upper.number, conflicts=True)
    update = {"method": "POST", "path": f"/repos/{project.name}/pulls/{upper.number}/update"}
    assert "Use update_pull_request" in mcp.fails("api_write", **update)
    mcp.update_pull_request(number=upper.number, update_branch=True)
    assert settings_of(project, upper.branch) == settings("verbose")
    eventually(lambda: {file["filename"] for file in upper.get("/files")} == {"settings", upper.file})


@exhaustive
def test_one_that_is_moved_is_left_safe_for_a_merge_on_the_web_page(mcp, project, base):
    lower, upper = stack(project, base, settings("true"), settings("false"))
    text = mcp.merge_pull_request(pulls=read(mcp, lower), style="squash")
    assert f"{base} was merged into #{upper.number}" in text
    merge_pull(project, upper.number, "squash")
    assert settings_of(project, base) == settings("false")


@exhaustive
def test_a_rebase_that_would_replay_old_commits_is_refused_and_a_squash_is_offered(connect, project, base):
    mcp, [lower] = connect(project, "owner"), stack(project, base, settings("true"))
    lower.push(settings("verbose"))
    upper = Pull(project, base=lower.branch, files=settings("quiet"))
    merge_pull(project, lower.number, "squash")
    upper.api("PATCH", "", {"base": base})
    read(mcp, upper)
    assert "Use the style squash" in mcp.fails("merge_pull_request", number=upper.number, style="rebase")
    assert "Use update_branch" in mcp.fails("update_pull_request", number=upper.number, rebase=True)
    assert project.head(upper.branch) == upper.sha
    mcp.merge_pull_request(number=upper.number, style="squash")
    assert settings_of(project, base) == settings("quiet")


@exhaustive
def test_a_rebase_that_would_drop_what_a_merge_commit_changed_is_refused(connect, project, base):
    mcp, pull = connect(project, "owner"), Pull(project, base=base)
    put(project, {"elsewhere": "1\n"}, base)
    project.git("fetch", "--quiet", project.remote, f"+{base}:{base}", f"+{pull.branch}:{pull.branch}")
    project.git("checkout", "--quiet", pull.branch)
    project.git("merge", "--quiet", "--no-commit", base)
    head = project.commit(settings("adapted"), "Merge the base")
    project.git("push", "--quiet", project.remote, pull.branch)
    put(project, {"elsewhere": "2\n"}, base)
    read(mcp, pull)
    assert "drop its merge commits" in mcp.fails("merge_pull_request", number=pull.number, style="rebase")
    assert "drop its merge commits" in mcp.fails("update_pull_request", number=pull.number, rebase=True)
    assert project.head(pull.branch) == head and not pull.get()["merged"]


@exhaustive
def test_commits_that_the_base_has_reverted_are_neither_dropped_nor_brought_back_unasked(mcp, project, base):
    [lower] = stack(project, base, settings("true"))
    again = Pull(project, base=base, start=lower.branch)
    merge_pull(project, lower.number, "squash")
    put(project, settings("false"), base)
    assert "has since undone" in mcp.fails("merge_pull_request", pulls=read(mcp, again), style="squash")
    assert project.head(again.branch) == again.sha


@exhaustive
def test_without_git_only_a_merge_that_needs_it_is_refused(mcp, project, base, monkeypatch):
    hide_git(monkeypatch)
    pulls = stack(project, base, settings("true"), {}, settings("false"))
    text = mcp.fails("merge_pull_request", pulls=read(mcp, *pulls), style="squash")
    assert text.startswith("PARTIAL: 2 of 3 merged") and "so it needs git" in text
    assert [pull.get()["merged"] for pull in pulls] == [True, True, False]


@exhaustive
def test_parallel_merges_run_in_the_order_in_which_they_came(mcp, project, base):
    pulls = [*stack(project, base, settings("true"), settings("false", 81)), Pull(project, base=base)]
    read(mcp, *pulls)
    calls = [mcp.start("merge_pull_request", number=pull.number, style="squash") for pull in pulls]
    assert all(call.result().text.startswith("Merged") for call in calls)
    assert settings_of(project, base) == settings("false", 81)
    assert all(project.read(pull.file, base) for pull in pulls)


@exhaustive
def test_an_upper_one_is_refused_if_its_lower_is_a_draft_or_only_scheduled(mcp, project, base):
    draft = Pull(project, "WIP: Not yet", base=base)
    upper = Pull(project, base=draft.branch)
    assert f"it is stacked on #{draft.number}" in mcp.fails("merge_pull_request", pulls=read(mcp, draft, upper))

    rule = {"rule_name": base, "enable_status_check": True, "status_check_contexts": ["ci"]}
    project.api("POST", "/branch_protections", rule)
    lower, top = stack(project, base, {}, {})
    other = Pull(project, base=base)
    for pull, state in ((lower, "pending"), (top, "success"), (other, "pending")):
        project.status(pull.sha, "ci", state)
    text = mcp.fails("merge_pull_request", pulls=read(mcp, lower, top, other), when_checks_pass=True)
    assert text.startswith("PARTIAL: 0 of 3 merged, 2 scheduled") and f"it is stacked on #{lower.number}" in text
    assert not any(pull.get()["merged"] for pull in (upper, top))


@exhaustive
def test_a_base_is_refused_if_it_would_change_the_diff(mcp, project, base):
    lower, upper = stack(project, base, {}, {})
    read(mcp, upper)
    assert "would bring 1 more commit" in mcp.fails("merge_pull_request", number=upper.number, base=base)
    assert upper.get()["base"]["ref"] == lower.branch

    merge_pull(project, lower.number)
    assert "Say where it should go" in mcp.fails("merge_pull_request", number=upper.number)
    assert f"into {base} " in mcp.merge_pull_request(number=upper.number, base=base)
    assert project.read(upper.file, base)


@exhaustive
@pytest.mark.parametrize("style", ["merge", "squash"])
def test_a_workflow_for_the_new_base_runs_before_the_merge(new_project, connect, style):
    project = new_project()
    project.push({".gitea/workflows/ci.yml": workflow("test", on="{pull_request: {branches: [main]}}")})
    runner, mcp = Runner(project), connect(project)
    lower, upper = stack(project, "main", {}, {})
    runner.take().finish("success")
    text = mcp.fails("merge_pull_request", pulls=read(mcp, lower, upper), style=style)
    assert "should have run and did not: ci.yml" in text and not upper.get()["merged"]

    call = mcp.start("merge_pull_request", number=upper.number, style=style, wait_seconds=40)
    job = runner.take()
    assert not call.done()
    job.finish("success")
    assert "main was merged into its branch" in call.result().text and upper.get()["merged"]


@exhaustive
def test_a_branch_that_goes_on_after_its_squash_gives_only_what_is_new(connect, project, base):
    mcp, [first] = connect(project, "owner", allow_dangerous="destroy"), stack(project, base, settings("true"))
    merge_pull(project, first.number, "squash")
    put(project, settings("false"), first.branch)
    number = project.pull(first.branch, base=base)
    mcp.get_pull_request(number=number)
    mcp.merge_pull_request(number=number, style="squash")
    assert settings_of(project, base) == settings("false")


@exhaustive
def test_an_upper_one_is_read_again_if_its_lower_was_rewritten(connect, project, base):
    mcp, (lower, upper) = connect(project, "owner"), stack(project, base, settings("true"), settings("false"))
    mcp.get_pull_request_diff(numbers=[lower.number, upper.number])
    put(project, {"elsewhere": "1\n"}, base)
    mcp.update_pull_request(number=lower.number, rebase=True)
    text = mcp.fails("merge_pull_request", pulls=[f"#{lower.number}", f"#{upper.number}"], style="squash")
    assert "no longer the one that was shown" in text and not upper.get()["merged"]


@exhaustive
def test_a_stack_that_is_given_from_the_top_is_merged_from_the_bottom(mcp, project, base):
    pulls = stack(project, base, settings("true"), settings("false", 81), {})
    assert mcp.merge_pull_request(pulls=read(mcp, *pulls)[::-1], style="squash").startswith("3 of 3 merged")
    assert settings_of(project, base) == settings("false", 81) and project.read(pulls[2].file, base)


@exhaustive
def test_an_upper_one_waits_for_an_earlier_call_that_waits_for_its_lower(mcp, project, base):
    lower, upper = pulls = stack(project, base, {}, {})
    project.status(lower.sha, "ci", "pending")
    project.status(upper.sha, "ci", "success")
    read(mcp, *pulls)
    calls = [mcp.start("merge_pull_request", number=pull.number, wait_seconds=40) for pull in pulls]
    assert f"is stacked on #{lower.number}" in mcp.fails("merge_pull_request", number=upper.number)
    project.status(lower.sha, "ci", "success")
    assert [f" into {base} " in call.result().text for call in calls] == [True, True]


@exhaustive
def test_a_commit_that_was_removed_from_the_base_does_not_come_back_unread(mcp, project, base):
    clean = project.head(base)
    put(project, {"secret": "1\n"}, base)
    names = read(mcp, Pull(project, base=base))
    project.git("push", "--quiet", "--force", project.remote, f"{clean}:refs/heads/{base}")
    assert "no longer the one that was shown" in mcp.fails("merge_pull_request", pulls=names)
