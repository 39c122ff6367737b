"""A tool whose author forgets a rule is still safe: the executor applies the rule, or refuses to send."""

from contextlib import suppress

import pytest

from gitea_mcp_py.gitea.http.messages import Reply, Request
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.names import milestones_of
from gitea_mcp_py.output.report import Row, user_text
from gitea_mcp_py.toolkit import Call, Effect, Failure, Report, tool
from gitea_mcp_py.toolkit.writes import Change, Waiver, write_one
from gitea_mcp_py.tools import all_tools
from lab.proxy import Answer

SECRET = "the acquisition of Northwind closes on the ninth of March for forty million euros in cash"


@pytest.fixture
def offer(monkeypatch):
    def offer_too(declared):
        for module in ("build", "adapter"):
            monkeypatch.setattr(f"gitea_mcp_py.server.{module}.all_tools", lambda: (*all_tools(), declared))

    return offer_too


@pytest.fixture
def attempt(offer, connect, project, proxy):
    """Calls a tool that runs this task, on a repository whose first issue has a body."""
    project.issue(body="Written with care.")

    def call(task, effect=Effect.CHANGES):
        @tool(title="Careless", toolset=None, effect=effect)
        async def careless(call: Call) -> str:
            """Runs the task."""
            repo = await call.repo("")

            async def run(writer):
                await task(repo, writer)
                return "Updated the body"

            return await write_one(call, [repo.api], run)

        offer(careless)
        return connect(project, "owner", host=proxy.url).call("careless").text

    return call


async def own_change(repo, method, body=None, **fields):
    route = repo.api / "issues" / 1
    described = {"before": await repo.gitea.get(Issue, route), "expected": body or {"state": "gone"}} | fields
    requests = [Request(method, route, body)]
    return Change(what="the edit", requests=requests, read=lambda _: repo.gitea.get(Issue, route), **described)


async def delete_plainly(repo, writer):
    await writer.send("DELETE", repo.api / "issues" / 1)


async def delete_by_own_change(repo, writer):
    await writer.make(await own_change(repo, "DELETE"))


async def replace_plainly(repo, writer):
    await writer.send("PATCH", repo.api / "issues" / 1, {"body": "Mine."})


async def replace_by_own_change(repo, writer):
    await writer.make(await own_change(repo, "PATCH", {"body": "Mine."}))


async def replace_without_a_plan(repo, writer):
    await writer.make(await own_change(repo, "PATCH", {"body": "Mine."}, before=None))


async def replace_with_a_waiver(repo, writer):
    await writer.make(await own_change(repo, "PATCH", {"body": "Mine."}, before=None, waives=[Waiver.OWN_CHECKS]))


async def expect_nothing(repo, writer):
    await writer.make(await own_change(repo, "PATCH", {"title": "Mine"}, expected={}))


async def expect_something_else(repo, writer):
    await writer.make(await own_change(repo, "PATCH", {"title": "Mine"}, expected={"state": "open"}))


async def only_check(repo, writer):
    await writer.check(await own_change(repo, "PATCH", {"title": "Mine"}))


async def only_describe(repo, writer):
    await own_change(repo, "PATCH", {"title": "Mine"})


async def hide_a_refusal(repo, writer):
    with suppress(Failure):
        await replace_plainly(repo, writer)


async def write_past_the_executor(repo, writer):
    await repo.gitea.transport.send(Request("DELETE", repo.api / "issues" / 1), Reply.read)


async def write_as_a_read(repo, writer):
    await repo.gitea.request_json(Request("DELETE", repo.api / "issues" / 1))


async def retitle(repo, writer):
    await writer.send("PATCH", repo.api / "issues" / 1, {"title": "Mine"})


@pytest.mark.parametrize(
    ("task", "refusal"),
    [
        (delete_plainly, "BLOCKED: This needs the user's permission"),
        (delete_by_own_change, "it needs the checks of Writer.send"),
        (replace_plainly, "has text that you have not read"),
        (replace_by_own_change, "has text that you have not read"),
        (replace_without_a_plan, "does not show the state that it replaces"),
        (replace_with_a_waiver, "does not show the state that it replaces"),
        (expect_nothing, "its change expects nothing"),
        (expect_something_else, "its change expects nothing of title"),
        (only_check, "INTERNAL: Nothing was sent"),
        (only_describe, "(Nothing was written.)"),
        (hide_a_refusal, "CONFLICT: Nothing was written"),
        (write_past_the_executor, "only the executor may write"),
        (write_as_a_read, "only the executor may write"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_careless_task_writes_nothing_and_the_result_says_so(attempt, proxy, task, refusal):
    assert refusal in attempt(task)
    assert proxy.writes == []


def test_a_tool_without_an_effect_sends_no_write(attempt, proxy):
    assert "declared without an effect" in attempt(retitle, Effect.READS)
    assert proxy.writes == []


def test_a_refused_write_is_not_called_partial_even_if_the_tool_hides_the_error(attempt, proxy):
    async def retitle_quietly(repo, writer):
        with pytest.raises(Failure):
            await retitle(repo, writer)

    proxy.rule = lambda seen: Answer.of({"message": "No"}, 422) if seen.method == "PATCH" else None
    assert attempt(retitle_quietly).startswith("INVALID: Gitea answered 422")


def test_a_value_that_the_server_erases_is_reported(attempt, proxy, project):
    def erase_the_body_too(seen):
        if seen.method == "PATCH":
            project.api("PATCH", "/issues/1", {"body": ""})

    proxy.rule = erase_the_body_too
    assert "Not done: keeping body, which was Written with care. and is now erased" in attempt(retitle)


def test_a_read_back_is_never_answered_from_the_calls_cache(attempt, project):
    async def create(repo, writer):
        await writer.make(
            Change(
                what="the milestone",
                before=await milestones_of(repo),
                requests=[Request("POST", repo.api / "milestones", {"title": "v1"})],
                read=lambda _: milestones_of(repo),
                problems=lambda stored: [] if stored else ["the milestone"],
            )
        )

    assert attempt(create) == "Updated the body"
    assert [milestone["title"] for milestone in project.get("/milestones")] == ["v1"]


@pytest.mark.parametrize(
    "report",
    [
        lambda body: Report("The body", [user_text("Body", body)]),
        lambda body: Report("The body", [user_text("Body", body)], is_list=True),
        lambda body: Report("The body", [Row(body)], is_list=True),
        lambda body: Report(body),
    ],
    ids=["row", "fenced in a list", "plain in a list", "head"],
)
def test_a_report_without_a_source_counts_as_private(offer, connect, new_project, report):
    @tool(title="Peek", toolset=None)
    async def get_body(call: Call, target: int) -> Report:
        """Its argument has the name of a ref in other tools."""
        issue = await call.gitea.get(Issue, (await call.repo("")).api / "issues" / target)
        return report(issue.body)

    private, public = new_project(), new_project(private=False)
    private.issue(body=SECRET)
    public.issue()
    offer(get_body)
    mcp = connect(private)
    assert SECRET in mcp.get_body(target=1)
    assert mcp.fails("add_comment", repo=public.name, number=1, body=SECRET).startswith("BLOCKED")
    assert public.get("/issues/1/comments") == []
