import asyncio
import re

import pytest
from samples import b64

from gitea_mcp_py.config.settings import validate
from gitea_mcp_py.server.runner import Runner
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Caller
from gitea_mcp_py.tools.search import code


@pytest.fixture(scope="module")
def fleet(gitea, new_project):
    """An organisation whose repositories hold 120 calls each. One is too large to search, and one is empty."""
    gitea.api("POST", "/orgs", {"username": "fleet"})
    for name in ("one", "two", "large", "three", "empty"):
        gitea.api("POST", "/orgs/fleet/repos", {"name": name, "private": name == "three", "default_branch": "trunk"})
        text = "".join(f"before\nlaunch({number})\n" for number in range(120)) + "x" * 1_100_000 * (name == "large")
        if name != "empty":
            gitea.api("POST", f"/repos/fleet/{name}/contents/a.py", {"content": b64(text)})
    return new_project()


def matches(rows):
    return [row for row in rows if "launch(" in row]


@pytest.mark.parametrize("context", [0, 1])
def test_each_match_comes_once_with_its_repository(connect, fleet, monkeypatch, context):
    monkeypatch.setattr(code, "FIRST_BATCH", 100)
    mcp = connect(fleet, "owner", max_search_mb=1, max_output_bytes=4_000)
    rows = mcp.rows("search_code", pattern="launch(", repo="Fleet/*", context=context)
    assert matches(rows) == [
        f"fleet/{name} a.py:{2 * number + 2}:launch({number})"
        for name in ("one", "two", "three")
        for number in range(120)
    ]
    assert sum(row.startswith("fleet/large was not searched") for row in rows) == 1
    assert "Not searched yet: fleet/" in mcp.search_code(pattern="launch(", repo="fleet/*")


def test_only_what_the_user_may_see_is_searched(connect, fleet):
    def searched(mcp, repo):
        return set(re.findall(r"^fleet/(\w+) a.py", mcp.search_code(pattern="launch(7)", repo=repo), re.MULTILINE))

    assert searched(connect(fleet, "owner"), "fleet/*") == {"one", "two", "large", "three"}
    assert searched(connect(fleet), "fleet/*") == {"one", "two", "large"}
    assert searched(connect(fleet, allowed_repos="fleet/two", default_repo=""), "*") == {"two"}


@pytest.mark.parametrize("rule", ["* text=auto eol=crlf", "src/** export-ignore"])
def test_attributes_that_change_the_archive_cost_few_requests(project, proxied, proxy, rule):
    project.push({".gitattributes": rule, **{f"src/{number}.txt": f"text {number}\n" for number in range(200)}})
    assert "200 matching lines" in proxied.search_code(pattern="^text \\d+$", regex=True)
    assert len(proxy.seen) < 20


def test_a_distant_commit_is_fetched_as_if_it_were_the_first(project, proxied, proxy):
    old = project.push({"same.txt": "same\n", **{f"{number}.txt": f"old {number}\n" for number in range(60)}})
    project.push({f"{number}.txt": f"new {number}\n" for number in range(60)})
    proxied.search_code(pattern="new")
    proxy.seen.clear()
    assert "60 matching lines" in proxied.search_code(pattern="old", ref=old)
    assert len(proxy.seen) <= 4


@pytest.mark.usefixtures("archives_everywhere")
def test_users_who_search_one_commit_share_its_download(project, proxy, tmp_path):
    project.push({f"{number}.txt": f"text {number}\n" for number in range(20)})
    proxy.delay = 0.1
    runner = Runner(App(validate({"host": proxy.url, "cache_dir": tmp_path})))
    arguments = {"repo": project.name, "pattern": "text"}

    async def search_at_once():
        callers = [Caller(project.gitea.tokens[user]) for user in ("owner", "member", "reader", "outsider")]
        searches = (runner.run(code.search_code, arguments, caller) for caller in callers)
        results = await asyncio.gather(*searches, return_exceptions=True)
        await runner.app.close()
        return [str(result) for result in results]

    assert ["20 matching lines" in text for text in asyncio.run(search_at_once())] == [True, True, True, False]
    assert sum("/archive/" in seen.path for seen in proxy.seen) == 1
